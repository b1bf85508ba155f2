// Which lane of a warp holds which number in attend(), and where it lies in shared memory.
//
// A warp has 8 or 16 query rows, in groups of 8, and takes 16 keys at a time. With 8 rows both products are
// transposed, K Q^T and V^T P^T. The cache is then the 16-row operand of mma(), and a decode pays for only
// 8 rows. With 16 rows the first is Q K^T, of the same operands.
//
// A sum does not care for the order of its terms. So the channels are dealt to the lanes in the order that
// lets each lane read eight neighbouring cells straight from the cache into an operand.
// Below, q is quad() (0 to 7), l is quad_lane() (0 to 3), and r is the row group.
// A quad's keys are k and k + 8, where k is 0, 4, 1, 5, 2, 6, 3 and 7 for the eight quads.
//
// 1. K Q^T, 32 channels at a time, in four calls of mma(). Each takes one pair of a lane's 8 channels.
//
//      channel        0       8       16      24     31
//                     +-------+-------+-------+-------+
//      keys k, k + 8  | l = 0 | l = 1 | l = 2 | l = 3 |   from the cache
//      row 8r + q     | l = 0 | l = 1 | l = 2 | l = 3 |   from shared memory, at query_index()
//                     +-------+-------+-------+-------+
//      pair            0 1 2 3 0 1 2 3 0 1 2 3 0 1 2 3
//
// 2. V^T P^T wants a row in each quad. Q K^T leaves its products so, thanks to that order of the keys.
//    Those of K Q^T change lanes through shared memory.
//
//      out of K Q^T     row 8r + 2l   + 1          into the softmax   key l   4 + l   8 + l   12 + l
//                     +-------------+-----+                         +-------+-------+-------+--------+
//      key k          |   i = 0     |  1  |  --->  row 8r + q       | i = 0 |   1   |   2   |   3    |
//      key k + 8      |       2     |  3  |                         +-------+-------+-------+--------+
//                     +-------------+-----+
//
// 3. V^T P^T, 64 channels at a time. One pair from each quad's 8 channels makes a slab: the 16 channels
//    of one mma().
//
//      channel        0       8       16            56     63
//                     +-------+-------+---- ... ----+-------+
//      keys 4i + l    | q = 0 | q = 1 |             | q = 7 |   from the cache
//                     +-------+-------+---- ... ----+-------+
//      slab            0 1 2 3 0 1 2 3               0 1 2 3    and 4 to 7 in the next 64 channels
//
//      output[slab][r]             row 8r + 2l   + 1
//                                +-------------+-----+
//      the pair's first channel  |   i = 0     |  1  |
//      its second channel        |       2     |  3  |
//                                +-------------+-----+
#pragma once
#include "warp.cuh"

constexpr int KEYS = 16;    // that a warp takes at a time
constexpr int CHUNK = 128;  // the value channels that a warp takes
constexpr int SLABS = CHUNK / 16;

// One lane's part of a matrix of 16 keys or channels by the warp's rows: [r][i] in the drawings.
template <class T, int ROW_GROUPS>
using Fragment = T[ROW_GROUPS][4];

// A lane reads a run of 8 neighbouring channels, which is 4 pairs.
__device__ __forceinline__ int run_of(int channel) { return channel / 8; }
__device__ __forceinline__ int pair_of(int channel) { return channel % 8 / 2; }

// Operands lie in shared memory as [call of mma()][row group][lane], so that a warp reads each in one piece.
template <int ROW_GROUPS>
__device__ __forceinline__ int operand_index(int call, int r, int lane) {
  return (call * ROW_GROUPS + r) * 32 + lane;
}

// Drawing 1: the double that holds this channel of a query row. A lane reads two at once, in the order of its
// operand: with 8 rows the channels of a pair, and with 16 rows one channel of both row groups.
template <int ROW_GROUPS>
__device__ __forceinline__ int query_index(int row, int channel) {
  const int call = channel / 32 * 4 + pair_of(channel), holder = lane_at(row % 8, run_of(channel) % 4);
  if (ROW_GROUPS == 1) return operand_index<1>(call, 0, holder) * 2 + channel % 2;
  return operand_index<2>(call, channel % 2, holder) * 2 + row / 8;
}

// Drawing 1: this lane's two keys, and the start of its run in the 32 channels from `first` on.
__device__ __forceinline__ int product_key(int j) { return 8 * j + quad() % 2 * 4 + quad() / 2; }
__device__ __forceinline__ int key_channel(int first) { return first + 8 * quad_lane(); }

// Drawing 2, on the right: the row and the key of this lane's element [r][i].
__device__ __forceinline__ int softmax_row(int r) { return 8 * r + quad(); }
__device__ __forceinline__ int softmax_key(int i) { return 4 * i + quad_lane(); }

// Drawing 3: the start of this lane's run in one half of the chunk.
__device__ __forceinline__ int value_channel(int half) { return 64 * half + 8 * quad(); }
__device__ __forceinline__ int slab_at(int half, int pair) { return 4 * half + pair; }
__device__ __forceinline__ int half_of(int slab) { return slab / 4; }

// Drawing 3: the row of this lane's output[slab][r][i], within its row group.
__device__ __forceinline__ int output_row(int i) { return 2 * quad_lane() + i % 2; }

// Drawing 3: where a row's output for a channel of the chunk lies, once each lane has stored its four
// elements of output[slab][r] side by side.
template <int ROW_GROUPS>
__device__ __forceinline__ int output_index(int row, int channel) {
  const int slab = slab_at(channel / 64, pair_of(channel));
  const int holder = lane_at(run_of(channel % 64), row % 8 / 2);
  const int element = channel % 2 * 2 + row % 2;
  return operand_index<ROW_GROUPS>(slab, row / 8, holder) * 4 + element;
}
