// How attention is divided among warps. Each takes
//   a row tile: up to 8 or 16 (token, query head) rows that share a sequence and a KV head,
//   a split of the keys that those rows can see, and
//   a chunk of up to CHUNK value channels.
#pragma once
#include "arguments.cuh"
#include "layout.cuh"

// The keys within reach of a query are those from reach_begin() up to reach_end(). Its position may lie
// outside the keys, and then there may be none.
__device__ __forceinline__ int reach_begin(const PackArguments& args, int position) {
  // The difference must not overflow even where it goes unused: nvcc 13.0 turns `a > b ? a - b : 0` into
  // `max(a - b, 0)`.
  const int own = max(position, 0), first = max(own - args.reach_before, 0);
  return args.local_chunk ? max(first, own - own % args.local_chunk) : first;
}

__device__ __forceinline__ int reach_end(const PackArguments& args, int sequence, int position) {
  const int64_t end = min(int64_t(position) + args.reach_after + 1, args.key_lengths[sequence]);
  if (!args.local_chunk) return end;
  return min(end, position < 0 ? 0 : int64_t(position - position % args.local_chunk) + args.local_chunk);
}

struct Work {
  int sequence, kv_head, split, first_channel;
  int group;               // query heads for each KV head
  int first_row, rows;     // counted in the sequence's (token, head of the group) pairs
  int earliest, latest;    // the positions of the first and the last row
  int begin, end;          // the keys of this split
  const KeyTerms* key_terms;  // by position

  __device__ int64_t token_of(const PackArguments& args, int row) const {
    return args.query_starts[sequence] + (first_row + row) / group;
  }
  __device__ int head_of(int row) const { return kv_head * group + (first_row + row) % group; }
  __device__ int position_of(const PackArguments& args, int row) const {
    return int(args.first_positions[sequence]) + (first_row + row) / group;
  }

  // Becomes the numbered item of work, if there is one. Late tiles go first, as they see the most keys.
  __device__ bool claim(const PackArguments& args, int64_t item) {
    const int chunks = (args.value_size + CHUNK - 1) / CHUNK;
    const int tile = args.tiles - 1 - item % args.tiles, rest = item / args.tiles;
    first_channel = rest % chunks * CHUNK;
    split = rest / chunks % args.splits;
    kv_head = rest / chunks / args.splits;
    if (kv_head >= args.kv_heads) return false;

    sequence = 0;
    for (int after = args.sequences; after - sequence > 1;) {
      const int middle = (sequence + after) / 2;
      if (args.tile_starts[middle] <= tile) sequence = middle;
      else after = middle;
    }
    group = int(args.heads) / int(args.kv_heads);
    first_row = (tile - args.tile_starts[sequence]) * args.tile_rows;
    const int tokens = args.query_starts[sequence + 1] - args.query_starts[sequence];
    rows = min(args.tile_rows, tokens * group - first_row);
    earliest = position_of(args, 0);
    latest = position_of(args, rows - 1);

    // Each split gets the same whole number of turns of KEYS keys.
    const int first = reach_begin(args, earliest), last = max(first, reach_end(args, sequence, latest));
    const int stride = KEYS * args.splits, split_keys = (last - first + stride - 1) / stride * KEYS;
    begin = first + split * split_keys;
    end = min(last, begin + split_keys);
    key_terms = key_terms_of(args, sequence, kv_head);
    return true;
  }
};
