// What the kernels pass on to each other. The letters are those of `RowSums` in noise.py.
#pragma once
#include "warp.cuh"

// How often a key or a query stands among its like.
struct Tally {
  unsigned long long hash;
  int count;
};

// Of the keys within reach in one KV head of one sequence.
struct HeadSums {
  double keys;
  double unit;          // the sum of |v|². Sizes are shares of this, so that they fit a float
  double along, pairs;  // the sums that give `overlap`
  float widest, largest;  // of the keys' `spread` and `size`
};

struct alignas(16) KeyTerms {
  float error;          // the key's part of e, for a query whose 4-norm is 1
  float repeats;        // m
  float spread, size;   // m |v - c|² and m |v|²
};

// Sums over a row's keys that go with the square of a weight w. x is w e.
struct alignas(16) SquareSums {
  float spreads, logits, weights, values;  // of m x² |v - c|², of m x², of m w², and of m w² |v|²

  __device__ __forceinline__ void scale(float factor) {
    for (float* sum : {&spreads, &logits, &weights, &values}) *sum *= factor * factor;
  }
  __device__ __forceinline__ void add(const SquareSums& other) {
    spreads += other.spreads, logits += other.logits, weights += other.weights, values += other.values;
  }
  template <int LANES>
  __device__ __forceinline__ SquareSums over() const {
    return {sum_over<LANES>(spreads), sum_over<LANES>(logits), sum_over<LANES>(weights),
            sum_over<LANES>(values)};
  }
};

// The first key that has a row's largest weight.
struct Top {
  float weight, error;
  int key;

  __device__ __forceinline__ void join(const Top& other) {
    if (other.weight > weight || (other.weight == weight && other.key < key)) *this = other;
  }
};

__device__ __forceinline__ Top from_other_lane(const Top& top, int distance) {
  const auto other = [&](auto x) { return __shfl_xor_sync(ALL_LANES, x, distance); };
  return {other(top.weight), other(top.error), other(top.key)};
}

// The softmax of one query row over one split of its keys. Errors of logits are over `logit_rounding`.
// A weight here is exp(logit - maximum).
struct Summary {
  double maximum, total;  // total is the sum of the weights
  float logit_error;      // the sum of weight * logit error
  float uncertainty;      // the sum of weight * the value's uncertainty
  int visible, sequence;  // visible counts keys
  SquareSums squares;
  Top top;
};
