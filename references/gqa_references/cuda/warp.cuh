// What the 32 lanes of a warp do together: reductions, and a 16x8x8 matrix product.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <initializer_list>
#include <type_traits>

constexpr unsigned ALL_LANES = 0xffffffff;

__device__ __forceinline__ int lane() { return threadIdx.x % 32; }
// The matrix instructions see a warp as 8 quads of 4 lanes.
__device__ __forceinline__ int quad() { return lane() / 4; }
__device__ __forceinline__ int quad_lane() { return threadIdx.x % 4; }
__device__ __forceinline__ int lane_at(int quad, int quad_lane) { return 4 * quad + quad_lane; }

template <class T>
__device__ __forceinline__ T from_lane(T x, int source) {
  return __shfl_sync(ALL_LANES, x, source);
}

__device__ __forceinline__ const char* from_lane(const char* pointer, int source) {
  return reinterpret_cast<const char*>(from_lane(reinterpret_cast<unsigned long long>(pointer), source));
}

template <int LANES, class T>
__device__ __forceinline__ T sum_over(T x) {
#pragma unroll
  for (int distance = 1; distance < LANES; distance *= 2) x += __shfl_xor_sync(ALL_LANES, x, distance);
  return x;
}

template <int LANES, class T>
__device__ __forceinline__ T max_over(T x) {
#pragma unroll
  for (int distance = 1; distance < LANES; distance *= 2)
    x = max(x, __shfl_xor_sync(ALL_LANES, x, distance));
  return x;
}

// Two bfloat16 factors in the place of one, for the bound alone. A product of pairs is the sum of two
// products.
struct Pair {
  unsigned bits;

  __device__ __forceinline__ Pair(float low, float high) {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
    bits = reinterpret_cast<const unsigned&>(pair);
  }
  __device__ __forceinline__ float operator[](int i) const {
    return __uint_as_float(i ? bits & 0xffff0000 : bits << 16);
  }
};

// Two neighbouring channels of a row, as they are stored. T is __half or __nv_bfloat16.
template <class T>
struct Packed {
  unsigned bits;

  __device__ __forceinline__ static Packed of(float low, float high) {
    if constexpr (std::is_same_v<T, __nv_bfloat16>) return {Pair(low, high).bits};
    const __half2 pair = __floats2half2_rn(low, high);
    return {reinterpret_cast<const unsigned&>(pair)};
  }
};

// Four tiles of 8 rows by 4 words, from shared memory. Lanes 8i to 8i + 7 point to the rows of tile i, and each
// lane gets the word [quad()][quad_lane()] of each. A tile is TRANSPOSED as 8 by 8 numbers of 16 bits.
template <bool TRANSPOSED = false, class Word>
__device__ __forceinline__ void load_tiles(Word (&words)[4], const Word* row) {
  unsigned* const x = reinterpret_cast<unsigned*>(words);
#define LOAD_TILES(HOW)                                                      \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" HOW ".shared.b16 {%0,%1,%2,%3}, [%4];" \
               : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])              \
               : "r"(unsigned(__cvta_generic_to_shared(row))))
  if constexpr (TRANSPOSED) LOAD_TILES(".trans");
  else LOAD_TILES("");
}

// mma() is C += A B. With q for quad() and l for quad_lane(), a lane holds
//   of A (16x8): [q][l], [q + 8][l], [q][l + 4], [q + 8][l + 4]
//   of B (8x8):  [l][q], [l + 4][q]
//   of C (16x8): [q][2l], [q][2l + 1], [q + 8][2l], [q + 8][2l + 1]
#if __CUDA_ARCH__ >= 800

__device__ __forceinline__ void mma(double (&c)[4], const double (&a)[4], double b0, double b1) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3])
      : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b0), "d"(b1));
#else
#pragma unroll
  for (int i = 0; i < 4; ++i)
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
        : "+d"(c[i % 2 * 2]), "+d"(c[i % 2 * 2 + 1])
        : "d"(a[i]), "d"(i < 2 ? b0 : b1));
#endif
}

#define FLOAT_MMA(FACTOR, SHAPE, TYPE)                                                                \
  __device__ __forceinline__ void mma(float (&c)[4], const FACTOR (&a)[4], FACTOR b0, FACTOR b1) {    \
    const auto bits = [](const FACTOR& x) { return reinterpret_cast<const unsigned&>(x); };           \
    asm("mma.sync.aligned." SHAPE ".row.col.f32." TYPE "." TYPE ".f32 "                               \
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                                       \
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                              \
        : "r"(bits(a[0])), "r"(bits(a[1])), "r"(bits(a[2])), "r"(bits(a[3])), "r"(bits(b0)), "r"(bits(b1))); \
  }
FLOAT_MMA(Pair, "m16n8k16", "bf16")
FLOAT_MMA(Packed<__nv_bfloat16>, "m16n8k16", "bf16")
FLOAT_MMA(Packed<__half>, "m16n8k16", "f16")
FLOAT_MMA(float, "m16n8k8", "tf32")  // each factor is cut off after 11 bits

#else  // Turing has no matrix instruction for either type.

template <class T>
struct Four {
  T x[4];
};

template <class T>
__device__ __forceinline__ void add_product(T (&c)[4], const T (&a)[4], T b0, T b1) {
#pragma unroll
  for (int k = 0; k < 8; ++k) {
    const T b = k < 4 ? b0 : b1;
    const T left = from_lane(b, 8 * quad_lane() + k % 4), right = from_lane(b, 8 * quad_lane() + 4 + k % 4);
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const T factor = from_lane(a[k / 4 * 2 + r], 4 * quad() + k % 4);
      c[2 * r] += factor * left;
      c[2 * r + 1] += factor * right;
    }
  }
}

// Not inlined, or the build would take minutes.
template <class Sum, class T>
__device__ __noinline__ Four<Sum> shuffled_mma(Four<Sum> c, T a0, T a1, T a2, T a3, T b0, T b1) {
  if constexpr (sizeof(T) == sizeof(double)) add_product<Sum>(c.x, {a0, a1, a2, a3}, b0, b1);
  else
    for (int i = 0; i < 2; ++i) add_product<Sum>(c.x, {a0[i], a1[i], a2[i], a3[i]}, b0[i], b1[i]);
  return c;
}

template <class Sum, class T>
__device__ __forceinline__ void mma(Sum (&c)[4], const T (&a)[4], T b0, T b1) {
  const Four<Sum> sum = shuffled_mma<Sum>({c[0], c[1], c[2], c[3]}, a[0], a[1], a[2], a[3], b0, b1);
#pragma unroll
  for (int i = 0; i < 4; ++i) c[i] = sum.x[i];
}

#endif
