// What the kernels are given. structs.py mirrors the structs that come from the host, field for field.
// problem.py says what the inputs mean, and bound.py names the terms of the bound.
#pragma once
#include <cstdint>

#include "sums.cuh"

enum Type : int { F64, F32, F16, BF16, FP8, INT8, INT4, ANY };
enum ScoreKind : int { NO_SCORES, LOGITS, WEIGHTS };

// Up to four dimensions. The last is contiguous, except in a table. `data` is null if the tensor is absent.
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

// A bias or a mask: (rows, heads, keys).
struct TableView {
  TensorView cells;
  const int64_t* rows;  // of each token; null if each has its own

  __device__ const char* at(int64_t token, int head, int key) const {
    return cells.row(rows ? rows[token] : token, head, key);
  }
};

struct NormView {
  const double* weight;  // null if there is no norm
  double epsilon;
};

struct BoundedView {
  double* expected;
  double* bound;
  double* noise;  // of the output and the log-sum-exp
};

// A true value, and how far from it a right kernel may land.
struct Bounded {
  double expected, bound;
};


struct PackArguments {
  // The problem
  TensorView query, key, value;   // the key and the value are the new ones
  TensorView cos, sin;            // one row for each token
  TableView bias, mask;
  PoolView key_pool, value_pool;  // the same pool twice if the values are the keys' first channels
  NormView query_norm, key_norm;
  const double *sink, *alibi;
  const int64_t *query_starts, *key_lengths, *first_positions, *block_table, *slots;
  int64_t tokens, new_keys, sequences, heads, kv_heads, block_size, columns, longest;
  uint64_t block_size_inverse;  // 2^63 / block_size, rounded up
  int size, value_size;         // channels, without padding
  int reach_before, reach_after;
  int local_chunk;  // `chunk` of the problem, or 0
  ScoreKind score_kind;
  int rotary_pairs, rotary_offset, interleaved;
  double scale, softcap;

  // `Precision`, and the constants of the bound and the noise
  double unit, tiny, logit_rounding, qk_rounding, beside_qk, scale_rounding, value_roundings, drift;
  double wide_rounding, rounding, weight_rounding, merge_rounding, float32_rounding, flips;
  double lost, shared, logit_variance, weight_variance;
  // As floats, for the inner loop. That counts errors in units of `logit_rounding`, which saves a product
  float beside_factor, weight_factor, largest_size;

  // How the work is divided
  const int64_t* tile_starts;  // (sequences + 1,) the first row tile of each sequence
  const int64_t* key_starts;   // (sequences,) the keys of earlier sequences that have a row tile
  int tiles, tile_rows, splits, warps, warp_bytes;

  // The solution. What is not asked for is null
  BoundedView output, lse, scores, new_key, new_value;

  // Scratch
  BoundedView partial;    // (splits, tokens, heads, value_size); the output itself if there is one split
  Summary* summaries;     // (splits, tokens, heads)
  KeyTerms* key_terms;    // for each sequence, (kv_heads, length)
  HeadSums* head_sums;    // (sequences, kv_heads)
  double *totals, *squares;  // (sequences, kv_heads, value_size): the sums of v, and of m v²
  double* key_squares;       // (sequences, kv_heads, size): the sums of k²
  Tally* tallies;            // a hash table of the keys and the queries
  unsigned* query_tallies;   // (tokens, heads): places in it
  int* token_in_slot;     // 1 + the new token that a slot holds, or 0; null if no stored row is uncertain
  float2* uncertainties;  // (new_keys, kv_heads): of the key, and of the value
  double* has_lost_rows;  // becomes 1 if so. Their bound and noise are then not valid
  unsigned tally_count;
};

__device__ __forceinline__ HeadSums& head_sums_of(const PackArguments& args, int sequence, int kv_head) {
  return args.head_sums[sequence * args.kv_heads + kv_head];
}

__device__ __forceinline__ double* totals_of(const PackArguments& args, int sequence, int kv_head) {
  return args.totals + (sequence * args.kv_heads + kv_head) * args.value_size;
}

__device__ __forceinline__ double* squares_of(const PackArguments& args, int sequence, int kv_head) {
  return args.squares + (sequence * args.kv_heads + kv_head) * args.value_size;
}

__device__ __forceinline__ double* key_squares_of(const PackArguments& args, int sequence, int kv_head) {
  return args.key_squares + (sequence * args.kv_heads + kv_head) * args.size;
}

__device__ __forceinline__ KeyTerms* key_terms_of(const PackArguments& args, int sequence, int kv_head) {
  return args.key_terms + args.key_starts[sequence] * args.kv_heads + kv_head * args.key_lengths[sequence];
}
