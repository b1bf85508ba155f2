// What the bound needs of the cache alone: each key's 4-norm, and each channel's sum of squared values.
// If many rows read the same keys, survey() does this once, ahead of them. With one tile of 8 rows a second
// pass over the cache would cost more than it saves, and attend() does it on its way.
#pragma once
#include <cfloat>

#include "cache.cuh"
#include "functions.cuh"

constexpr int SURVEYED_KEYS = 128;  // by a block

template <class F>
__device__ __forceinline__ auto fourth_powers(const PackArguments& args, const Cells& cells, int head,
                                              int channel) {
  typename F::Power sum = 0;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    typename F::Power x = F::at(cells, i);
    if (F::QUANTISED) x *= __ldg(args.key_pool.scale + head * args.key_pool.width + channel + i);
    sum += (x * x) * (x * x);
  }
  return sum;
}

// The sums of the squares of eight neighbouring channels.
struct Squares {
  float sums[8] = {};

  template <class F>
  __device__ __forceinline__ void add(const Cells& cells) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float x = F::magnitude(cells, i) * F::PRESCALE;
      sums[i] += x * x;
    }
  }

  // The lanes of a quad have the same channels.
  template <class F>
  __device__ __forceinline__ void publish(const PackArguments& args, int sequence, int head,
                                          int channel) const {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const double sum =
          sum_over<4>(double(fminf(sums[i], FLT_MAX))) * (1 / (double(F::PRESCALE) * F::PRESCALE));
      if (sum != 0 && !quad_lane() && channel + i < args.value_size)
        atomicAdd(squares_of(args, sequence, head) + channel + i, sum);
    }
  }
};

// A thread for each key.
__global__ void survey(const __grid_constant__ PackArguments args) {
  const int spans = (args.longest + SURVEYED_KEYS - 1) / SURVEYED_KEYS, rest = blockIdx.x / spans;
  const int head = rest % int(args.kv_heads), sequence = rest / int(args.kv_heads);
  const int tokens = args.query_starts[sequence + 1] - args.query_starts[sequence];
  const int first_position = args.first_positions[sequence];
  const int first_key = reach_begin(args, first_position) + blockIdx.x % spans * SURVEYED_KEYS;
  const int end = reach_end(args, sequence, first_position + tokens - 1);
  if (!tokens || first_key >= end) return;

  __shared__ const char* values[SURVEYED_KEYS];
  const int key = first_key + threadIdx.x;
  const Place place(args, sequence, key, end);
  values[threadIdx.x] = place.block < 0 ? nullptr : place.in(args.value_pool, head);
  with_format<ANY>(args.key_pool.cells.type, [&](auto format) {
    using F = decltype(format);
    const char* row = place.in(args.key_pool, head);
    typename F::Power sum = 0;
#pragma unroll 2
    for (int channel = 0; channel < args.key_pool.width; channel += 8)
      sum += fourth_powers<F>(args, F::load(row, channel), head, channel);
    if (key < end) key_norms_of(args, sequence, head)[key] = fourth_root(sum);
  });
  __syncthreads();

  // Each warp takes the values that its own lanes found.
  with_format<ANY>(args.value_pool.cells.type, [&](auto format) {
    using F = decltype(format);
#pragma unroll 1
    for (int first = 0; first < args.value_size; first += 64) {
      const int channel = first + 8 * quad();
      Squares squares;
#pragma unroll 2
      for (int n = quad_lane(); n < 32; n += 4)
        if (const char* row = values[threadIdx.x - lane() + n])
          squares.add<F>(F::load(row, min(channel, args.value_pool.width - 8)));
      squares.publish<F>(args, sequence, head, channel);
    }
  });
}
