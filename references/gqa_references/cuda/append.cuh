// New tokens: norm, rotary, and the write to the cache.
#pragma once
#include "cells.cuh"
#include "warp.cuh"

// One head of one new token, after its norm and rotary. A whole warp constructs it.
struct Prepared {
  const Step& step;
  const Type type;
  const char* const row;
  const int64_t token;
  const double* const weight;
  const bool rotates;
  double root = 1;

  __device__ Prepared(const Step& step, const Tensor& x, int64_t token, int head, Norm norm, bool rotates)
      : step(step),
        type(x.type),
        row(x.row(token, head)),
        token(token),
        weight(norm.weight),
        rotates(rotates) {
    if (!weight) return;
    double squares = 0;
#pragma unroll 1
    for (int channel = lane(); channel < step.size; channel += 32) {
      const double x = number(type, row, channel);
      squares += x * x;
    }
    root = sqrt(sum_over<32>(squares) / step.size + norm.epsilon);
  }

  __device__ Number normalised(int channel) const {
    const double x = number(type, row, channel);
    if (!weight) return {x, 0};
    const double due = x * weight[channel] / root;
    return {due, 2 * step.relative * fabs(due) + 2 * step.tiny};
  }

  __device__ Number operator[](int channel) const {
    const Number own = normalised(channel);
    const int pairs = step.rotary_pairs, at = channel - step.rotary_offset;
    if (!rotates || at < 0 || at >= 2 * pairs) return own;
    const bool second = step.interleaved ? at % 2 : at >= pairs;
    const int pair = step.interleaved ? at / 2 : at - second * pairs, apart = step.interleaved ? 1 : pairs;
    const Number other = normalised(second ? channel - apart : channel + apart);
    const double cos = number(step.cos.type, step.cos.row(token), pair);
    const double sin = number(step.sin.type, step.sin.row(token), pair);
    // Fusing the products into the sum would round otherwise than NumPy does.
    return {__dmul_rn(own.due, cos) + __dmul_rn(other.due, second ? sin : -sin),
            (own.bound + 2 * step.relative * fabs(own.due)) * fabs(cos) +
                (other.bound + 2 * step.relative * fabs(other.due)) * fabs(sin) + 3 * step.tiny};
  }
};

// The code of a number, and how many steps from it a right kernel's may be.
__device__ inline Number encode(const Step& step, Type type, Number x, float scale) {
  int exponent;
  const bool inexact = frexpf(fabsf(scale), &exponent) != 0.5f;
  const double slack = x.bound + step.reciprocal * fabs(x.due) * inexact;
  const double due = quantise(type, x.due + 0.0, scale);  // the sum makes -0 positive, as in NumPy
  const double low = quantise(type, x.due - slack, scale), high = quantise(type, x.due + slack, scale);
  return {due, fmax(fabs(high - due), fabs(due - low))};
}

// A warp for each KV head of each new token. blockIdx.y is 0 for keys and 1 for values.
__global__ void append(const __grid_constant__ Step step) {
  const int64_t index = int64_t(blockIdx.x) * (blockDim.x / 32) + threadIdx.x / 32;
  if (index >= step.new_keys * step.kv_heads) return;
  const int64_t token = index / step.kv_heads, slot = step.slots[token];
  const int head = index % step.kv_heads;
  const bool is_key = blockIdx.y == 0;
  const Pool& pool = is_key ? step.key_pool : step.value_pool;
  const Bounded& result = is_key ? step.new_key : step.new_value;
  const Prepared row(step, is_key ? step.key : step.value, token, head, is_key ? step.key_norm : Norm{},
                     is_key);

  double fourth_powers = 0, largest = 0;  // of the doubts
  for (int first = 2 * lane(); first < step.size; first += 64) {
    double pair[2];
    for (int i = 0; i < 2; ++i) {
      const int channel = first + i;
      const float scale = pool.scale ? pool.scale[head * step.size + channel] : 1;
      Number x = row[channel];
      if (pool.scale) x = encode(step, pool.cells.type, x, scale);
      result.due[index * step.size + channel] = pair[i] = x.due;
      result.bound[index * step.size + channel] = x.bound;
      const double doubt = x.bound * fabsf(scale);
      fourth_powers += doubt * doubt * doubt * doubt;
      if (channel < step.value_size) largest = fmax(largest, doubt);
    }
    if (slot >= 0)
      store_pair(pool.cells.type, pool.cells.row(slot / step.block_rows, slot % step.block_rows, head), first,
                 pair);
  }

  if (!step.writers) return;
  fourth_powers = sum_over<32>(fourth_powers);
  largest = max_over<32>(largest);
  if (lane()) return;
  if (is_key) step.doubts[index].x = pool.scale ? step.flips * sqrt(sqrt(fourth_powers)) : 0;
  if (blockIdx.y == gridDim.y - 1) step.doubts[index].y = largest;
  if (is_key && head == 0 && slot >= 0) step.writers[slot] = token + 1;
}
