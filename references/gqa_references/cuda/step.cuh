// What a launch is given. launch.py mirrors these structs field for field; step.py says what they mean.
#pragma once
#include <cstdint>

enum Type : int { F64, F32, F16, BF16, FP8, INT8, INT4, ANY };

// Up to four dimensions, the last of them contiguous. `data` is null if the tensor is absent.
struct Tensor {
  char* data;
  Type type;
  int64_t strides[3];  // in bytes

  __device__ char* row(int64_t i, int64_t j = 0, int64_t k = 0) const {
    return data + i * strides[0] + j * strides[1] + k * strides[2];
  }
};

struct Pool {
  Tensor cells;
  const float* scale;
};

struct Norm {
  const double* weight;
  double epsilon;
};

struct Number {
  double due, bound;
};

struct Bounded {
  double* due;
  double* bound;
};

// The softmax of one query row over one split of its keys. The sums are relative to exp(top).
struct Summary {
  double top, total;
  float moved, doubt;  // sums of weight * logit error, and of weight * value doubt
  int visible, sequence;
};

struct Step {
  Tensor query, key, value, bias;
  Tensor cos, sin;            // one row for each token
  Pool key_pool, value_pool;  // the same pool twice if the values are the keys' first channels
  Norm query_norm, key_norm;
  const double* sink;
  const int64_t *starts, *lengths, *block_table, *slots;
  int64_t tokens, new_keys, sequences, heads, kv_heads, block_rows, columns, longest;
  uint64_t block_rows_inverse;  // 2^63 / block_rows, rounded up
  int size, value_size, causal, window, scores, rotary_pairs, rotary_offset, interleaved;
  double scale, softcap, relative, tiny, spread, drift, reciprocal, flips;

  // How the work is divided
  const int64_t* tile_starts;  // (sequences + 1,) the first row tile of each sequence
  const int64_t* key_starts;   // (sequences,) the keys of earlier sequences that have a row tile
  int tiles, tile_rows, splits, warps, warp_bytes, bounded;

  Bounded output, new_key, new_value, score;

  // Scratch
  Bounded partial;     // (splits, tokens, heads, value_size); the output itself if there is one split
  Summary* summaries;  // (splits, tokens, heads); null if attend() can complete the output alone
  float* key_norms;    // for each sequence, (kv_heads, length); null if there is no survey()
  double* squares;     // (sequences, kv_heads, value_size): the sum of the squares of the cached values
  int* writers;        // for each slot, 1 + the new token that it holds, or 0; null if nothing is in doubt
  float2* doubts;      // (new_keys, kv_heads): of the key, and of the value
};

__device__ __forceinline__ double* squares_of(const Step& step, int sequence, int kv_head) {
  return step.squares + (sequence * step.kv_heads + kv_head) * step.value_size;
}

__device__ __forceinline__ float* key_norms_of(const Step& step, int sequence, int kv_head) {
  return step.key_norms + step.key_starts[sequence] * step.kv_heads + kv_head * step.lengths[sequence];
}
