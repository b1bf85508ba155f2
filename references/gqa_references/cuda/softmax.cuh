// From products to weights, KEYS keys at a time: masks, cap and bias, and an online softmax.
// A lane has ROW_GROUPS rows, and four keys of each. Its sums hold those keys' share.
#pragma once
#include <cfloat>

#include "cache.cuh"
#include "functions.cuh"

// The softmax's part of a warp's shared memory. The output leaves no registers for these.
template <int ROW_GROUPS>
struct SoftmaxMemory {
  alignas(16) double logits[ROW_GROUPS][KEYS][8];  // by key and row; they arrive as products
  double powers[POWERS], top[8 * ROW_GROUPS];
  float query_norm[8 * ROW_GROUPS];
  int plain_from, plain_to;  // keys in hand that begin between these are seen by every row, as they are
  // For each lane
  double total[ROW_GROUPS][32];
  float moved[ROW_GROUPS][32], doubt[ROW_GROUPS][32];
  int hidden[ROW_GROUPS][32];
};

template <int ROW_GROUPS, bool BOUNDED>
struct Softmax {
  template <class T>
  using Share = T[ROW_GROUPS][4];

  const Step& step;
  const Work& work;
  SoftmaxMemory<ROW_GROUPS>& memory;

  __device__ __forceinline__ static int row_at(int r) { return 8 * r + quad(); }
  __device__ __forceinline__ static int key_at(int n) { return 4 * n + seat(); }

  __device__ __forceinline__ void start() {
    for (int i = lane(); i < POWERS; i += 32) memory.powers[i] = table_entry(i);
    if (lane()) return;
    for (double& top : memory.top) top = -DBL_MAX;
    memory.plain_from =
        step.softcap || step.bias.data || step.scores ? INT_MAX : first_seen(step, work.latest);
    memory.plain_to = step.causal ? work.earliest - (KEYS - 1) : INT_MAX;
  }

  __device__ __forceinline__ double& logit_at(int r, int n) const {
    return memory.logits[r][key_at(n)][quad()];
  }
  __device__ __forceinline__ float error_at(int r, int n, float kept_error) const {
    return memory.query_norm[row_at(r)] * from_lane(kept_error, Kept::key_lane(key_at(n)));
  }

  // Products become logits, -inf where masked. Shared memory lets this loop stay rolled.
  __device__ __forceinline__ void adjust(int first_key, unsigned mapped, float kept_error) {
    const int nearest = step.causal ? 0 : INT_MIN, window = step.window ? step.window : INT_MAX;
#pragma unroll 1
    for (int r = 0; r < ROW_GROUPS; ++r) {
      const int64_t token = work.token_of(step, row_at(r));
      const int query_head = work.head_of(row_at(r)), position = work.position_of(step, row_at(r));
#pragma unroll 1
      for (int n = 0; n < 4; ++n) {
        const int key = first_key + key_at(n), behind = position - key;
        const double product = logit_at(r, n);
        const float error = error_at(r, n, kept_error);
        logit_at(r, n) = -INFINITY;
        if (!(mapped >> Kept::key_lane(key_at(n)) & 1) || behind < nearest || behind >= window ||
            row_at(r) >= work.rows) {
          ++memory.hidden[r][lane()];
          continue;
        }
        double logit = step.softcap ? step.softcap * tanh(product / step.softcap) : product;
        if (step.bias.data) logit += number(step.bias.type, step.bias.row(token, query_head), key);
        logit_at(r, n) = logit;
        if (step.scores && !work.first_channel) {
          const double rounding = logit > -INFINITY ? step.relative * fmax(fabs(product), fabs(logit)) : 0;
          const int64_t cell = (token * step.heads + query_head) * step.longest + key;
          step.score.due[cell] = logit;
          step.score.bound[cell] = error + (step.scores == 1 ? 2 : 1) * rounding + 2 * step.tiny;
        }
      }
    }
  }

  // From the products in `memory`. `kept_error` is a key's error for a query whose 4-norm is 1.
  __device__ __forceinline__ void to_logits(int first_key, unsigned mapped, float kept_error,
                                            Share<double>& logits, Share<float>& errors) {
    const auto read = [&](bool again) {
#pragma unroll
      for (int i = 0; i < 4 * ROW_GROUPS; ++i) {
        const int r = i / 4, n = i % 4;
        const float size = fabsf(logits[r][n] = logit_at(r, n));
        errors[r][n] = again ? fmaxf(errors[r][n], size) : size;
      }
    };
    const bool plain =
        (mapped == ALL_LANES) & (memory.plain_from <= first_key) & (first_key <= memory.plain_to);
    read(false);
    if (!plain) {
      adjust(first_key, mapped, kept_error);
      read(true);
    }
    // An error is kept finite, so that a weight of 0 cancels it.
#pragma unroll
    for (int i = 0; BOUNDED && i < 4 * ROW_GROUPS; ++i) {
      float& error = errors[i / 4][i % 4];
      error = fminf(float(step.relative) * error + error_at(i / 4, i % 4, kept_error), FLT_MAX);
    }
  }

  // Brings `top` up to the highest logit. `shrink(r, factor)` must keep the caller's sums relative to it.
  template <class Shrink>
  __device__ __forceinline__ void raise_top(const Share<double>& logits, Shrink shrink) {
#pragma unroll
    for (int r = 0; r < ROW_GROUPS; ++r) {
      const double top = memory.top[row_at(r)];
      double highest = top;
      for (const double logit : logits[r]) highest = fmax(highest, logit);
      highest = max_over<4>(highest);
      const double factor = quick_exp(top - highest, top - highest, memory.powers);
      __syncwarp();
      if (!seat()) memory.top[row_at(r)] = highest;
      __syncwarp();
      memory.total[r][lane()] *= factor;
      memory.moved[r][lane()] *= float(factor);
      memory.doubt[r][lane()] *= float(factor);
      shrink(r, factor);
    }
  }

  // Logits become weights, and errors become spreads: weight * (error + one rounding).
  template <class Shrink>
  __device__ __forceinline__ void weigh(Share<double>& logits, Share<float>& errors, float kept_doubt,
                                        Shrink shrink) {
    Share<double> gaps;
    Share<float> rough;
    const auto subtract_top = [&] {
      float highest = 0;
#pragma unroll
      for (int i = 0; i < 4 * ROW_GROUPS; ++i) {
        const int r = i / 4, n = i % 4;
        highest = fmaxf(highest, rough[r][n] = gaps[r][n] = logits[r][n] - memory.top[row_at(r)]);
      }
      return highest;
    };
    // A logit may stand a little above `top`, which makes raising it rare.
    if (__any_sync(ALL_LANES, subtract_top() > 4)) {
      raise_top(logits, shrink);
      subtract_top();
    }
#pragma unroll
    for (int r = 0; r < ROW_GROUPS; ++r) {
      double total = memory.total[r][lane()];
      float moved = memory.moved[r][lane()];
#pragma unroll
      for (int n = 0; n < 4; ++n) {
        total += logits[r][n] = quick_exp(gaps[r][n], rough[r][n], memory.powers);
        if (!BOUNDED) continue;
        const float weight = logits[r][n];
        moved += weight * errors[r][n];
        errors[r][n] = weight * (errors[r][n] + float(step.relative));
      }
      memory.total[r][lane()] = total;
      if (BOUNDED) memory.moved[r][lane()] = moved;
    }
    if (BOUNDED && step.writers) {
#pragma unroll
      for (int i = 0; i < 4 * ROW_GROUPS; ++i)
        memory.doubt[i / 4][lane()] +=
            float(logits[i / 4][i % 4]) * from_lane(kept_doubt, Kept::value_lane(key_at(i % 4)));
    }
  }

  __device__ __forceinline__ Summary summary(int r) const {
    return {memory.top[row_at(r)],
            sum_over<4>(memory.total[r][lane()]),
            sum_over<4>(memory.moved[r][lane()]),
            sum_over<4>(memory.doubt[r][lane()]),
            max(0, work.end - work.begin + KEYS - 1) / KEYS * KEYS - sum_over<4>(memory.hidden[r][lane()]),
            work.sequence};
  }
};
