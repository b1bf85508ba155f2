// The pack's C interface. It includes no PyTorch header, which keeps the build short.
#include "append.cuh"
#include "attend.cuh"
#include "finish.cuh"
#include "survey.cuh"

#ifdef _WIN32
#define EXPORT extern "C" __declspec(dllexport)
#else
#define EXPORT extern "C"
#endif

// Turing's products are slow to run and to build, so it gets one kernel, with the smaller tile.
constexpr int ARCHITECTURES[] = {__CUDA_ARCH_LIST__}, MAX_ROWS = ARCHITECTURES[0] < 800 ? 8 : 16;

// What launch.py needs to know to divide the work and to allocate for it.
struct Layout {
  int64_t step_bytes, summary_bytes, shared_bytes[2], chunk, max_rows, max_warps, max_size;
};

EXPORT void describe(Layout* layout) {
  constexpr int64_t eight = sizeof(Shared<1>), sixteen = sizeof(Shared<2>);  // by the rows of a tile
  *layout = {sizeof(Step), sizeof(Summary), {eight, sixteen}, CHUNK, MAX_ROWS, MAX_WARPS, MAX_SIZE};
}

static unsigned blocks_for(int64_t items, int64_t per_block) { return (items + per_block - 1) / per_block; }

// Only the usual caches have kernels of their own, as each adds seconds to the build.
template <int ROW_GROUPS>
static auto attend_for(const Step& step) {
  const Type type = step.key_pool.cells.type == step.value_pool.cells.type ? step.key_pool.cells.type : ANY;
  if (type == F16) return step.bounded ? attend<F16, ROW_GROUPS, true> : attend<F16, ROW_GROUPS, false>;
  return type == BF16 ? attend<BF16, ROW_GROUPS, true> : attend<ANY, ROW_GROUPS, true>;
}

template <int ROWS = MAX_ROWS>
static auto choose_attend(const Step& step) {
  if constexpr (ROWS == 8) return &attend<ANY, 1, true>;
  else return step.tile_rows == 8 ? attend_for<ROWS / 16>(step) : attend_for<ROWS / 8>(step);
}

static cudaError_t enqueue(const Step& step, int device, cudaStream_t stream) {
  if (const cudaError_t error = cudaSetDevice(device)) return error;
  if (step.new_keys) {
    const dim3 grid(blocks_for(step.new_keys * step.kv_heads, 4), step.value.data ? 2 : 1);
    append<<<grid, 4 * 32, 0, stream>>>(step);
    if (const cudaError_t error = cudaGetLastError()) return error;
  }
  if (!step.tokens) return cudaSuccess;

  if (step.key_norms && step.bounded && step.longest) {
    const int64_t blocks = step.sequences * step.kv_heads * blocks_for(step.longest, SURVEYED_KEYS);
    survey<<<blocks, SURVEYED_KEYS, 0, stream>>>(step);
    if (const cudaError_t error = cudaGetLastError()) return error;
  }

  const auto kernel = choose_attend(step);
  const int bytes = step.warps * step.warp_bytes;
  if (const cudaError_t error =
          cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes))
    return error;
  const int64_t items =
      int64_t(step.tiles) * step.kv_heads * blocks_for(step.value_size, CHUNK) * step.splits;
  kernel<<<blocks_for(items, step.warps), 32 * step.warps, bytes, stream>>>(step);
  if (const cudaError_t error = cudaGetLastError()) return error;
  if (!step.summaries) return cudaSuccess;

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
