// Finding a sequence's keys and values in the pools.
#pragma once
#include "cells.cuh"
#include "work.cuh"

constexpr int MAX_SIZE = 1024;

// Read in place of every row that is unmapped or out of range, which may itself hold anything.
__device__ const double2 BLANK_ROW[MAX_SIZE / 2] = {};

// Where a position of a sequence is stored. The block is negative if it is unmapped, or not before `end`.
struct Place {
  int block;
  unsigned row;

  __device__ __forceinline__ Place(const PackArguments& args, int sequence, unsigned key, unsigned end) {
    const unsigned column = __umul64hi(2 * key, args.block_size_inverse);
    block = key < end ? int(args.block_table[sequence * args.columns + column]) : -1;
    row = key - column * unsigned(args.block_size);
  }

  __device__ __forceinline__ const char* in(const PoolView& pool, unsigned head) const {
    return block < 0 ? reinterpret_cast<const char*>(BLANK_ROW) : pool.cells.row(unsigned(block), row, head);
  }
};

// A warp's current turn of KEYS keys. Each lane keeps track of one row: lane 4q + j has product_key(j),
// and the lane two further on has its value.
struct KeyCursor {
  const char* row;
  int left;           // rows from this one on that need no look at the table
  float uncertainty;  // of the value
  unsigned mapped;    // a bit for each lane whose row exists

  __device__ __forceinline__ static int key() { return product_key(quad_lane() % 2); }
  __device__ __forceinline__ static bool is_key() { return quad_lane() < 2; }
  // The lanes that keep track of this lane's softmax_key(i), and of its value
  __device__ __forceinline__ static int key_lane(int i) { return lane_at(2 * quad_lane() + i % 2, i / 2); }
  __device__ __forceinline__ static int value_lane(int i) { return key_lane(i) + 2; }

  __device__ __forceinline__ static KeyCursor at(const PackArguments& args, const Work& work, int first_key) {
    const Place place(args, work.sequence, first_key + key(), work.end);
    KeyCursor cursor = {place.in(is_key() ? args.key_pool : args.value_pool, work.kv_head), 0, 0,
                        __ballot_sync(ALL_LANES, place.block >= 0)};
    if (place.block < 0) return cursor;
    if (!args.token_in_slot)
      cursor.left = min(int(args.block_size) - int(place.row), work.end - first_key - key());
    else if (const int token = args.token_in_slot[place.block * args.block_size + place.row])
      cursor.uncertainty = args.uncertainties[(token - 1) * args.kv_heads + work.kv_head].y;
    return cursor;
  }

  // Those from `first_key` on, which come right after these.
  __device__ __forceinline__ KeyCursor next(const PackArguments& args, const Work& work,
                                            int first_key) const {
    if (__any_sync(ALL_LANES, left <= KEYS)) return at(args, work, first_key);
    const int64_t stride = is_key() ? args.key_pool.cells.strides[1] : args.value_pool.cells.strides[1];
    return {row + KEYS * stride, left - KEYS, 0, ALL_LANES};
  }

  template <Type TYPE>
  __device__ __forceinline__ void prefetch(const PackArguments& args) const {
    const Type type = is_key() ? args.key_pool.cells.type : args.value_pool.cells.type;
    ::prefetch(row, TYPE != ANY ? TYPE : type, is_key() ? args.key_pool.width : args.value_pool.width);
  }
};
