// Finding a sequence's keys and values in the pools.
#pragma once
#include "cells.cuh"
#include "work.cuh"

constexpr int MAX_SIZE = 1024;

// Read in place of every row that is unmapped or out of range, which may itself hold anything.
__device__ const double2 BLANK_ROW[MAX_SIZE / 2] = {};

// Where a position of a sequence is kept. The block is negative if it is unmapped, or not before `end`.
struct Place {
  int block;
  unsigned row;

  __device__ __forceinline__ Place(const Step& step, int sequence, unsigned key, unsigned end) {
    const unsigned column = __umul64hi(2 * key, step.block_rows_inverse);
    block = key < end ? int(step.block_table[sequence * step.columns + column]) : -1;
    row = key - column * unsigned(step.block_rows);
  }

  __device__ __forceinline__ const char* in(const Pool& pool, unsigned head) const {
    return block < 0 ? reinterpret_cast<const char*>(BLANK_ROW) : pool.cells.row(unsigned(block), row, head);
  }
};

// A warp's KEYS keys in hand. Each lane keeps track of one row: lane 4q + j has the key 8j + q, and the lane
// two further on has its value.
struct Kept {
  const char* row;
  int left;         // rows from this one on that need no look at the table
  float doubt;      // of the key or the value
  unsigned mapped;  // a bit for each lane whose row exists

  __device__ __forceinline__ static int key() { return seat() % 2 * 8 + quad(); }
  __device__ __forceinline__ static bool is_key() { return seat() < 2; }
  __device__ __forceinline__ static int key_lane(int key) { return key % 8 * 4 + key / 8; }
  __device__ __forceinline__ static int value_lane(int key) { return key_lane(key) + 2; }

  __device__ __forceinline__ static Kept at(const Step& step, const Work& work, int first_key) {
    const Place place(step, work.sequence, first_key + key(), work.end);
    Kept kept = {place.in(is_key() ? step.key_pool : step.value_pool, work.head), 0, 0,
                 __ballot_sync(ALL_LANES, place.block >= 0)};
    if (place.block < 0) return kept;
    if (!step.writers) kept.left = min(int(step.block_rows) - int(place.row), work.end - first_key - key());
    else if (const int writer = step.writers[place.block * step.block_rows + place.row])
      kept.doubt = (&step.doubts[(writer - 1) * step.kv_heads + work.head].x)[!is_key()];
    return kept;
  }

  // Those from `first_key` on, which come right after these.
  __device__ __forceinline__ Kept next(const Step& step, const Work& work, int first_key) const {
    if (__any_sync(ALL_LANES, left <= KEYS)) return at(step, work, first_key);
    const int64_t stride = is_key() ? step.key_pool.cells.strides[1] : step.value_pool.cells.strides[1];
    return {row + KEYS * stride, left - KEYS, 0, ALL_LANES};
  }

  template <Type TYPE>
  __device__ __forceinline__ void prefetch(const Step& step) const {
    ::prefetch(row, TYPE != ANY ? TYPE : (is_key() ? step.key_pool : step.value_pool).cells.type, step.size);
  }
};
