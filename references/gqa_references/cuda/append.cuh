// New tokens: norm, rotary, and the write to the cache.
#pragma once
#include "cells.cuh"
#include "warp.cuh"

// One head of one new token, after its norm and rotary. A whole warp constructs it.
struct Prepared {
  const PackArguments& args;
  const Type type;
  const char* const row;
  const int64_t token;
  const double* const weight;
  const bool rotates;
  double root = 1;

  __device__ Prepared(const PackArguments& args, const TensorView& x, int64_t token, int head, NormView norm,
                      bool rotates)
      : args(args),
        type(x.type),
        row(x.row(token, head)),
        token(token),
        weight(norm.weight),
        rotates(rotates) {
    if (!weight) return;
    double squares = 0;
#pragma unroll 1
    for (int channel = lane(); channel < args.size; channel += 32) {
      const double x = number(type, row, channel);
      squares += x * x;
    }
    root = sqrt(sum_over<32>(squares) / args.size + norm.epsilon);
  }

  __device__ Bounded normalised(int channel) const {
    const double x = number(type, row, channel);
    if (!weight) return {x, 0};
    const double expected = x * weight[channel] / root;
    return {expected, 2 * args.rounding * fabs(expected) + 2 * args.tiny};
  }

  __device__ Bounded operator[](int channel) const {
    const Bounded own = normalised(channel);
    const int pairs = args.rotary_pairs, at = channel - args.rotary_offset;
    if (!rotates || at < 0 || at >= 2 * pairs) return own;
    const bool second = args.interleaved ? at % 2 : at >= pairs;
    const int pair = args.interleaved ? at / 2 : at - second * pairs, apart = args.interleaved ? 1 : pairs;
    const Bounded other = normalised(second ? channel - apart : channel + apart);
    const double cos = number(args.cos.type, args.cos.row(token), pair);
    const double sin = number(args.sin.type, args.sin.row(token), pair);
    // Fusing the products into the sum would round otherwise than NumPy does.
    return {__dmul_rn(own.expected, cos) + __dmul_rn(other.expected, second ? sin : -sin),
            (own.bound + 2 * args.rounding * fabs(own.expected)) * fabs(cos) +
                (other.bound + 2 * args.rounding * fabs(other.expected)) * fabs(sin) + 3 * args.tiny};
  }
};

// The code of a number, and how many steps from it a right kernel's may be.
__device__ inline Bounded encode(const PackArguments& args, Type type, Bounded x, float scale) {
  int exponent;
  const bool inexact = frexpf(fabsf(scale), &exponent) != 0.5f;
  const double error = x.bound + args.float32_rounding * fabs(x.expected) * inexact;
  const double expected = quantise(type, x.expected + 0.0, scale);  // the sum makes -0 positive, as in NumPy
  const double low = quantise(type, x.expected - error, scale),
               high = quantise(type, x.expected + error, scale);
  return {expected, fmax(fabs(high - expected), fabs(expected - low))};
}

// A warp for each KV head of each new token. blockIdx.y is 0 for keys and 1 for values.
__global__ void append(const __grid_constant__ PackArguments args) {
  const int64_t index = int64_t(blockIdx.x) * (blockDim.x / 32) + threadIdx.x / 32;
  if (index >= args.new_keys * args.kv_heads) return;
  const int64_t token = index / args.kv_heads, slot = args.slots[token];
  const int head = index % args.kv_heads;
  const bool is_key = blockIdx.y == 0;
  const PoolView& pool = is_key ? args.key_pool : args.value_pool;
  const BoundedView& result = is_key ? args.new_key : args.new_value;
  const Prepared row(args, is_key ? args.key : args.value, token, head, is_key ? args.key_norm : NormView{},
                     is_key);

  const int size = is_key ? args.size : args.value_size;
  double fourth_powers = 0, largest = 0;  // of the uncertainties
  for (int first = 2 * lane(); first < size; first += 64) {
    double pair[2] = {};  // in a head of odd size, the last pair ends in the padding
    for (int i = 0; i < 2; ++i) {
      const int channel = first + i;
      if (channel == size) break;
      const float scale = pool.scale ? pool.scale[head * pool.width + channel] : 1;
      Bounded x = row[channel];
      if (pool.scale) x = encode(args, pool.cells.type, x, scale);
      result.expected[index * size + channel] = pair[i] = x.expected;
      result.bound[index * size + channel] = x.bound;
      const double uncertainty = x.bound * fabsf(scale);
      fourth_powers += uncertainty * uncertainty * uncertainty * uncertainty;
      if (channel < args.value_size) largest = fmax(largest, uncertainty);
    }
    if (slot >= 0)
      store_pair(pool.cells.type, pool.cells.row(slot / args.block_size, slot % args.block_size, head), first,
                 pair);
  }

  if (!args.token_in_slot) return;
  fourth_powers = sum_over<32>(fourth_powers);
  largest = max_over<32>(largest);
  if (lane()) return;
  if (is_key) args.uncertainties[index].x = pool.scale ? args.flips * sqrt(sqrt(fourth_powers)) : 0;
  if (blockIdx.y == gridDim.y - 1) args.uncertainties[index].y = largest;
  if (is_key && head == 0 && slot >= 0) args.token_in_slot[slot] = token + 1;
}
