// The noise of a query row. It follows of_output() and of_lse() in noise.py, which explain each line.
#pragma once
#include "cache.cuh"

constexpr double UNIFORM = 1. / 3;

// The fields of `RowSums` in noise.py.
struct RowSums {
  double variance, largest, logit_variance, squares, value_size, mass, logit_error, uncertainty, visible;
  double top_weight, top_error, top_repeats, top_spread, top_gap, size, off_centre, rest_off_centre;
  double overlap, value_squares, value_sum, repeats;

  __device__ double evenness() const {
    return fmin(fmax(squares - top_weight * top_weight, 0.) / (top_weight * mass + 1e-300), 1.);
  }

  __device__ void store(const PackArguments& args, double* noise, double variance, double drift,
                        double freedom) const {
    noise[0] = sqrt(variance) * (1 + logit_error / 4);
    noise[1] = drift, noise[2] = freedom, noise[3] = repeats;
    if (!(logit_error <= args.lost && variance < INFINITY)) *args.has_lost_rows = 1;
  }

  __device__ void of_output(const PackArguments& args, double* noise) const {
    const auto square = [](double x) { return x * x; };
    const double p = top_weight, unit = args.unit, channels = args.value_size;
    const double top_logit = args.logit_variance * square(p * top_error) * top_repeats;
    const double top = top_logit * top_gap, pull = fmax(logit_variance - top_logit, 0.) * off_centre;
    double rest = fmax(variance - top_logit * top_spread, 0.);

    const double rest_error = fmax(logit_error - p * top_error, 0.) / fmax(mass - p, 1e-4);
    const double shared = args.shared * args.logit_variance * square(rest_error);
    const double against = shared * p * p * top_gap +
                           args.logit_variance * square((1 / fmax(mass, 1e-300) - 1) * logit_error) * size;
    const double among = fmax(shared * rest_off_centre - rest, 0.);

    const double usual = args.logit_variance * squares * square(fmax(top_error, logit_error));
    const double lone = rest * fmax(1 - usual / (logit_variance + 1e-300), 0.);

    rest += UNIFORM * square(args.tiny) * value_squares;
    const double all = rest + top + against + pull + among;
    const double alike = fmin(size * squares / (value_size + 1e-300), 1.);
    const double widest = fmax(largest * top_repeats, top + against) + lone + pull + among +
                          fmax(fmax(overlap, alike), 1 / channels) * rest;

    const double scale = args.scale_rounding / unit;
    const double one_way = sqrt(UNIFORM) + evenness() + args.value_roundings;
    const double share = unit * sqrt(square(one_way) + alike + square(scale)) +
                         args.drift * visible / 4 * (1 + 3 * fmax(evenness(), sqrt(alike)));
    const double drift =
        share * sqrt(size) + (2.5 * args.tiny + uncertainty) * sqrt(channels) + args.tiny * sqrt(value_sum);
    const double common =
        (square(scale + sqrt(UNIFORM)) * top + square(scale) * against / args.shared) / (2 * UNIFORM);
    store(args, noise, all, sqrt(square(drift) + common), fmax(all / (widest + 1e-300), 1.));
  }

  __device__ void of_lse(const PackArguments& args, double lse, double* noise) const {
    const double all = fmax(logit_variance, args.logit_variance * logit_error * logit_error) +
                       UNIFORM * args.unit * args.unit * squares;
    const double drift =
        args.unit * evenness() + args.drift * visible + logit_error / 2 + args.wide_rounding * fabs(lse);
    store(args, noise, all, mass > 0 ? drift : INFINITY, 1);
  }
};
