// Quick forms of a few functions. A float64 matrix product leaves no room for other arithmetic while it runs,
// so every instruction saved here is time for those.
#pragma once

constexpr int POWERS = 64, POWER_STEP = 0x100000 / POWERS;  // the latter in a double's upper word

// 2^(i / POWERS), less what quick_exp() adds to it for the steps within an octave.
__device__ __forceinline__ double table_entry(int i) {
  const double power = exp2(double(i) / POWERS);
  return __hiloint2double(__double2hiint(power) - i * POWER_STEP, __double2loint(power));
}

// Here the exponent of quick_exp()'s power has run down to nothing, so that its result is exactly 0.
constexpr double VANISHED = -1023 * 0.6931471805599453;

// exp(x), to 1e-13 of itself, for x from VANISHED to about 700. `powers[i]` is table_entry(i).
// It has no branch, so the compiler can interleave several.
__device__ __forceinline__ double quick_exp(double x, const double* powers) {
  constexpr double ROUNDER = 0x1.8p52, STEP = 0.6931471805599453 / POWERS;
  const double rounded = fma(x, 1 / STEP, ROUNDER), r = fma(rounded - ROUNDER, -STEP, x);
  const unsigned steps = __double2loint(rounded);
  const double entry = powers[steps % POWERS];
  const double power = __hiloint2double(__double2hiint(entry) + steps * POWER_STEP, __double2loint(entry));
  return power * fma(fma(fma(fma(1. / 24, r, 1. / 6), r, .5), r, 1.), r, 1.);
}

// Brings x into the range of quick_exp(). Unlike fmax(), it keeps a NaN.
__device__ __forceinline__ double floored(double x) { return x < -708 ? VANISHED : x; }

__device__ __forceinline__ float root(float x) {
  asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Unlike __expf(), it spends nothing on results below the normal range.
__device__ __forceinline__ float quick_exp(float x) {
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.44269504f));
  return x;
}

// The root may fit a float although x does not, so a power of 16 is taken out first.
__device__ __forceinline__ float fourth_root(double x) {
  const int high = __double2hiint(x) & 0x7fffffff, exponent = ((high >> 20) - 1023) >> 2;
  return ldexpf(root(root(__int_as_float((high - (4 * exponent + 1023 - 127) * 0x100000) << 3))), exponent);
}
