// What the 32 lanes of a warp do together: reductions, and a 16x8x8 matrix product.
#pragma once

constexpr unsigned ALL_LANES = 0xffffffff;

__device__ __forceinline__ int lane() { return threadIdx.x % 32; }
// The matrix instructions see a warp as 8 quads of 4 lanes.
__device__ __forceinline__ int quad() { return lane() / 4; }
__device__ __forceinline__ int seat() { return threadIdx.x % 4; }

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

template <int LANES>
__device__ __forceinline__ double max_over(double x) {
#pragma unroll
  for (int distance = 1; distance < LANES; distance *= 2)
    x = fmax(x, __shfl_xor_sync(ALL_LANES, x, distance));
  return x;
}

// mma() is C += A B. With q for quad() and s for seat(), a lane holds
//   of A (16x8): [q][s], [q + 8][s], [q][s + 4], [q + 8][s + 4]
//   of B (8x8):  [s][q], [s + 4][q]
//   of C (16x8): [q][2s], [q][2s + 1], [q + 8][2s], [q + 8][2s + 1]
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

// For the bound alone: the factors keep 11 bits.
__device__ __forceinline__ void mma(float (&c)[4], const float (&a)[4], float b0, float b1) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(__float_as_uint(a[0])), "r"(__float_as_uint(a[1])), "r"(__float_as_uint(a[2])),
        "r"(__float_as_uint(a[3])), "r"(__float_as_uint(b0)), "r"(__float_as_uint(b1)));
}

#else  // Turing has no matrix instruction for either type.

template <class T>
struct Four {
  T x[4];
};

// Not inlined, or the build would take minutes.
template <class T>
__device__ __noinline__ Four<T> shuffled_mma(Four<T> c, Four<T> a, T b0, T b1) {
#pragma unroll
  for (int k = 0; k < 8; ++k) {
    const T b = k < 4 ? b0 : b1;
    const T left = from_lane(b, 8 * seat() + k % 4), right = from_lane(b, 8 * seat() + 4 + k % 4);
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const T factor = from_lane(a.x[k / 4 * 2 + r], 4 * quad() + k % 4);
      c.x[2 * r] += factor * left;
      c.x[2 * r + 1] += factor * right;
    }
  }
  return c;
}

template <class T>
__device__ __forceinline__ void mma(T (&c)[4], const T (&a)[4], T b0, T b1) {
  const Four<T> sum = shuffled_mma<T>({c[0], c[1], c[2], c[3]}, {a[0], a[1], a[2], a[3]}, b0, b1);
#pragma unroll
  for (int i = 0; i < 4; ++i) c[i] = sum.x[i];
}

#endif
