// The first sweep holds queries, and finds `QuerySums`. Those are only noise, so for 16-bit tensors it works in
// floats. A warp has 16 queries, and keeps their pairs in its registers, where mma() leaves them.
#pragma once
#include "backward.cuh"

template <class Word, bool PLAIN>
struct QuerySweep {
  static constexpr int THREADS = HELD / 16 * 32, BLOCKS = IS_PACKED<Word> ? 2 : 1;
  static constexpr float LIFT = 0x1p14f;  // brings small weights into float16's range
  using Own = Walk<Word, Query, Key, THREADS>;
  using Memory = typename Own::Memory;
  using Real = typename Own::Real;

  const Own walk;
  const int first_own = threadIdx.x / 32 * 16;
  const Query queries[2] = {walk.terms(first_own + quad()), walk.terms(first_own + quad() + 8)};
  QuerySums sums[2] = {};
  float mean_key[WIDTH / 8][4] = {};

  __device__ __forceinline__ void pair(float (&pulls)[4][4], const Real (&products)[2][4][4], int first, int turn) {
#pragma unroll(PLAIN ? 4 : 1)
    for (int n = 0; n < 4; ++n)
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int column = 8 * n + 2 * quad_lane() + i % 2, token = walk.first_held + first_own + quad() + i / 2 * 8;
        const Key k = walk.memory.terms[turn][column];
        Pairing<Real> x = {walk.args};
        x.template weigh<PLAIN>(queries[i / 2], k, token, walk.head, first + column, products[0][n][i],
                                products[1][n][i], walk.memory.powers);
        sums[i / 2].add(x, k);
        pulls[n][i] = LIFT * x.p * x.slope;
      }
  }

  __device__ __forceinline__ void mix(const float (&pulls)[4][4], const typename Own::Row* keys) {
#pragma unroll
    for (int n = 0; n < 4; n += 1 + IS_PACKED<Word>) {
      const float* const x = pulls[n];
      if constexpr (IS_PACKED<Word>) {
        const float* const y = pulls[n + 1];
        Word a[4] = {Word::of(x[0], x[1]), Word::of(x[2], x[3]), Word::of(y[0], y[1]), Word::of(y[2], y[3])}, b[4];
#pragma unroll
        for (int m = 0; m < WIDTH / 8; m += 2) {
          load_tiles<true>(b, keys[8 * n + lane() % 16] + 4 * (m + lane() / 16));
          mma(mean_key[m], a, b[0], b[1]), mma(mean_key[m + 1], a, b[2], b[3]);
        }
      } else {  // a sum may take any order, so the lane's two keys are neighbours
        const auto* const own = keys + 8 * n + 2 * quad_lane();
#pragma unroll
        for (int m = 0; m < WIDTH / 8; ++m)
          mma(mean_key[m], {x[0], x[2], x[1], x[3]}, own[0][8 * m + quad()], own[1][8 * m + quad()]);
      }
    }
  }

  __device__ __forceinline__ void find() {
    walk.run([&](int first, int turn, auto fetch_next) {
      Real products[2][4][4] = {};
      float pulls[4][4];
#pragma unroll
      for (int side = 0; side < 2; ++side)
        Own::multiply(products[side], walk.memory.held[side] + first_own, walk.memory.passing[turn][side]);
      fetch_next();
      pair(pulls, products, first, turn);
      mix(pulls, walk.memory.passing[turn][0]);
    });
#pragma unroll
    for (int i = 0; i < 4 * WIDTH / 8; ++i) sums[i % 4 / 2].mean_key += square(mean_key[i / 4][i % 4] / LIFT);
    for (int i = 0; i < 2; ++i) sums[i].store(walk.column(first_own + quad() + 8 * i));
  }

  // In a causal prompt, late queries have the most pairs, so they go first.
  __device__ __forceinline__ static void run(const BackwardArguments& args, Memory& memory, int head, int done) {
    QuerySweep{{args, memory, args.queries, args.keys, head, args.queries.padded - HELD - done}}.find();
  }
};
