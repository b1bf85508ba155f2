// The backward pass of one sequence takes two sweeps over its pairs of a query and a key. In each, a block
// holds HELD items of one side, and walks past those of the other, STEP at a time:
//
//   multiply(): q . k and dout . v --> pair(): Pairing and its sums --> mix(): products with the rows
//
// This is what query_sweep.cuh and key_sweep.cuh share. Only GPUs from Hopper on have the shared memory.
#pragma once
#include <cuda_pipeline.h>

#include "pairs.cuh"

constexpr int HELD = 64, STEP = 32, WIDTH = 128;

// A row is made of words: floats, `Packed` pairs, or these upper halves of doubles. They hold any 16-bit
// number, and take no conversion.
struct Upper {
  int bits;
  __device__ __forceinline__ operator double() const { return __hiloint2double(bits, 0); }
};

template <class Word>
constexpr bool IS_PACKED = !std::is_same_v<Word, float> && !std::is_same_v<Word, Upper>;

template <class Word, class Held, class Passing, int THREADS>
struct Walk {
  static constexpr int WORDS = IS_PACKED<Word> ? WIDTH / 2 : WIDTH;
  using Real = std::conditional_t<IS_PACKED<Word>, float, double>;
  using Factor = std::conditional_t<IS_PACKED<Word>, Word, double>;
  using Row = Word[WORDS + 4];  // the padding spreads a warp's reads over all banks

  struct Memory {
    alignas(16) Row held[2][HELD], passing[2][2][STEP];  // the first index of `passing` alternates
    Passing terms[2][STEP];
    double powers[POWERS];
  };

  const BackwardArguments& args;
  Memory& memory;
  const Items<Held>& held;
  const Items<Passing>& passing;
  const int head, first_held;

  template <class Terms>
  __device__ __forceinline__ int64_t start_of(const Items<Terms>& items) const {
    return int64_t(std::is_same_v<Terms, Key> ? head / args.group : head) * items.padded;
  }

  __device__ __forceinline__ const Held& terms(int own) const { return held.terms[start_of(held) + first_held + own]; }

  __device__ __forceinline__ Column column(int own) const {
    return {args.sums + int64_t(head) * held.padded + first_held + own, int64_t(args.heads) * held.padded};
  }

  template <int COUNT>
  __device__ __forceinline__ void fetch(Row (&rows)[COUNT], const char* all, int64_t first) const {
    const int4* source = reinterpret_cast<const int4*>(all) + first * (WORDS / 4) + threadIdx.x;
    const int row = threadIdx.x / (WORDS / 4), word = threadIdx.x % (WORDS / 4) * 4;
#pragma unroll
    for (int i = 0; i < COUNT * WORDS / 4; i += THREADS)
      __pipeline_memcpy_async(rows[row + i / (WORDS / 4)] + word, source + i, 16);
  }

  __device__ __forceinline__ void fetch_step(int64_t first, int turn) const {
    for (int side = 0; side < 2; ++side) fetch(memory.passing[turn][side], passing.rows[side], first);
    const int4* terms = reinterpret_cast<const int4*>(passing.terms + first) + threadIdx.x;
    if (threadIdx.x < STEP * sizeof(Passing) / 16)
      __pipeline_memcpy_async(reinterpret_cast<int4*>(memory.terms[turn]) + threadIdx.x, terms, 16);
    __pipeline_commit();
  }

  // The products of 16 held rows with STEP passing ones, as 4 tiles of mma().
  __device__ __forceinline__ static void multiply(Real (&c)[4][4], const Row* rows, const Row* columns) {
#pragma unroll
    for (int k = 0; k < WORDS; k += 8) {
      Factor a[4], b[4];
      load(a, [&](int tile, int i) { return rows[tile % 2 * 8 + i] + tile / 2 * 4 + k; });
#pragma unroll
      for (int n = 0; n < 4; n += 2) {
        load(b, [&](int tile, int i) { return columns[(n + tile / 2) * 8 + i] + tile % 2 * 4 + k; });
        mma(c[n], a, b[0], b[1]), mma(c[n + 1], a, b[2], b[3]);
      }
    }
  }

  // As load_tiles(). That would cost doubles more than it saves, in moves between registers.
  template <class RowOf>
  __device__ __forceinline__ static void load(Factor (&factors)[4], RowOf row_of) {
    if constexpr (IS_PACKED<Word>) load_tiles(factors, row_of(lane() / 8, lane() % 8));
    else for (int tile = 0; tile < 4; ++tile) factors[tile] = row_of(tile, quad())[quad_lane()];
  }

  // Calls `step` with the first of the passing items, the turn at which they lie in memory, and a function that
  // starts to fetch the next ones. That holds the products up least if it comes after them.
  template <class Step>
  __device__ __forceinline__ void run(Step step) const {
    const int begin = terms(0).first / STEP * STEP, end = terms(min(HELD, held.count - first_held) - 1).end;
    if (begin >= end) return;
    if (threadIdx.x < POWERS) memory.powers[threadIdx.x] = table_entry(threadIdx.x);
    for (int side = 0; side < 2; ++side) fetch(memory.held[side], held.rows[side], start_of(held) + first_held);
    const int64_t start = start_of(passing);
    fetch_step(start + begin, 0);
    for (int first = begin, turn = 0; first < end; first += STEP, turn ^= 1) {
      __pipeline_wait_prior(0);
      __syncthreads();
      step(first, turn, [&] {
        if (first + STEP < end) fetch_step(start + first + STEP, !turn);
      });
    }
  }
};

template <class Sweep>
__global__ void __launch_bounds__(Sweep::THREADS, Sweep::BLOCKS) sweep(const __grid_constant__ BackwardArguments args) {
#if __CUDA_ARCH__ >= 900
  extern __shared__ float4 memory[];
  Sweep::run(args, *reinterpret_cast<typename Sweep::Memory*>(memory), blockIdx.x % args.heads,
             blockIdx.x / args.heads * HELD);
#endif
}
