// Reading and writing numbers in each type that a tensor or a cache can have. It follows codes.py.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <type_traits>

#include "arguments.cuh"

__device__ __forceinline__ int bits_of(Type type) {
  return type == F64 ? 64 : type == F32 ? 32 : type <= BF16 ? 16 : type == INT4 ? 4 : 8;
}

// Starts to bring a row near.
__device__ __forceinline__ void prefetch(const char* row, Type type, int size) {
#pragma unroll
  for (int at = 0; at < 512; at += 128)
    if (at < size / 8 * bits_of(type)) asm volatile("prefetch.global.L2 [%0];" ::"l"(row + at));
}

// One number of a tensor that is not quantised.
__device__ __forceinline__ double number(Type type, const char* row, int64_t i) {
  if (type == F64) return reinterpret_cast<const double*>(row)[i];
  if (type == F32) return reinterpret_cast<const float*>(row)[i];
  const unsigned short bits = reinterpret_cast<const unsigned short*>(row)[i];
  return type == F16 ? __half2float(__ushort_as_half(bits)) : __uint_as_float(unsigned(bits) << 16);
}

// Eight neighbouring cells of a cache row. Wider types would take too many registers, so they keep
// only their address here, and are read one by one.
struct Cells {
  unsigned words[4];
};

template <Type TYPE>
struct Format {
  static constexpr bool QUANTISED = TYPE >= FP8;

  // The channel is a multiple of 8. A constant part of it costs no instruction if it is given as `further`.
  __device__ __forceinline__ static Cells load(const char* row, unsigned channel, int further = 0) {
    const char* address = row + uint64_t(channel) * bits_of(TYPE) / 8 + further * bits_of(TYPE) / 8;
    if constexpr (TYPE <= F32) {
      return {unsigned(uint64_t(address)), unsigned(uint64_t(address) >> 32)};
    } else if constexpr (TYPE <= BF16) {
      const uint4 x = __ldg(reinterpret_cast<const uint4*>(address));
      return {x.x, x.y, x.z, x.w};
    } else if constexpr (TYPE <= INT8) {
      const uint2 x = __ldg(reinterpret_cast<const uint2*>(address));
      return {x.x, x.y};
    } else {
      return {__ldg(reinterpret_cast<const unsigned*>(address))};
    }
  }

  // A float, which is exact, unless the cells are doubles.
  __device__ __forceinline__ static auto at(const Cells& cells, int i) {
    const auto& words = cells.words;
    if constexpr (TYPE <= F32) {
      using Wide = std::conditional_t<TYPE == F64, double, float>;
      return __ldg(reinterpret_cast<const Wide*>(uint64_t(words[1]) << 32 | words[0]) + i);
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

  // Any one channel of a row.
  __device__ __forceinline__ static double one(const char* row, int channel) {
    if constexpr (!QUANTISED) return number(TYPE, row, channel);
    const Cells cells = load(row, channel / 8 * 8);
    double x = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i)
      if (channel % 8 == i) x = at(cells, i);
    return x;
  }

  __device__ __forceinline__ static float magnitude(const Cells& cells, int i) {
    if constexpr (TYPE == F16) {  // the conversion takes the size at no cost
      const __half2 pair = reinterpret_cast<const __half2&>(cells.words[i / 2]);
      return __half2float(__habs(i % 2 ? pair.y : pair.x));
    } else {
      return fabsf(at(cells, i));
    }
  }

  __device__ __forceinline__ static double wide(const Cells& cells, int i) {
    if constexpr (TYPE == F16) {
      double x;  // one instruction, where C++ would go through a float
      const __half2 pair = reinterpret_cast<const __half2&>(cells.words[i / 2]);
      asm("cvt.f64.f16 %0, %1;" : "=d"(x) : "h"(__half_as_ushort(i % 2 ? pair.y : pair.x)));
      return x;
    } else {
      return at(cells, i);
    }
  }
};

// Calls `body` with the type's Format, so that its loops are compiled once for each.
template <Type KNOWN, class Body>
__device__ __forceinline__ void with_format(Type type, Body body) {
  if constexpr (KNOWN != ANY) {
    body(Format<KNOWN>());
  } else {
    switch (type) {
      case F64:
        return body(Format<F64>());
      case F32:
        return body(Format<F32>());
      case F16:
        return body(Format<F16>());
      case BF16:
        return body(Format<BF16>());
      case FP8:
        return body(Format<FP8>());
      case INT8:
        return body(Format<INT8>());
      default:
        return body(Format<INT4>());
    }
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
