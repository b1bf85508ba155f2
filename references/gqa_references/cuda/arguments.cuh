// What the kernels are given. structs.py mirrors the structs that come from the host, field for field.
// problem.py says what the inputs mean, and bound.py names the terms of the bound.
#pragma once
#include <cstdint>

enum Type : int { F64, F32, F16, BF16, FP8, INT8, INT4, ANY };
enum ScoreKind : int { NO_SCORES, LOGITS, WEIGHTS };

// Up to four dimensions, the last of them contiguous. `data` is null if the tensor is absent.
struct TensorView {
  char* data;
  Type type;
  int64_t strides[3];  // in bytes

  __device__ char* row(int64_t i, int64_t j = 0, int64_t k = 0) const {
    return data + i * strides[0] + j * strides[1] + k * strides[2];
  }
};

// Cells are read eight at a time, so the host pads the rows of `cells` and `scale` with zeros.
struct PoolView {
  TensorView cells;
  const float* scale;  // (kv_heads, width); null unless the cells are codes
  int width;           // the channels of a row with its padding: a multiple of 8
};

struct NormView {
  const double* weight;  // null if there is no norm
  double epsilon;
};

struct BoundedView {
  double* expected;
  double* bound;
};

// A true value, and how far from it a right kernel may land.
struct Bounded {
  double expected, bound;
};

// The softmax of one query row over one split of its keys. A weight here is exp(logit - maximum).
struct Summary {
  double maximum, total;  // total is the sum of the weights
  float logit_error;      // the sum of weight * logit error
  float uncertainty;      // the sum of weight * the value's uncertainty
  int visible, sequence;  // visible counts keys
};

struct PackArguments {
  // The problem
  TensorView query, key, value;   // the key and the value are the new ones
  TensorView bias, mask;          // (tokens, heads, keys)
  TensorView cos, sin;            // one row for each token
  PoolView key_pool, value_pool;  // the same pool twice if the values are the keys' first channels
  NormView query_norm, key_norm;
  const double *sink, *alibi;
  const int64_t *query_starts, *key_lengths, *first_positions, *block_table, *slots;
  int64_t tokens, new_keys, sequences, heads, kv_heads, block_size, columns, longest;
  uint64_t block_size_inverse;  // 2^63 / block_size, rounded up
  int size, value_size;         // channels, without padding
  int reach_before, reach_after;
  ScoreKind score_kind;
  int rotary_pairs, rotary_offset, interleaved;
  double scale, softcap;

  // The constants of the bound
  double rounding, tiny, qk_rounding, drift, float32_rounding, flips;

  // How the work is divided
  const int64_t* tile_starts;  // (sequences + 1,) the first row tile of each sequence
  const int64_t* key_starts;   // (sequences,) the keys of earlier sequences that have a row tile
  int tiles, tile_rows, splits, warps, warp_bytes, bounded;

  // The solution. What is not asked for is null
  BoundedView output, lse, scores, new_key, new_value;

  // Scratch
  BoundedView partial;    // (splits, tokens, heads, value_size); the output itself if there is one split
  Summary* summaries;     // (splits, tokens, heads); null if attend() can complete the output alone
  float* key_norms;       // for each sequence, (kv_heads, length); null if there is no survey()
  double* squares;        // (sequences, kv_heads, value_size): the sum of the squares of the cached values
  int* token_in_slot;     // 1 + the new token that a slot holds, or 0; null if no stored row is uncertain
  float2* uncertainties;  // (new_keys, kv_heads): of the key, and of the value
};

__device__ __forceinline__ double* squares_of(const PackArguments& args, int sequence, int kv_head) {
  return args.squares + (sequence * args.kv_heads + kv_head) * args.value_size;
}

__device__ __forceinline__ float* key_norms_of(const PackArguments& args, int sequence, int kv_head) {
  return args.key_norms + args.key_starts[sequence] * args.kv_heads + kv_head * args.key_lengths[sequence];
}
