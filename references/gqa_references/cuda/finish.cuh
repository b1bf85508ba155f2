// Joins the splits of each query row, adds the sink, and completes the output, its bound and the scores.
#pragma once
#include "step.cuh"
#include "warp.cuh"

// What one channel of a KV head gives to every row.
struct Channel {
  double scale, underflow;

  Channel() = default;
  __device__ __forceinline__ Channel(const Step& step, int sequence, int kv_head, int channel) {
    scale = step.value_pool.scale ? step.value_pool.scale[kv_head * step.size + channel] : 1;
    underflow = step.tiny * (2.5 + 3 * fabs(scale) * sqrt(squares_of(step, sequence, kv_head)[channel]));
  }
};

// A query row that has seen all of its keys.
struct Row {
  double top, share;  // a logit's weight is share * exp(logit - top)
  float moved, doubt, slack;

  __device__ __forceinline__ Row(const Step& step, int head, const Summary& all) {
    const double sink = step.sink ? step.sink[head] : -INFINITY;
    top = all.top;
    // A row that saw nothing has a total of 0. A sink far above the logits overflows, and rightly leaves 0.
    share = all.total == 0 ? 0 : 1 / (all.total + exp(sink - top));
    moved = share * all.moved;
    doubt = share * all.doubt;
    slack = moved + step.relative + step.drift * all.visible;
  }

  // From the sums over the keys, relative to `top`.
  __device__ __forceinline__ Number complete(const Channel& channel, Number sums) const {
    const double factor = share * channel.scale, due = sums.due * factor;
    return {due, sums.bound * fabs(factor) + fabs(due) * slack + doubt + channel.underflow};
  }
};

// A block for each (token, head).
__global__ void finish(const __grid_constant__ Step step) {
  const int64_t index = blockIdx.x, rows = gridDim.x;
  const int head = blockIdx.x % int(step.heads), kv_head = head / (int(step.heads) / int(step.kv_heads));
  const Summary* summaries = step.summaries + index;

  Summary all = {summaries->top};
  for (int split = lane(); split < step.splits; split += 32)
    all.top = fmax(all.top, summaries[split * rows].top);
  all.top = max_over<32>(all.top);
  extern __shared__ double factors[];
  for (int split = lane(); split < step.splits; split += 32) {
    const Summary summary = summaries[split * rows];
    const double factor = exp(summary.top - all.top);
    if (threadIdx.x < 32) factors[split] = factor;
    all.total += factor * summary.total;
    all.moved += factor * summary.moved;
    all.doubt += factor * summary.doubt;
    all.visible += summary.visible;
  }
  const Row row(step, head,
                {all.top, sum_over<32>(all.total), sum_over<32>(all.moved), sum_over<32>(all.doubt),
                 sum_over<32>(all.visible)});
  __syncthreads();

  for (int channel = threadIdx.x; channel < step.value_size; channel += blockDim.x) {
    Number sums = {};
#pragma unroll 8
    for (int split = 0; split < step.splits; ++split) {
      const int64_t cell = (split * rows + index) * step.value_size + channel;
      sums.due += factors[split] * step.partial.due[cell];
      if (step.bounded) sums.bound += factors[split] * step.partial.bound[cell];
    }
    const Number x = row.complete(Channel(step, summaries->sequence, kv_head, channel), sums);
    step.output.due[index * step.value_size + channel] = x.due;
    if (step.bounded) step.output.bound[index * step.value_size + channel] = x.bound;
  }

  // attend() left the logit and its error plus 2 * tiny in every visible cell, and 0 in the others.
  for (int key = threadIdx.x; step.scores == 2 && key < step.longest; key += blockDim.x) {
    double &due = step.score.due[index * step.longest + key],
           &bound = step.score.bound[index * step.longest + key];
    if (bound == 0) continue;
    due = row.share * exp(due - row.top);
    bound = due * (bound - 2 * step.tiny + row.moved + 2 * step.relative) + 2 * step.tiny;
  }
}
