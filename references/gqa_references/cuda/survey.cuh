// What the bound needs of the cache alone: each key's 4-norm, and each channel's sum of squared values.
// If many rows read the same keys, survey() does this once, ahead of them. With one tile of 8 rows a second
// pass over the cache would cost more than it saves, and attend() does it on its way.
#pragma once
#include <cfloat>

#include "cache.cuh"
#include "functions.cuh"

constexpr int SURVEYED_KEYS = 128;  // by a block

template <class F>
__device__ __forceinline__ auto fourth_powers(const Step& step, const Cells& cells, int head, int channel) {
  typename F::Power sum = 0;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    typename F::Power x = F::at(cells, i);
    if (F::QUANTISED) x *= __ldg(step.key_pool.scale + head * step.size + channel + i);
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
      const float x = F::magnitude(cells, i) * F::SHRINK;
      sums[i] += x * x;
    }
  }

  // The lanes of a quad have the same channels.
  template <class F>
  __device__ __forceinline__ void publish(const Step& step, int sequence, int head, int channel) const {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const double sum = sum_over<4>(double(fminf(sums[i], FLT_MAX))) * (1 / (double(F::SHRINK) * F::SHRINK));
      if (sum != 0 && !seat() && channel + i < step.value_size)
        atomicAdd(squares_of(step, sequence, head) + channel + i, sum);
    }
  }
};

// A thread for each key.
__global__ void survey(const __grid_constant__ Step step) {
  const int spans = (step.longest + SURVEYED_KEYS - 1) / SURVEYED_KEYS, rest = blockIdx.x / spans;
  const int head = rest % int(step.kv_heads), sequence = rest / int(step.kv_heads);
  const int tokens = step.starts[sequence + 1] - step.starts[sequence], length = step.lengths[sequence];
  const int first_key = first_seen(step, length - tokens) + blockIdx.x % spans * SURVEYED_KEYS;
  if (!tokens || first_key >= length) return;

  __shared__ const char* values[SURVEYED_KEYS];
  const int key = first_key + threadIdx.x;
  const Place place(step, sequence, key, length);
  values[threadIdx.x] = place.block < 0 ? nullptr : place.in(step.value_pool, head);
  with_format<ANY>(step.key_pool.cells.type, [&](auto format) {
    using F = decltype(format);
    const char* row = place.in(step.key_pool, head);
    typename F::Power sum = 0;
#pragma unroll 2
    for (int channel = 0; channel < step.size; channel += 8)
      sum += fourth_powers<F>(step, F::load(row, channel), head, channel);
    if (key < length) key_norms_of(step, sequence, head)[key] = fourth_root(sum);
  });
  __syncthreads();

  // Each warp takes the values that its own lanes found.
  with_format<ANY>(step.value_pool.cells.type, [&](auto format) {
    using F = decltype(format);
#pragma unroll 1
    for (int first = 0; first < step.value_size; first += 64) {
      const int channel = first + 8 * quad();
      Squares squares;
#pragma unroll 2
      for (int n = seat(); n < 32; n += 4)
        if (const char* row = values[threadIdx.x - lane() + n])
          squares.add<F>(F::load(row, min(channel, step.size - 8)));
      squares.publish<F>(step, sequence, head, channel);
    }
  });
}
