// The second sweep holds keys, and finds dq, dk, dv and `KeySums`. Its registers are full of dk and dv, so the
// pairs go through shared memory from each stage to the next.
#pragma once
#include "backward.cuh"

// c += A B, in M by N tiles of mma(). The functions take a row of A or a column of B, and a place within DEPTH.
// A sum may take any order, so a lane's two places are neighbours.
template <int DEPTH, int M, int N, class A, class B>
__device__ __forceinline__ void accumulate(double (&c)[M][N][4], A a, B b) {
#pragma unroll
  for (int step = 0; step < DEPTH; step += 8) {
    const int k = step + 2 * quad_lane();
    double left[M][4];
#pragma unroll
    for (int i = 0; i < 4 * M; ++i) left[i / 4][i % 4] = a(i / 4 * 16 + i % 2 * 8 + quad(), k + i % 4 / 2);
#pragma unroll
    for (int n = 0; n < N; ++n) {
      const double first = b(8 * n + quad(), k), second = b(8 * n + quad(), k + 1);
#pragma unroll
      for (int m = 0; m < M; ++m) mma(c[m][n], left[m], first, second);
    }
  }
}

// Adds such tiles to the rows of a gradient. Their own rows are its channels.
template <int M, int N>
__device__ __forceinline__ void add_to(double* rows, const double (&c)[M][N][4]) {
  rows += 2 * quad_lane() * WIDTH + quad();
#pragma unroll
  for (int i = 0; i < 4 * M * N; ++i) {
    const int m = i / 4 / N, n = i / 4 % N;
    atomicAdd(rows + (8 * n + i % 2) * WIDTH + 16 * m + i % 4 / 2 * 8, c[m][n][i % 4]);
  }
}

template <class Word>
struct KeySweep {
  static constexpr int THREADS = 256, BLOCKS = 1;
  using Own = Walk<Word, Key, Query, THREADS>;
  struct Memory : Own::Memory {
    alignas(16) double pairs[2][STEP][HELD + 2];  // the two products, and then what each side is mixed by
    Key keys[HELD];
  };

  const Own walk;
  Memory& memory;
  const int warp = threadIdx.x / 32, own = threadIdx.x % HELD;
  const int channel = warp % 4 * 32, half = warp / 4;  // in mix(), a warp has 32 channels of half of the items
  double mixed[2][2][4][4] = {};  // dk and dv
  KeySums sums = {};

  // A warp takes one of the two products, for 16 of the keys.
  __device__ __forceinline__ void multiply(int turn) const {
    const int side = warp % 2, first = warp / 2 * 16;
    double c[4][4] = {};
    Own::multiply(c, memory.held[side] + first, memory.passing[turn][side]);
#pragma unroll
    for (int i = 0; i < 16; ++i)
      memory.pairs[side][i / 4 * 8 + 2 * quad_lane() + i % 2][first + i % 4 / 2 * 8 + quad()] = c[i / 4][i % 4];
  }

  template <bool PLAIN, bool FLUSHES>
  __device__ __forceinline__ void pair(int first, int turn) {
    const Key key = memory.keys[own];
    // All loads come first and all stores last, or each pair would wait for the one before.
    constexpr int APART = THREADS / HELD, TOGETHER = PLAIN ? STEP / APART : 1;
#pragma unroll 1
    for (int n = 0; n < STEP; n += TOGETHER * APART) {
      const auto row = [&](int j) { return n + j * APART + threadIdx.x / HELD; };
      double cells[TOGETHER][2];
#pragma unroll
      for (int j = 0; j < 2 * TOGETHER; ++j) cells[j / 2][j % 2] = memory.pairs[j % 2][row(j / 2)][own];
#pragma unroll
      for (int j = 0; j < TOGETHER; ++j) {
        auto& [product, with_dout] = cells[j];
        const Query q = memory.terms[turn][row(j)];
        Pairing<double> x = {walk.args};
        x.weigh<PLAIN>(q, key, first + row(j), walk.head, walk.first_held + own, product, with_dout, memory.powers);
        sums.add<FLUSHES>(x, q);
        product = walk.args.scale * x.dproduct, with_dout = x.weight;
      }
#pragma unroll
      for (int j = 0; j < 2 * TOGETHER; ++j) memory.pairs[j % 2][row(j / 2)][own] = cells[j / 2][j % 2];
    }
  }

  __device__ __forceinline__ void mix(int first, int turn) {
#pragma unroll
    for (int side = 0; side < 2; ++side)
      accumulate<STEP>(mixed[side], [&](int i, int k) { return memory.passing[turn][side][k][channel + i]; },
                       [&](int i, int k) { return memory.pairs[side][k][32 * half + i]; });
    double dq[2][2][4] = {};
    accumulate<HELD>(dq, [&](int i, int k) { return memory.held[0][k][channel + i]; },
                     [&](int i, int k) { return memory.pairs[0][16 * half + i][k]; });
    add_to(walk.args.dq + (walk.start_of(walk.passing) + first + 16 * half) * WIDTH + channel, dq);
  }

  __device__ __forceinline__ void find() {
    const BackwardArguments& args = walk.args;
    if (threadIdx.x < HELD) memory.keys[own] = walk.terms(own);
    walk.run([&, plain = args.plain()](int first, int turn, auto fetch_next) {
      multiply(turn);
      __syncthreads();
      fetch_next();
      if (plain) args.flushes ? pair<true, true>(first, turn) : pair<true, false>(first, turn);
      else args.flushes ? pair<false, true>(first, turn) : pair<false, false>(first, turn);
      __syncthreads();
      mix(first, turn);
    });
    sums.store(walk.column(own));
    const int64_t at = (walk.start_of(walk.held) + walk.first_held + 32 * half) * WIDTH + channel;
    add_to(args.dk + at, mixed[0]), add_to(args.dv + at, mixed[1]);
  }

  __device__ __forceinline__ static void run(const BackwardArguments& args, Memory& memory, int head, int done) {
    KeySweep{{args, memory, args.keys, args.queries, head, done}, memory}.find();
  }
};
