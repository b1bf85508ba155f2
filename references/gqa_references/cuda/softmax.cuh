// From products to weights, KEYS keys at a time: masks, cap, bias and ALiBi, and an online softmax.
// A lane has ROW_GROUPS rows, and four keys of each. Its sums hold only those keys' terms.
#pragma once
#include <cfloat>

#include "cache.cuh"
#include "functions.cuh"

// The softmax's part of a warp's shared memory. The output leaves no registers for these.
template <int ROW_GROUPS>
struct SoftmaxMemory {
  alignas(16) double logits[ROW_GROUPS][KEYS][8];  // by key and row; they arrive as products
  double powers[POWERS];                           // the table of quick_exp()
  // For each row
  double maximum[8 * ROW_GROUPS];  // what is taken off the logits: near the highest so far
  float query_norm[8 * ROW_GROUPS];
  float alibi_size[8 * ROW_GROUPS];  // one rounding of this is ALiBi's term of the logit error
  // A turn of keys that begins between these is plain: every row sees every key, and a product is a logit.
  int plain_from, plain_to;
  // For each lane: its part of a Summary
  double total[ROW_GROUPS][32];
  float logit_error[ROW_GROUPS][32], uncertainty[ROW_GROUPS][32];
  int masked[ROW_GROUPS][32];
};

template <int ROW_GROUPS, bool BOUNDED>
struct Softmax {
  const PackArguments& args;
  const Work& work;
  SoftmaxMemory<ROW_GROUPS>& memory;

  __device__ __forceinline__ void start() {
    for (int i = lane(); i < POWERS; i += 32) memory.powers[i] = table_entry(i);
    if (args.alibi && lane() < work.rows) {
      const double largest_term = fabs(args.alibi[work.head_of(lane())]) * args.key_lengths[work.sequence];
      memory.alibi_size[lane()] = args.float32_rounding * largest_term / args.rounding;
    }
    if (lane()) return;
    for (double& maximum : memory.maximum) maximum = -DBL_MAX;
    const bool never_plain =
        args.softcap || args.bias.data || args.mask.data || args.alibi || args.score_kind;
    memory.plain_from = never_plain ? INT_MAX : reach_begin(args, work.latest);
    memory.plain_to = reach_end(args, work.sequence, work.earliest) - KEYS;
  }

  __device__ __forceinline__ double& logit_at(int r, int n) const {
    return memory.logits[r][softmax_key(n)][quad()];
  }

  // The part of a logit's error that comes from the elements of the query and the key.
  __device__ __forceinline__ float qk_error(int r, float of_key) const {
    return memory.query_norm[softmax_row(r)] * of_key;
  }

  // Products become logits, -inf where masked. Shared memory lets this loop stay rolled.
  __device__ __forceinline__ void adjust(int first_key, unsigned mapped, float key_error) {
#pragma unroll 1
    for (int row = softmax_row(0); row < 8 * ROW_GROUPS; row += 8) {
      const int r = row / 8, head = work.head_of(row), position = work.position_of(args, row);
      const int64_t token = work.token_of(args, row);
#pragma unroll 1
      for (int n = 0; n < 4; ++n) {
        const int key = first_key + softmax_key(n), behind = position - key;
        const double product = logit_at(r, n);
        const float error = qk_error(r, from_lane(key_error, KeyCursor::key_lane(n)));
        const bool exists = row < work.rows && (mapped >> KeyCursor::key_lane(n) & 1);
        const bool in_reach = behind <= args.reach_before && behind >= -args.reach_after;
        logit_at(r, n) = -INFINITY;
        if (!exists || !in_reach || (args.mask.data && !args.mask.row(token, head)[key])) {
          ++memory.masked[r][lane()];
          continue;
        }
        double logit = args.softcap ? args.softcap * tanh(product / args.softcap) : product;
        // The bias is summed first, with no fused product, as in NumPy. Far keys would show the difference.
        double bias = args.bias.data ? number(args.bias.type, args.bias.row(token, head), key) : 0;
        if (args.alibi) bias -= __dmul_rn(args.alibi[head], abs(behind));
        logit_at(r, n) = logit += bias;
        if (args.score_kind && !work.first_channel) {
          const double rounding = logit > -INFINITY ? args.rounding * fmax(fabs(product), fabs(logit)) : 0;
          const double logit_error = rounding + error + args.rounding * memory.alibi_size[row];
          const int64_t cell = (token * args.heads + head) * args.longest + key;
          args.scores.expected[cell] = logit;
          // finish() turns these into weights, if those are asked for.
          args.scores.bound[cell] = args.score_kind == LOGITS ? 2 * (logit_error + rounding + 2 * args.tiny)
                                                              : logit_error + 2 * args.tiny;
        }
      }
    }
  }

  // `logits` come in as products. `key_error` is that of the cursor's key, for a query whose 4-norm is 1.
  __device__ __forceinline__ void to_logits(int first_key, unsigned mapped, float key_error,
                                            Fragment<double, ROW_GROUPS>& logits,
                                            Fragment<float, ROW_GROUPS>& errors) {
    // Until the last loop, `errors` holds the size of what is rounded.
#pragma unroll
    for (int i = 0; i < 4 * ROW_GROUPS; ++i) errors[i / 4][i % 4] = fabs(logits[i / 4][i % 4]);
    const bool plain =
        (mapped == ALL_LANES) & (memory.plain_from <= first_key) & (first_key <= memory.plain_to);
    if (!plain) {
#pragma unroll
      for (int i = 0; i < 4 * ROW_GROUPS; ++i) logit_at(i / 4, i % 4) = logits[i / 4][i % 4];
      adjust(first_key, mapped, key_error);
#pragma unroll
      for (int i = 0; i < 4 * ROW_GROUPS; ++i) {
        const int r = i / 4, n = i % 4;
        const float size = fabs(logits[r][n] = logit_at(r, n));
        errors[r][n] = fmaxf(errors[r][n], size) + memory.alibi_size[softmax_row(r)];
      }
    }
    // An error is kept finite, so that a weight of 0 cancels it.
#pragma unroll
    for (int n = 0; BOUNDED && n < 4; ++n) {
      const float of_key = from_lane(key_error, KeyCursor::key_lane(n));
#pragma unroll
      for (int r = 0; r < ROW_GROUPS; ++r)
        errors[r][n] = fminf(float(args.rounding) * errors[r][n] + qk_error(r, of_key), FLT_MAX);
    }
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
      const double factor = quick_exp(maximum - highest, maximum - highest, memory.powers);
      __syncwarp();
      if (!quad_lane()) memory.maximum[softmax_row(r)] = highest;
      __syncwarp();
      memory.total[r][lane()] *= factor;
      memory.logit_error[r][lane()] *= float(factor);
      memory.uncertainty[r][lane()] *= float(factor);
      rescale(r, factor);
    }
  }

  // Logits become weights, and logit errors become weight errors: weight * (logit error + one rounding).
  template <class Rescale>
  __device__ __forceinline__ void weigh(Fragment<double, ROW_GROUPS>& logits,
                                        Fragment<float, ROW_GROUPS>& errors, float uncertainty,
                                        Rescale rescale) {
    Fragment<double, ROW_GROUPS> gaps;
    Fragment<float, ROW_GROUPS> rough;  // the gaps as floats, which are quicker to compare
    const auto subtract_maximum = [&] {
      float highest = 0;
#pragma unroll
      for (int i = 0; i < 4 * ROW_GROUPS; ++i) {
        const int r = i / 4, n = i % 4;
        highest = fmaxf(highest, rough[r][n] = gaps[r][n] = logits[r][n] - memory.maximum[softmax_row(r)]);
      }
      return highest;
    };
    // A logit may stand a little above `maximum`, which makes raising it rare.
    if (__any_sync(ALL_LANES, subtract_maximum() > 4)) {
      raise_maximum(logits, rescale);
      subtract_maximum();
    }
#pragma unroll
    for (int r = 0; r < ROW_GROUPS; ++r) {
      double total = memory.total[r][lane()];
      float logit_error = memory.logit_error[r][lane()];
#pragma unroll
      for (int n = 0; n < 4; ++n) {
        total += logits[r][n] = quick_exp(gaps[r][n], rough[r][n], memory.powers);
        if (!BOUNDED) continue;
        const float weight = logits[r][n];
        logit_error += weight * errors[r][n];
        errors[r][n] = weight * (errors[r][n] + float(args.rounding));
      }
      memory.total[r][lane()] = total;
      if (BOUNDED) memory.logit_error[r][lane()] = logit_error;
    }
    if (BOUNDED && args.token_in_slot) {
#pragma unroll
      for (int i = 0; i < 4 * ROW_GROUPS; ++i)
        memory.uncertainty[i / 4][lane()] +=
            float(logits[i / 4][i % 4]) * from_lane(uncertainty, KeyCursor::value_lane(i % 4));
    }
  }

  __device__ __forceinline__ Summary summary(int r) const {
    return {memory.maximum[softmax_row(r)],
            sum_over<4>(memory.total[r][lane()]),
            sum_over<4>(memory.logit_error[r][lane()]),
            sum_over<4>(memory.uncertainty[r][lane()]),
            max(0, work.end - work.begin + KEYS - 1) / KEYS * KEYS - sum_over<4>(memory.masked[r][lane()]),
            work.sequence};
  }
};
