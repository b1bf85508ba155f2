// From products to weights, KEYS keys at a time: masks, cap, bias and ALiBi, and an online softmax.
// A lane has ROW_GROUPS rows, and four keys of each. Its sums hold only those keys' terms.
#pragma once
#include <cfloat>

#include "cache.cuh"
#include "functions.cuh"

// The softmax's part of a warp's shared memory. The output leaves no registers for these.
template <int ROW_GROUPS>
struct SoftmaxMemory {
  alignas(16) double logits[KEYS][8];  // of one row group, by key and row; they arrive as products
  double powers[POWERS];               // the table of quick_exp()
  KeyTerms keys[KEYS];                 // of this turn
  // For each row
  Top top[8 * ROW_GROUPS];
  double maximum[8 * ROW_GROUPS];  // what is taken off the logits: near the highest so far
  float query_norm[8 * ROW_GROUPS];
  float alibi_size[8 * ROW_GROUPS];  // what ALiBi adds to the size of a logit
  float uncertainty[8 * ROW_GROUPS];
  int masked[8 * ROW_GROUPS];
  // For each lane: its part of a Summary
  SquareSums squares[ROW_GROUPS][32];
  double total[ROW_GROUPS][32];
  float logit_error[ROW_GROUPS][32];
  // A turn of keys that begins between these is plain: every row sees every key, and a product is a logit.
  int plain_from, plain_to;
};

template <int ROW_GROUPS>
struct Softmax {
  const PackArguments& args;
  const Work& work;
  SoftmaxMemory<ROW_GROUPS>& memory;

  __device__ __forceinline__ void start() {
    for (int i = lane(); i < POWERS; i += 32) memory.powers[i] = table_entry(i);
    if (args.alibi && lane() < work.rows) {
      const double farthest = fabs(args.alibi[work.head_of(lane())]) * args.key_lengths[work.sequence];
      memory.alibi_size[lane()] = args.wide_rounding / args.logit_rounding * farthest;
    }
    if (lane()) return;
    for (double& maximum : memory.maximum) maximum = -DBL_MAX;
    const bool never_plain =
        args.softcap || args.bias.cells.data || args.mask.cells.data || args.alibi || args.score_kind;
    memory.plain_from = never_plain ? INT_MAX : reach_begin(args, work.latest);
    memory.plain_to = reach_end(args, work.sequence, work.earliest) - KEYS;
  }

  __device__ __forceinline__ double& logit_at(int n) const { return memory.logits[softmax_key(n)][quad()]; }

  // The size of what is rounded on the way from a product to a logit.
  __device__ __forceinline__ float size_of(int r, float product, float logit) const {
    const float size = fminf(fabsf(product), args.largest_size);
    if (!args.bias.cells.data && !args.alibi) return size;
    return (logit > -INFINITY ? fmaxf(size, fabsf(logit)) : 0) + memory.alibi_size[softmax_row(r)];
  }

  // e, over `logit_rounding` like all errors here
  __device__ __forceinline__ float error_of(int r, int n, float size) const {
    const float of_qk = memory.query_norm[softmax_row(r)] * memory.keys[softmax_key(n)].error;
    return fmaxf(args.beside_factor * size + of_qk, size);
  }

  // Products become logits, -inf where masked. Shared memory lets this loop stay rolled.
  __device__ __forceinline__ void adjust(int r, int first_key, unsigned mapped) {
    const int row = softmax_row(r), head = work.head_of(row), position = work.position_of(args, row);
    const int64_t token = work.token_of(args, row);
    const int begin = reach_begin(args, position), end = reach_end(args, work.sequence, position);
    int masked = 0;
#pragma unroll 1
    for (int n = 0; n < 4; ++n) {
      const int key = first_key + softmax_key(n), behind = position - key;
      const double product = logit_at(n);
      const bool exists = row < work.rows && (mapped >> KeyCursor::key_lane(n) & 1);
      logit_at(n) = -INFINITY;
      if (!exists || key < begin || key >= end || (args.mask.cells.data && !*args.mask.at(token, head, key))) {
        ++masked;
        continue;
      }
      double logit = args.softcap ? args.softcap * tanh(product / args.softcap) : product;
      // The bias is summed first, with no fused product, as in NumPy. Far keys would show the difference.
      double bias = 0;
      if (args.bias.cells.data) bias = number(args.bias.cells.type, args.bias.at(token, head, key), 0);
      if (args.alibi) bias -= __dmul_rn(args.alibi[head], abs(behind));
      logit_at(n) = logit += bias;
      if (args.score_kind && !work.first_channel) {
        const double error = args.logit_rounding * fminf(error_of(r, n, size_of(r, product, logit)), FLT_MAX);
        const double rounding = logit > -INFINITY ? args.rounding * fabs(logit) : 0;
        const int64_t cell = (token * args.heads + head) * args.longest + key;
        args.scores.expected[cell] = logit;
        // finish() turns these into weights, if those are asked for.
        args.scores.bound[cell] =
            args.score_kind == LOGITS ? 2 * (error + rounding + 2 * args.tiny) : error + 2 * args.tiny;
      }
    }
    masked = sum_over<4>(masked);
    if (!quad_lane()) memory.masked[row] += masked;
  }

  // `logits` come in as products.
  __device__ __forceinline__ void to_logits(int first_key, unsigned mapped,
                                            Fragment<double, ROW_GROUPS>& logits,
                                            Fragment<float, ROW_GROUPS>& errors) {
    // Until the last loop, `errors` holds the size of what is rounded.
#pragma unroll
    for (int i = 0; i < 4 * ROW_GROUPS; ++i) errors[i / 4][i % 4] = fabs(logits[i / 4][i % 4]);
    const bool plain =
        (mapped == ALL_LANES) & (memory.plain_from <= first_key) & (first_key <= memory.plain_to);
    if (!plain) {
#pragma unroll
      for (int r = 0; r < ROW_GROUPS; ++r) {
#pragma unroll
        for (int n = 0; n < 4; ++n) logit_at(n) = logits[r][n];
        adjust(r, first_key, mapped);
#pragma unroll
        for (int n = 0; n < 4; ++n)  // a bias may be near -FLT_MAX, and the square of e must stay finite
          errors[r][n] = fminf(size_of(r, errors[r][n], logits[r][n] = logit_at(n)), 1e15f);
      }
    }
#pragma unroll
    for (int i = 0; i < 4 * ROW_GROUPS; ++i)
      errors[i / 4][i % 4] = error_of(i / 4, i % 4, errors[i / 4][i % 4]);
  }

  // Brings `maximum` up to the highest logit. `rescale(r, factor)` must keep the caller's sums relative to
  // it.
  template <class Rescale>
  __device__ __forceinline__ void raise_maximum(const Fragment<double, ROW_GROUPS>& logits, Rescale rescale) {
#pragma unroll
    for (int r = 0; r < ROW_GROUPS; ++r) {
      const double maximum = memory.maximum[softmax_row(r)];
      double highest = maximum;
      for (const double logit : logits[r]) highest = fmax(highest, logit);
      highest = max_over<4>(highest);
      const double factor = quick_exp(floored(maximum - highest), memory.powers);
      __syncwarp();
      if (!quad_lane()) {
        memory.maximum[softmax_row(r)] = highest;
        memory.uncertainty[softmax_row(r)] *= float(factor);
        memory.top[softmax_row(r)].weight *= float(factor);
      }
      __syncwarp();
      memory.total[r][lane()] *= factor;
      memory.logit_error[r][lane()] *= float(factor);
      memory.squares[r][lane()].scale(factor);
      rescale(r, factor);
    }
  }

  // Logits become weights, and logit errors become weight errors: weight * (logit error + its roundings).
  template <class Rescale>
  __device__ __forceinline__ void weigh(int first_key, Fragment<double, ROW_GROUPS>& logits,
                                        Fragment<float, ROW_GROUPS>& errors, float uncertainty,
                                        Rescale rescale) {
    Fragment<double, ROW_GROUPS> gaps;
    // Upper words are quicker to compare. They keep the order of positive doubles as signed integers, and
    // reverse that of negative ones as unsigned integers.
    int highest = 0;
    unsigned lowest = 0;
#pragma unroll
    for (int i = 0; i < 4 * ROW_GROUPS; ++i) {
      const int r = i / 4, n = i % 4;
      const int word = __double2hiint(gaps[r][n] = logits[r][n] - memory.maximum[softmax_row(r)]);
      highest = max(highest, word), lowest = max(lowest, unsigned(word));
    }
    // A logit may stand a little above `maximum`, which makes raising it rare.
    const bool high = highest >= __double2hiint(4.), low = lowest >= unsigned(__double2hiint(-708.));
    if (__any_sync(ALL_LANES, high | low)) {
      if (__any_sync(ALL_LANES, high)) raise_maximum(logits, rescale);
#pragma unroll
      for (int i = 0; i < 4 * ROW_GROUPS; ++i)
        gaps[i / 4][i % 4] = floored(logits[i / 4][i % 4] - memory.maximum[softmax_row(i / 4)]);
    }
    // This has no branch, so that the compiler can interleave all the exponentials.
    Fragment<float, ROW_GROUPS> weights;
    bool record = false;
#pragma unroll
    for (int i = 0; i < 4 * ROW_GROUPS; ++i) {
      const int r = i / 4, n = i % 4;
      weights[r][n] = logits[r][n] = quick_exp(gaps[r][n], memory.powers);
    }
    KeyTerms keys[4];
#pragma unroll
    for (int n = 0; n < 4; ++n) keys[n] = memory.keys[softmax_key(n)];
#pragma unroll
    for (int r = 0; r < ROW_GROUPS; ++r) {
      double total = memory.total[r][lane()];
      float logit_error = memory.logit_error[r][lane()];
      SquareSums sums = memory.squares[r][lane()];
#pragma unroll
      for (int n = 0; n < 4; ++n) {
        const float weight = weights[r][n], error = weight * errors[r][n];
        const float x = error * error, w = weight * weight;
        sums.add({x * keys[n].spread, x * keys[n].repeats, w * keys[n].repeats, w * keys[n].size});
        total += logits[r][n], logit_error += error;
        errors[r][n] = error + weight * args.weight_factor;
        record |= weight > memory.top[softmax_row(r)].weight;
      }
      memory.total[r][lane()] = total;
      memory.logit_error[r][lane()] = logit_error;
      memory.squares[r][lane()] = sums;
    }
    // A new record is rare, except in the first turns.
    if (__any_sync(ALL_LANES, record)) keep_top(first_key, weights, errors);
    if (args.token_in_slot) add_uncertainty(weights, uncertainty);
  }

  __device__ __forceinline__ void keep_top(int first_key, const Fragment<float, ROW_GROUPS>& weights,
                                           const Fragment<float, ROW_GROUPS>& errors) {
#pragma unroll
    for (int r = 0; r < ROW_GROUPS; ++r) {
      Top& held = memory.top[softmax_row(r)];
      const float before = held.weight;
      float heaviest = before;
      for (const float weight : weights[r]) heaviest = fmaxf(heaviest, weight);
      heaviest = max_over<4>(heaviest);
      Top own = {heaviest, 0, INT_MAX};
#pragma unroll
      for (int n = 0; n < 4; ++n)
        if (weights[r][n] == heaviest && first_key + softmax_key(n) < own.key)
          own.error = errors[r][n], own.key = first_key + softmax_key(n);
      own.error = fmaxf(__fdividef(own.error, heaviest) - args.weight_factor, 0);
      __syncwarp();  // a shuffle does not order the read of `held` before the write
      if (-max_over<4>(-own.key) == own.key && heaviest > before) held = own;
    }
  }

  __device__ __forceinline__ void add_uncertainty(const Fragment<float, ROW_GROUPS>& weights, float of_row) {
#pragma unroll
    for (int r = 0; r < ROW_GROUPS; ++r) {
      float sum = 0;
#pragma unroll
      for (int n = 0; n < 4; ++n) sum += weights[r][n] * from_lane(of_row, KeyCursor::value_lane(n));
      sum = sum_over<4>(sum);
      if (!quad_lane()) memory.uncertainty[softmax_row(r)] += sum;
    }
  }

  __device__ __forceinline__ Summary summary(int r) const {
    const int row = softmax_row(r);
    return {memory.maximum[row],
            sum_over<4>(memory.total[r][lane()]),
            sum_over<4>(memory.logit_error[r][lane()]),
            memory.uncertainty[row],
            max(0, work.end - work.begin + KEYS - 1) / KEYS * KEYS - memory.masked[row],
            work.sequence,
            memory.squares[r][lane()].template over<4>(),
            memory.top[row]};
  }
};
