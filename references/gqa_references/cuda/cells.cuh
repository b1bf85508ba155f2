// Reading and writing numbers in each type that a tensor or a cache can have. It follows codes.py.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <type_traits>

#include "step.cuh"

__device__ __forceinline__ int bits_of(Type type) {
  return type == F64 ? 64 : type == F32 ? 32 : type <= BF16 ? 16 : type == INT4 ? 4 : 8;
}

// One number of a tensor that is not quantised.
__device__ __forceinline__ double number(Type type, const char* row, int64_t i) {
  if (type == F64) return reinterpret_cast<const double*>(row)[i];
  if (type == F32) return reinterpret_cast<const float*>(row)[i];
  const unsigned short bits = reinterpret_cast<const unsigned short*>(row)[i];
  return type == F16 ? __half2float(__ushort_as_half(bits)) : __uint_as_float(unsigned(bits) << 16);
}

// Eight neighbouring cells of a cache row, from a channel that is a multiple of 8.
template <Type TYPE>
struct Cells {
  static constexpr bool QUANTISED = TYPE >= FP8;
  // The narrowest type in which sums of fourth powers of the (scaled) cells cannot overflow.
  using Power = std::conditional_t<TYPE == F16, float, double>;

  unsigned words[4];
  const char* address;  // wide cells are read one by one, as eight would take too many registers

  __device__ __forceinline__ void load(const char* row, int channel) {
    if constexpr (TYPE <= F32) {
      address = row + channel * bits_of(TYPE) / 8;
    } else if constexpr (TYPE <= BF16) {
      const uint4 x = __ldg(reinterpret_cast<const uint4*>(row + 2 * channel));
      words[0] = x.x, words[1] = x.y, words[2] = x.z, words[3] = x.w;
    } else if constexpr (TYPE <= INT8) {
      const uint2 x = __ldg(reinterpret_cast<const uint2*>(row + channel));
      words[0] = x.x, words[1] = x.y;
    } else {
      words[0] = __ldg(reinterpret_cast<const unsigned*>(row + channel / 2));
    }
  }

  // A float, which is exact, unless the cells are doubles.
  __device__ __forceinline__ auto operator[](int i) const {
    if constexpr (TYPE == F64) {
      return __ldg(reinterpret_cast<const double*>(address) + i);
    } else if constexpr (TYPE == F32) {
      return __ldg(reinterpret_cast<const float*>(address) + i);
    } else if constexpr (TYPE == F16) {
      const __half2 pair = reinterpret_cast<const __half2&>(words[i / 2]);
      return i % 2 ? __high2float(pair) : __low2float(pair);
    } else if constexpr (TYPE == BF16) {
      return __uint_as_float(i % 2 ? words[i / 2] & 0xffff0000 : words[i / 2] << 16);
    } else if constexpr (TYPE == FP8) {
      // In a float's top bits the exponent is 120 too small, subnormals included.
      const int top = words[i / 4] << (24 - i % 4 * 8);
      const float x = __int_as_float((top >> 4) & 0x87f00000) * 0x1p120f;
      return fabsf(x) > 448 ? NAN : x;
    } else {
      // The last bits of the float 2^23 count in ones. That is faster than the conversion unit.
      const unsigned raised =
          TYPE == INT8 ? ((words[i / 4] ^ 0x80808080) >> i % 4 * 8) & 255 : (words[0] >> 4 * i) & 15;
      return __uint_as_float(0x4b000000 | raised) - (0x1p23f + (TYPE == INT8 ? 128 : 8));
    }
  }
};

// Calls `body` with a Cells of the given type, so that its loops are compiled once for each.
template <class Body>
__device__ __forceinline__ void with_cells(Type type, Body body) {
  switch (type) {
    case F64: return body(Cells<F64>());
    case F32: return body(Cells<F32>());
    case F16: return body(Cells<F16>());
    case BF16: return body(Cells<BF16>());
    case FP8: return body(Cells<FP8>());
    case INT8: return body(Cells<INT8>());
    default: return body(Cells<INT4>());
  }
}

__device__ inline double quantise(Type type, double x, float scale) {
  const float high = type == FP8 ? 448 : type == INT8 ? 127 : 7, low = type == FP8 ? -high : -high - 1;
  float scaled = __fmul_rn(float(x), __frcp_rn(scale));
  scaled = scaled < low ? low : scaled > high ? high : scaled;
  return type == FP8 ? float(__nv_fp8_e4m3(scaled)) : rintf(scaled);
}

// Writes the numbers or codes of an even channel and of the next, which int4 keeps in one byte.
__device__ inline void store_pair(Type type, char* row, int channel, const double (&x)[2]) {
  if (type == INT4) {
    row[channel / 2] = (int(x[0]) + 8) | (int(x[1]) + 8) << 4;
    return;
  }
  for (int i = 0; i < 2; ++i) {
    const float narrow = x[i];
    if (type == F64) reinterpret_cast<double*>(row)[channel + i] = x[i];
    if (type == F32) reinterpret_cast<float*>(row)[channel + i] = narrow;
    if (type == F16) reinterpret_cast<__half*>(row)[channel + i] = __float2half_rn(narrow);
    if (type == BF16) reinterpret_cast<__nv_bfloat16*>(row)[channel + i] = __float2bfloat16_rn(narrow);
    if (type == FP8) reinterpret_cast<__nv_fp8_e4m3*>(row)[channel + i] = __nv_fp8_e4m3(narrow);
    if (type == INT8) reinterpret_cast<int8_t*>(row)[channel + i] = int(narrow);
  }
}
