// The pack's C interface. It includes no PyTorch header, which keeps the build short.
#include "append.cuh"
#include "attend.cuh"
#include "finish.cuh"

#ifdef _WIN32
#define EXPORT extern "C" __declspec(dllexport)
#else
#define EXPORT extern "C"
#endif

// What launch.py needs to know to divide the work and to allocate for it.
struct Layout {
  int64_t step_bytes, summary_bytes, shared_bytes, chunk, max_warps, max_size;
};

EXPORT void describe(Layout* layout) {
  *layout = {sizeof(Step), sizeof(Summary), sizeof(Shared), CHUNK, MAX_WARPS, MAX_SIZE};
}

static unsigned blocks_for(int64_t items, int64_t per_block) { return (items + per_block - 1) / per_block; }

static cudaError_t enqueue(const Step& step, int device, cudaStream_t stream) {
  if (const cudaError_t error = cudaSetDevice(device)) return error;
  if (step.new_keys) {
    const dim3 grid(blocks_for(step.new_keys * step.kv_heads, 4), step.value.data ? 2 : 1);
    append<<<grid, 4 * 32, 0, stream>>>(step);
    if (const cudaError_t error = cudaGetLastError()) return error;
  }
  if (!step.tokens) return cudaSuccess;

  // Only the usual caches have a kernel of their own, as each adds seconds to the build.
  const Type type = step.key_pool.cells.type == step.value_pool.cells.type ? step.key_pool.cells.type : ANY;
  auto kernel = attend<ANY, true>;
  if (type == BF16) kernel = attend<BF16, true>;
  if (type == F16) kernel = step.bounded ? attend<F16, true> : attend<F16, false>;
  const int bytes = step.warps * step.warp_bytes;
  if (const cudaError_t error =
          cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes))
    return error;
  const int64_t items =
      int64_t(step.tiles) * step.kv_heads * blocks_for(step.value_size, CHUNK) * step.splits;
  kernel<<<blocks_for(items, step.warps), 32 * step.warps, bytes, stream>>>(step);
  if (const cudaError_t error = cudaGetLastError()) return error;

  // With many splits there are few rows, and each needs more threads.
  const unsigned rows = step.tokens * step.heads, threads = step.splits > 1 ? 128 : 32;
  // The compiler reads the factors two at a time, so their count is rounded up.
  finish<<<rows, threads, blocks_for(step.splits, 2) * sizeof(double2), stream>>>(step);
  return cudaGetLastError();
}

// Enqueues one step. Returns null, or what went wrong.
EXPORT const char* launch(const Step* step, int device, cudaStream_t stream) {
  const cudaError_t error = enqueue(*step, device, stream);
  return error ? cudaGetErrorString(error) : nullptr;
}
