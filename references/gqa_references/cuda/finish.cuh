// Joins the splits of each query row, adds the sink, and completes the output, the log-sum-exp and the
// scores, with their bounds.
#pragma once
#include "arguments.cuh"
#include "warp.cuh"

// What one channel of a KV head gives to every row.
struct Channel {
  double scale, underflow;

  Channel() = default;
  __device__ __forceinline__ Channel(const PackArguments& args, int sequence, int kv_head, int channel) {
    scale = args.value_pool.scale ? args.value_pool.scale[kv_head * args.value_pool.width + channel] : 1;
    underflow = args.tiny * (2.5 + 3 * fabs(scale) * sqrt(squares_of(args, sequence, kv_head)[channel]));
  }
};

__device__ __forceinline__ double sink_of(const PackArguments& args, int head) {
  return args.sink ? args.sink[head] : -INFINITY;
}

// A query row that has seen all of its keys.
struct Row {
  double maximum, normaliser;      // a logit's weight is normaliser * exp(logit - maximum)
  float logit_error, uncertainty;  // means over the keys, by their weights
  float relative_error;            // of the output as a whole: the denominator's error, and the drift

  __device__ __forceinline__ Row(const PackArguments& args, int head, const Summary& all) {
    maximum = all.maximum;
    // A row that saw nothing has a total of 0. A sink far above the logits overflows, and rightly leaves 0.
    normaliser = all.total == 0 ? 0 : 1 / (all.total + exp(sink_of(args, head) - maximum));
    logit_error = normaliser * all.logit_error;
    uncertainty = normaliser * all.uncertainty;
    relative_error = logit_error + args.rounding + args.drift * all.visible;
  }

  // The output, from the sums over the keys of weight * value and of weight error * |value|.
  __device__ __forceinline__ Bounded complete(const Channel& channel, Bounded sums) const {
    const double factor = normaliser * channel.scale, expected = sums.expected * factor;
    return {expected,
            sums.bound * fabs(factor) + fabs(expected) * relative_error + uncertainty + channel.underflow};
  }
};

// The denominator's relative error is the absolute error of its logarithm.
__device__ inline Bounded log_sum_exp(const PackArguments& args, int head, const Summary& all,
                                      const Row& row) {
  const double sink = sink_of(args, head), highest = fmax(all.maximum, sink);
  const double lse = highest + log(all.total * exp(all.maximum - highest) + exp(sink - highest));
  return {lse, all.total == 0 ? INFINITY : row.relative_error + args.float32_rounding * fabs(lse)};
}

// A block for each (token, head).
__global__ void finish(const __grid_constant__ PackArguments args) {
  const int64_t index = blockIdx.x, rows = gridDim.x;
  const int head = blockIdx.x % int(args.heads), kv_head = head / (int(args.heads) / int(args.kv_heads));
  const Summary* summaries = args.summaries + index;

  Summary all = {summaries->maximum};
  for (int split = lane(); split < args.splits; split += 32)
    all.maximum = fmax(all.maximum, summaries[split * rows].maximum);
  all.maximum = max_over<32>(all.maximum);
  extern __shared__ double factors[];
  for (int split = lane(); split < args.splits; split += 32) {
    const Summary summary = summaries[split * rows];
    const double factor = exp(summary.maximum - all.maximum);
    if (threadIdx.x < 32) factors[split] = factor;
    all.total += factor * summary.total;
    all.logit_error += factor * summary.logit_error;
    all.uncertainty += factor * summary.uncertainty;
    all.visible += summary.visible;
  }
  all = {all.maximum, sum_over<32>(all.total), sum_over<32>(all.logit_error), sum_over<32>(all.uncertainty),
         sum_over<32>(all.visible)};
  const Row row(args, head, all);
  __syncthreads();

  for (int channel = threadIdx.x; channel < args.value_size; channel += blockDim.x) {
    Bounded sums = {};
#pragma unroll 8
    for (int split = 0; split < args.splits; ++split) {
      const int64_t cell = (split * rows + index) * args.value_size + channel;
      sums.expected += factors[split] * args.partial.expected[cell];
      if (args.bounded) sums.bound += factors[split] * args.partial.bound[cell];
    }
    const Bounded x = row.complete(Channel(args, summaries->sequence, kv_head, channel), sums);
    args.output.expected[index * args.value_size + channel] = x.expected;
    if (args.bounded) args.output.bound[index * args.value_size + channel] = x.bound;
  }

  if (args.lse.expected && !threadIdx.x) {
    const Bounded lse = log_sum_exp(args, head, all, row);
    args.lse.expected[index] = lse.expected;
    args.lse.bound[index] = lse.bound;
  }

  // attend() left the logit and its error plus 2 * tiny in every visible cell, and 0 in the others.
  for (int key = threadIdx.x; args.score_kind == WEIGHTS && key < args.longest; key += blockDim.x) {
    double &expected = args.scores.expected[index * args.longest + key],
           &bound = args.scores.bound[index * args.longest + key];
    if (bound == 0) continue;
    expected = row.normaliser * exp(expected - row.maximum);
    bound = expected * (bound - 2 * args.tiny + row.logit_error + 2 * args.rounding) + 2 * args.tiny;
  }
}
