// How attention is divided among warps. Each takes
//   a row tile: up to 8 or 16 (token, query head) rows that share a sequence and a KV head,
//   a split of the keys that those rows can see, and
//   a chunk of up to CHUNK value channels.
#pragma once
#include "step.cuh"
#include "warp.cuh"

constexpr int KEYS = 16, CHUNK = 128;  // keys are taken KEYS at a time

__device__ __forceinline__ int first_seen(const Step& step, int position) {
  return step.window ? max(0, position - step.window + 1) : 0;
}

struct Work {
  int sequence, head, split, first_channel;
  int group;               // query heads for each KV head
  int first_row, rows;     // counted in the sequence's (token, head of the group) pairs
  int earliest, latest;    // the positions of the first and the last row
  int begin, end;          // the keys of this split
  const float* key_norms;  // by position

  __device__ int64_t token_of(const Step& step, int row) const {
    return step.starts[sequence] + (first_row + row) / group;
  }
  __device__ int head_of(int row) const { return head * group + (first_row + row) % group; }
  __device__ int position_of(const Step& step, int row) const {
    return step.lengths[sequence] - step.starts[sequence + 1] + token_of(step, row);
  }
  __device__ int end_for(const Step& step, int row) const {
    return step.causal ? position_of(step, row) + 1 : step.lengths[sequence];
  }

  // Becomes the numbered item of work, if there is one. Late tiles go first, as they see the most keys.
  __device__ bool claim(const Step& step, int64_t item) {
    const int chunks = (step.value_size + CHUNK - 1) / CHUNK;
    const int tile = step.tiles - 1 - item % step.tiles, rest = item / step.tiles;
    first_channel = rest % chunks * CHUNK;
    split = rest / chunks % step.splits;
    head = rest / chunks / step.splits;
    if (head >= step.kv_heads) return false;

    sequence = 0;
    for (int after = step.sequences; after - sequence > 1;) {
      const int middle = (sequence + after) / 2;
      if (step.tile_starts[middle] <= tile) sequence = middle;
      else after = middle;
    }
    group = int(step.heads) / int(step.kv_heads);
    first_row = (tile - step.tile_starts[sequence]) * step.tile_rows;
    rows = min(step.tile_rows, int(step.starts[sequence + 1] - step.starts[sequence]) * group - first_row);
    earliest = position_of(step, 0);
    latest = position_of(step, rows - 1);

    const int first = first_seen(step, earliest);
    const int last = max(first, end_for(step, rows - 1)), stride = KEYS * step.splits;
    const int share = (last - first + stride - 1) / stride * KEYS;
    begin = first + split * share;
    end = min(last, begin + share);
    key_norms = step.key_norms ? key_norms_of(step, sequence, head) : nullptr;
    return true;
  }
};
