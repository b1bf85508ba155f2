// Readies a tensor for the sweeps, in one pass: it copies the rows as they read them, and sums over each.
#pragma once
#include "backward.cuh"

struct DescribeArguments {
  TensorView rows, beside;  // (item, head, channel), which are called x and y here. y is of doubles
  const double* markers;    // of noise.py
  char* words[2];           // (heads, padded, WIDTH), for each sweep. They are the same if `type` is F32
  double* sums;             // (6, items, heads): of x², x⁴, x marker, x y, (x y)² and (x y)⁴
  int count, padded, heads, channels;
  Type type;
};

constexpr int DESCRIBED_ROWS = 16, DESCRIBING_LANES = 16;  // in a block, and for each row

__global__ void describe_rows(const __grid_constant__ DescribeArguments args) {
  const int64_t row = int64_t(blockIdx.x) * DESCRIBED_ROWS + threadIdx.x / DESCRIBING_LANES;
  const int item = row / args.heads, head = row % args.heads, own = threadIdx.x % DESCRIBING_LANES;
  const auto at = [&](const TensorView& x, int channel) {
    return x.data + item * x.strides[0] + head * x.strides[1] + channel * x.strides[2];
  };
  constexpr int EACH = WIDTH / DESCRIBING_LANES;
  double xs[EACH] = {}, ys[EACH] = {}, sums[6] = {};
#pragma unroll
  for (int i = 0; i < EACH; ++i) {  // all loads first, so that they wait together
    const int channel = own + i * DESCRIBING_LANES;
    if (item >= args.count || channel >= args.channels) continue;
    xs[i] = number(args.rows.type, at(args.rows, channel), 0);
    if (args.beside.data) ys[i] = number(F64, at(args.beside, channel), 0);
  }
#pragma unroll
  for (int i = 0; i < EACH; ++i) {
    const int channel = own + i * DESCRIBING_LANES;
    const int64_t cell = (int64_t(head) * args.padded + item) * WIDTH + channel;
    const double x = xs[i], x2 = x * x, xy = x * ys[i], xy2 = xy * xy;
    sums[0] += x2, sums[1] += x2 * x2, sums[2] += x * args.markers[channel];
    sums[3] += xy, sums[4] += xy2, sums[5] += xy2 * xy2;
    if (args.type == F32) reinterpret_cast<float*>(args.words[0])[cell] = x;
    else reinterpret_cast<Upper*>(args.words[1])[cell] = {__double2hiint(x)};
    if (args.type == F16) reinterpret_cast<__half*>(args.words[0])[cell] = __float2half(x);
    if (args.type == BF16) reinterpret_cast<__nv_bfloat16*>(args.words[0])[cell] = __float2bfloat16(x);
  }
#pragma unroll
  for (int i = 0; i < 6; ++i) {
    const double sum = sum_over<DESCRIBING_LANES>(sums[i]);
    if (own == i && item < args.count) args.sums[int64_t(i) * args.count * args.heads + row] = sum;
  }
}
