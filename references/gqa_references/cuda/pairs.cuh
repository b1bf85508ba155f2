// What each pair of a query and a key adds to the noise of the gradients. It follows pairs.py.
// Variances are floats here, and backward.py checks that they stayed within that range.
#pragma once
#include "cells.cuh"
#include "functions.cuh"

// `first` and `end` count the keys within a query's reach, or the queries that reach a key.
// The product of a query's and a key's `error` is e, as far as it comes from Q and K.
struct alignas(16) Query {
  double lse, delta;
  int position, first, end;
  float error, repeats, size, norm, dout_size;
  float delta_variance, denominator, logit, drift;  // `QueryErrors`, known in the second sweep
};

struct alignas(16) Key {
  int position, first, end;
  float error, repeats, size, norm;
};

// The queries or the keys of one sequence. All arrays are padded with zeros to `padded` of them.
template <class Terms>
struct Items {
  const char* rows[2];  // (heads, padded, 128): q and dout, or k and v
  const Terms* terms;   // (heads, padded)
  int count, padded;
};

struct BackwardArguments {
  Items<Query> queries;
  Items<Key> keys;
  TableView bias, mask;
  const double* alibi;
  double *dq, *dk, *dv;  // laid out as `rows`; they start as zeros
  float* sums;           // (field, heads, padded queries or keys), likewise
  int64_t first_token, key_length;
  int heads, group, flushes;
  double scale, softcap;
  // `Precision` and `Roundings`
  float tiny, logit_rounding, beside_qk, wide_rounding, largest_size, logit_variance;
  float variance, eager, summing, least_dproduct;

  __host__ __device__ bool plain() const { return !(softcap || bias.cells.data || mask.cells.data || alibi); }
};

__device__ __forceinline__ float square(float x) { return x * x; }

// Real is the type of the products, and so of `weight` and `dproduct`. Variances end in `_variance`.
template <class Real>
struct Pairing {
  const BackwardArguments& args;
  Real weight, dproduct;
  float seen, p, depth, level, e, slope = 1, dweight, centred, dlogit;
  float logit_variance, of_logits, delta_variance, weight_variance, dproduct_variance;

  // PLAIN leaves out the cap, the tables and ALiBi.
  template <bool PLAIN>
  __device__ __forceinline__ void weigh(const Query& q, const Key& k, int token, int head, int key,
                                        Real product, Real with_dout, const double* powers) {
    bool visible = q.first <= key && key < q.end;
    Real logit = product *= Real(args.scale), cap_slope = 1;
    float size = fabsf(product);
    if constexpr (!PLAIN) {
      const int64_t row = args.first_token + token;
      if (visible && args.mask.cells.data) visible = *args.mask.at(row, head, k.position);
      if (args.softcap) {
        const Real bent = tanh(product / Real(args.softcap));
        logit = Real(args.softcap) * bent, slope = cap_slope = 1 - bent * bent;
      }
      double bias = 0;
      if (visible && args.bias.cells.data) bias = number(args.bias.cells.type, args.bias.at(row, head, k.position), 0);
      if (args.alibi) bias -= __dmul_rn(args.alibi[head], abs(q.position - k.position));
      logit += bias;
      visible &= logit > -INFINITY;
      size = fminf(size, args.largest_size);
      if (args.bias.cells.data || args.alibi) size = fmaxf(size, fabsf(logit));
      if (args.alibi) size += args.wide_rounding / args.logit_rounding * fabs(args.alibi[head]) * args.key_length;
    }
    const Real gap = logit - Real(q.lse), from_delta = with_dout - Real(q.delta);
    if constexpr (sizeof(Real) == 8) weight = quick_exp(!visible || gap < -708 ? VANISHED : gap, powers);
    else depth = fmaxf(visible ? gap : -100, -100), weight = quick_exp(depth);
    dproduct = PLAIN ? weight * from_delta : weight * from_delta * cap_slope;
    seen = visible, p = weight, level = PLAIN || visible ? fabsf(logit) : 0, dweight = with_dout, centred = from_delta;
    e = PLAIN || visible ? fmaxf(args.beside_qk * size + q.error * k.error, args.logit_rounding * size) : 0;

    dlogit = p * centred;
    const float squares = p * p, dlogits = square(dlogit), again = 2 * args.eager * args.variance * dlogits;
    // expm1 without a branch: the series is the larger where the difference has lost its digits.
    const float most = fminf(e, 30), grown = fmaxf(most * (1 + most * 0.5f), quick_exp(most) - 1.0001f);
    logit_variance = args.logit_variance * square(grown);
    of_logits = squares * logit_variance;
    const float rounded = squares * args.variance + square(fminf(p, args.tiny));
    const float of_dweight = squares * (args.variance * square(dweight) + args.summing * q.norm * k.norm);
    delta_variance = of_logits * square(centred) + 2 * rounded * square(dweight) + of_dweight;
    weight_variance = of_logits + rounded;
    dproduct_variance = weight_variance * square(centred) + of_dweight + (1 + 2 * args.eager) * args.variance * dlogits;
    if (!PLAIN && args.softcap)
      dproduct_variance = square(slope) * (dproduct_variance + again) +
                          args.logit_variance * square(dlogit * e * 3 / float(args.softcap)) * (1 - slope);
    dproduct_variance += fminf(dlogits, square(args.least_dproduct));
  }

  __device__ __forceinline__ float flushed(float x, float least) const { return fabsf(x) < least ? fabsf(x) : 0; }
};

// A thread's part of one column of the table of sums. As integers, positive floats keep their order.
struct Column {
  float* at;
  int64_t stride;

  __device__ void add(std::initializer_list<float> fields) {
    for (const float x : fields) atomicAdd(at, x), at += stride;
  }
  __device__ void raise(float x) { atomicMax(reinterpret_cast<int*>(at), __float_as_int(x)), at += stride; }
};

struct QuerySums {
  float visible, mass, top, squares, depth, depth_squares, level, logit_error, logit, of_logits, delta;
  float pull, dproducts, variance, largest, flushed, mean_key;  // the sweep adds the last itself

  template <class Real>
  __device__ __forceinline__ void add(const Pairing<Real>& x, const Key& k) {
    const float p = x.p, log_p = sizeof(Real) == 8 ? __logf(fmaxf(p, 1e-37f)) : x.depth;
    const float term = x.dproduct_variance * k.repeats * k.size, dproduct = x.dlogit * x.slope;
    visible += x.seen, mass += p, top = fmaxf(top, p), squares += p * p;
    depth += p * log_p, depth_squares += p * log_p * log_p, level += p * x.level;
    logit_error += p * x.e, logit += p * x.logit_variance;
    of_logits += k.repeats * x.of_logits, delta += k.repeats * x.delta_variance;
    pull += p * x.slope, dproducts += fabsf(dproduct);
    variance += term, largest = fmaxf(largest, term * k.repeats);
    flushed += x.flushed(dproduct, x.args.flushes ? x.args.least_dproduct : 0) * root(k.size);
  }

  __device__ void store(Column column) const {
    column.add({visible, mass});
    column.raise(top);
    column.add({squares, depth, depth_squares, level, logit_error, logit, of_logits, delta, pull, dproducts, variance});
    column.raise(largest);
    column.add({flushed, mean_key});
  }
};

struct SideSums {
  float numbers, squares, variance, common, largest, flushed;

  __device__ __forceinline__ void add(float number, float size, float repeats, float own, float shared) {
    const float term = (own + shared) * (repeats * size);
    numbers += number, squares += number * number * size, variance += term;
    common += shared * (repeats * size), largest = fmaxf(largest, term * repeats);
  }

  __device__ void store(Column& column) const {
    column.add({numbers, squares, variance, common});
    column.raise(largest);
    column.add({flushed});
  }
};

// With those of both sides. No row is lost, or the pack would not have come this far.
struct KeySums {
  float visible, logit, drift, in_step;
  SideSums dk, dv;

  template <bool FLUSHES>
  __device__ __forceinline__ void add(const Pairing<double>& x, const Query& q) {
    const float p = x.p, pull = p * x.slope, dproduct = x.dlogit * x.slope;
    visible += x.seen, logit += p * q.logit, drift += p * q.drift;
    in_step += pull * root(x.args.variance * square(x.dweight) + q.delta_variance);
    dk.add(dproduct, q.size, q.repeats, x.dproduct_variance,
           square(pull) * q.delta_variance + square(dproduct) * q.denominator);
    dv.add(p, q.dout_size, q.repeats, x.weight_variance, p * p * q.denominator);
    if (!FLUSHES) return;
    const float of_weight = x.flushed(p, x.args.tiny);
    dk.flushed += (x.flushed(dproduct, x.args.least_dproduct) + of_weight * fabsf(x.centred)) * root(q.size);
    dv.flushed += of_weight * root(q.dout_size);
  }

  __device__ void store(Column column) const {
    column.add({visible, 0, logit, drift, in_step});
    dk.store(column), dv.store(column);
  }
};
