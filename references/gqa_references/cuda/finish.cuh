// Joins the splits of each query row, adds the sink, and completes the output, the log-sum-exp and the
// scores, with their bounds and their noise.
#pragma once
#include "noise.cuh"

// What one channel of a KV head gives to every row.
struct Channel {
  double scale, underflow;

  __device__ __forceinline__ Channel(const PackArguments& args, int sequence, int kv_head, int channel) {
    scale = args.value_pool.scale ? args.value_pool.scale[kv_head * args.value_pool.width + channel] : 1;
    const double reach = sqrt(squares_of(args, sequence, kv_head)[channel]);
    underflow = args.tiny * (2.5 + fmax(3 * reach, fabs(totals_of(args, sequence, kv_head)[channel])));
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
  float growth;                    // beyond the first order

  __device__ __forceinline__ Row(const PackArguments& args, int head, const Summary& all) {
    maximum = all.maximum;
    // A row that saw nothing has a total of 0. A sink far above the logits overflows, and rightly leaves 0.
    normaliser = all.total == 0 ? 0 : 1 / (all.total + exp(sink_of(args, head) - maximum));
    logit_error = normaliser * args.logit_rounding * all.logit_error;
    uncertainty = normaliser * all.uncertainty;
    relative_error = logit_error + args.rounding + args.drift * all.visible;
    growth = expf(logit_error);
  }

  // The output, from the sums over the keys of weight * value and of weight error * |value|.
  __device__ __forceinline__ Bounded complete(const PackArguments& args, const Channel& channel,
                                              Bounded sums) const {
    const double factor = normaliser * channel.scale, expected = sums.expected * factor;
    const double weighed = sums.bound * args.logit_rounding * fabs(factor);
    const double first_order = weighed + fabs(expected) * (relative_error + args.merge_rounding);
    if (!(weighed < INFINITY)) *args.has_lost_rows = 1;  // the sum was a float
    return {expected, first_order * growth + uncertainty + channel.underflow};
  }
};

// The denominator's relative error is the absolute error of its logarithm.
__device__ inline Bounded log_sum_exp(const PackArguments& args, int head, const Summary& all,
                                      const Row& row) {
  const double sink = sink_of(args, head), highest = fmax(all.maximum, sink);
  const double lse = highest + log(all.total * exp(all.maximum - highest) + exp(sink - highest));
  return {lse, all.total == 0 ? INFINITY : row.relative_error + args.wide_rounding * fabs(lse)};
}

// One row's splits as one summary. Every warp of the block works it out, and `factors` gets each split's.
__device__ inline Summary joined(const PackArguments& args, const Summary* summaries, double* factors) {
  if (args.splits == 1) return *summaries;
  const int64_t rows = gridDim.x;
  Summary all = {summaries->maximum};
  for (int split = lane(); split < args.splits; split += 32)
    all.maximum = fmax(all.maximum, summaries[split * rows].maximum);
  all.maximum = max_over<32>(all.maximum);
  for (int split = lane(); split < args.splits; split += 32) {
    Summary summary = summaries[split * rows];
    const double factor = exp(summary.maximum - all.maximum);
    if (threadIdx.x < 32) factors[split] = factor;
    all.total += factor * summary.total;
    all.logit_error += factor * summary.logit_error;
    all.uncertainty += factor * summary.uncertainty;
    all.visible += summary.visible;
    summary.squares.scale(factor), summary.top.weight *= factor;
    all.squares.add(summary.squares), all.top.join(summary.top);
  }
  for (int distance = 1; distance < 32; distance *= 2) all.top.join(from_other_lane(all.top, distance));
  return {all.maximum, sum_over<32>(all.total), sum_over<32>(all.logit_error), sum_over<32>(all.uncertainty),
          sum_over<32>(all.visible), summaries->sequence, all.squares.over<32>(), all.top};
}

constexpr int ROW_LANES = 4;

// Gathered from the finished output, by ROW_LANES neighbouring lanes.
__device__ inline RowSums sums_of(const PackArguments& args, int64_t index, int kv_head, const Summary& all,
                                  const Row& row) {
  const HeadSums& head = head_sums_of(args, all.sequence, kv_head);
  const double unit_variance = args.logit_variance * args.logit_rounding * args.logit_rounding;
  const double of_logit = unit_variance * head.unit, of_weight = args.weight_variance * head.unit;
  const double n = row.normaliser, p = n * all.top.weight;
  const double error = fmax(double(all.top.error), n * all.logit_error);
  RowSums sums = {n * n * (of_logit * all.squares.spreads + of_weight * all.squares.values),
                  p * p * (of_logit * error * error * head.widest + of_weight * head.largest),
                  n * n * unit_variance * all.squares.logits,
                  n * n * all.squares.weights,
                  n * n * head.unit * all.squares.values,
                  n * all.total,
                  row.logit_error,
                  row.uncertainty,
                  double(all.visible),
                  p,
                  args.logit_rounding * all.top.error};
  sums.overlap = sqrt(head.along / (head.pairs + 1e-300));
  sums.repeats = args.tallies[args.query_tallies[index]].count;

  const bool sees = all.total > 0;
  if (sees) sums.top_repeats = key_terms_of(args, all.sequence, kv_head)[all.top.key].repeats;
  const PoolView& pool = args.value_pool;
  const char* top = Place(args, all.sequence, all.top.key, sees ? all.top.key + 1 : 0).in(pool, kv_head);
  const double share = 1 / head.keys;
  with_format<ANY>(pool.cells.type, [&](auto format) {
#pragma unroll 4
    for (int channel = lane() % ROW_LANES; sees && channel < args.value_size; channel += ROW_LANES) {
      double v = decltype(format)::one(top, channel);
      if (pool.scale) v *= pool.scale[kv_head * pool.width + channel];
      const double o = args.output.expected[index * args.value_size + channel];
      const double total = totals_of(args, all.sequence, kv_head)[channel], centre = total * share;
      const double rest = o - sums.top_weight * v - (sums.mass - sums.top_weight) * centre;
      sums.top_spread += (v - centre) * (v - centre), sums.top_gap += (v - o) * (v - o);
      sums.size += o * o, sums.off_centre += (o - centre) * (o - centre), sums.rest_off_centre += rest * rest;
      sums.value_sum += total * total, sums.value_squares += squares_of(args, all.sequence, kv_head)[channel];
    }
  });
  for (double* sum : {&sums.top_spread, &sums.top_gap, &sums.size, &sums.off_centre, &sums.rest_off_centre,
                      &sums.value_sum, &sums.value_squares})
    *sum = sum_over<ROW_LANES>(*sum);
  return sums;
}

// A block for each (token, head). With one split, attend() has completed the output already.
__global__ void finish(const __grid_constant__ PackArguments args) {
  const int64_t index = blockIdx.x, rows = gridDim.x;
  const int head = blockIdx.x % int(args.heads), kv_head = head / (int(args.heads) / int(args.kv_heads));
  extern __shared__ double factors[];
  const Summary all = joined(args, args.summaries + index, factors);
  const Row row(args, head, all);
  __syncthreads();

  for (int channel = threadIdx.x; args.splits > 1 && channel < args.value_size; channel += blockDim.x) {
    Bounded sums = {};
#pragma unroll 8
    for (int split = 0; split < args.splits; ++split) {
      const int64_t cell = (split * rows + index) * args.value_size + channel;
      sums.expected += factors[split] * args.partial.expected[cell];
      sums.bound += factors[split] * args.partial.bound[cell];
    }
    const Bounded x = row.complete(args, Channel(args, all.sequence, kv_head, channel), sums);
    args.output.expected[index * args.value_size + channel] = x.expected;
    args.output.bound[index * args.value_size + channel] = x.bound;
  }

  // attend() left the logit and its error plus 2 * tiny in every visible cell, and 0 in the others.
  for (int key = threadIdx.x; args.score_kind == WEIGHTS && key < args.longest; key += blockDim.x) {
    double &expected = args.scores.expected[index * args.longest + key],
           &bound = args.scores.bound[index * args.longest + key];
    if (bound == 0) continue;
    expected = row.normaliser * exp(expected - row.maximum);
    bound = expected * (bound - 2 * args.tiny + row.logit_error + 2 * args.rounding) + 2 * args.tiny;
  }
  if (!threadIdx.x) args.summaries[index] = all;
}

// ROW_LANES threads for each (token, head). It adds the log-sum-exp too.
__global__ void add_noise(const __grid_constant__ PackArguments args) {
  const int64_t thread = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  const int64_t index = min(thread / ROW_LANES, args.tokens * args.heads - 1);  // all lanes take part
  const int head = index % args.heads, kv_head = head / (int(args.heads) / int(args.kv_heads));
  const Summary all = args.summaries[index];
  const Row row(args, head, all);
  const RowSums sums = sums_of(args, index, kv_head, all, row);
  if (thread != index * ROW_LANES) return;
  sums.of_output(args, args.output.noise + 4 * index);
  if (!args.lse.expected) return;
  const Bounded lse = log_sum_exp(args, head, all, row);
  args.lse.expected[index] = lse.expected;
  args.lse.bound[index] = lse.bound;
  sums.of_lse(args, lse.expected, args.lse.noise + 4 * index);
}
