// The pack's C interface. It includes no PyTorch header, so plain nvcc builds it, and quickly.
//
//   append           norms, rotates, quantises and stores the new keys and values
//   survey, measure  two passes over the cache, for what the bound and the noise need of it
//   attend           an online softmax; work.cuh divides it among warps, and layout.cuh among lanes
//   finish           joins the splits of the keys, and adds the sink; add_noise completes each row
//   describe_rows    readies each tensor of a sequence for the backward pass
//   sweep            the backward pass, twice for each sequence
//
// attend and sweep use nearly all registers, so a small change can cost 5%: watch `nvcc -Xptxas -v`, and
// run benchmarks/pack.py. Only the 16-bit caches have kernels of their own; others take up to twice as long.
// After a change, run both tools. Without PyTorch's caching allocator, memcheck sees where a tensor ends.
//
//   PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool memcheck|racecheck
//       python -m pytest tests/references -k "(chosen_problem or random_gradients) and cuda"
#include "append.cuh"
#include "attend.cuh"
#include "describe.cuh"
#include "finish.cuh"
#include "key_sweep.cuh"
#include "query_sweep.cuh"
#include "survey.cuh"

#ifdef _WIN32
#define EXPORT extern "C" __declspec(dllexport)
#else
#define EXPORT extern "C"
#endif

// Turing's products are slow to run and to build, so it gets one kernel, with the smaller tile.
constexpr int ARCHITECTURES[] = {__CUDA_ARCH_LIST__}, MAX_ROWS = ARCHITECTURES[0] < 800 ? 8 : 16;

// What the host needs to know to divide the work and to allocate for it.
struct PackLimits {
  int64_t argument_bytes, backward_bytes, describe_bytes, summary_bytes, sweep_bytes, shared_bytes[2];
  int64_t chunk, max_rows, max_warps, max_size;
};

EXPORT void describe(PackLimits* limits) {
  constexpr int64_t eight = sizeof(Shared<1>), sixteen = sizeof(Shared<2>);  // by the rows of a tile
  constexpr int64_t sweep = ARCHITECTURES[0] < 900 ? INT64_MAX : sizeof(KeySweep<float>::Memory);
  *limits = {sizeof(PackArguments), sizeof(BackwardArguments), sizeof(DescribeArguments), sizeof(Summary), sweep,
             {eight, sixteen}, CHUNK, MAX_ROWS, MAX_WARPS, MAX_SIZE};
}

// Hopper's multiprocessor must hold two blocks of four warps, at the usual head size.
static_assert(2 * (MAX_WARPS * (sizeof(Shared<2>) + 16 * CHUNK * sizeof(double)) + 1024) <= 228 * 1024);

static unsigned blocks_for(int64_t items, int64_t per_block) { return (items + per_block - 1) / per_block; }

// Only the usual caches, and prompts at the usual head size, have kernels of their own: each adds seconds to
// the build.
template <int ROW_GROUPS>
static auto attend_for(const PackArguments& args) {
  const Type type = args.key_pool.cells.type == args.value_pool.cells.type ? args.key_pool.cells.type : ANY;
  if constexpr (ROW_GROUPS == 2) {
    const bool usual = args.key_pool.width == CHUNK && args.value_size == CHUNK;
    if (usual && type == BF16) return attend<BF16, ROW_GROUPS, CHUNK>;
    if (usual && type == F16) return attend<F16, ROW_GROUPS, CHUNK>;
  }
  if (type == F16) return attend<F16, ROW_GROUPS>;
  return type == BF16 ? attend<BF16, ROW_GROUPS> : attend<ANY, ROW_GROUPS>;
}

template <int ROWS = MAX_ROWS>
static auto choose_attend(const PackArguments& args) {
  if constexpr (ROWS == 8) return &attend<ANY, 1>;
  else return args.tile_rows == 8 ? attend_for<ROWS / 16>(args) : attend_for<ROWS / 8>(args);
}

static cudaError_t enqueue(const PackArguments& args, int device, cudaStream_t stream) {
  if (const cudaError_t error = cudaSetDevice(device)) return error;
  if (args.new_keys) {
    const dim3 grid(blocks_for(args.new_keys * args.kv_heads, 4), args.value.data ? 2 : 1);
    append<<<grid, 4 * 32, 0, stream>>>(args);
    if (const cudaError_t error = cudaGetLastError()) return error;
  }
  if (!args.tokens) return cudaSuccess;

  const unsigned rows = args.tokens * args.heads;
  if (args.longest) {
    const int64_t blocks = args.sequences * args.kv_heads * blocks_for(args.longest, SURVEYED_KEYS);
    survey<<<blocks, SURVEYED_KEYS, 0, stream>>>(args);
    measure<<<blocks, SURVEYED_KEYS, 0, stream>>>(args);
  }
  if (const cudaError_t error = cudaGetLastError()) return error;

  const auto kernel = choose_attend(args);
  const int bytes = args.warps * args.warp_bytes;
  if (const cudaError_t error =
          cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes))
    return error;
  const int64_t items =
      int64_t(args.tiles) * args.kv_heads * blocks_for(args.value_size, CHUNK) * args.splits;
  kernel<<<blocks_for(items, args.warps), 32 * args.warps, bytes, stream>>>(args);
  if (const cudaError_t error = cudaGetLastError()) return error;

  // With many splits there are few rows, and each needs more threads.
  const unsigned threads = args.splits > 1 ? 128 : 32;
  // The compiler reads the factors two at a time, so their count is rounded up.
  if (args.splits > 1 || args.score_kind == WEIGHTS)
    finish<<<rows, threads, blocks_for(args.splits, 2) * sizeof(double2), stream>>>(args);
  add_noise<<<blocks_for(rows, 128 / ROW_LANES), 128, 0, stream>>>(args);
  return cudaGetLastError();
}

// Enqueues the kernels of one problem. Returns null, or what went wrong.
EXPORT const char* launch(const PackArguments* args, int device, cudaStream_t stream) {
  const cudaError_t error = enqueue(*args, device, stream);
  return error ? cudaGetErrorString(error) : nullptr;
}

EXPORT const char* launch_describe(const DescribeArguments* args, int device, cudaStream_t stream) {
  if (const cudaError_t error = cudaSetDevice(device)) return cudaGetErrorString(error);
  const unsigned blocks = args->padded / DESCRIBED_ROWS * args->heads;
  describe_rows<<<blocks, DESCRIBED_ROWS * DESCRIBING_LANES, 0, stream>>>(*args);
  const cudaError_t error = cudaGetLastError();
  return error ? cudaGetErrorString(error) : nullptr;
}

template <class Sweep>
static cudaError_t enqueue_sweep(const BackwardArguments& args, int held, cudaStream_t stream) {
  constexpr int BYTES = sizeof(typename Sweep::Memory);
  if (const cudaError_t error = cudaFuncSetAttribute(sweep<Sweep>, cudaFuncAttributeMaxDynamicSharedMemorySize, BYTES))
    return error;
  sweep<Sweep><<<held / HELD * args.heads, Sweep::THREADS, BYTES, stream>>>(args);
  return cudaGetLastError();
}

template <bool PLAIN>
static auto query_sweep_for(Type type) {
  if (type == F32) return enqueue_sweep<QuerySweep<float, false>>;
  return type == F16 ? enqueue_sweep<QuerySweep<Packed<__half>, PLAIN>>
                     : enqueue_sweep<QuerySweep<Packed<__nv_bfloat16>, PLAIN>>;
}

// Enqueues one sweep of the backward pass. `type` is that of all four tensors, or F32 if they differ.
EXPORT const char* launch_sweep(const BackwardArguments* args, int device, cudaStream_t stream, int keys_held,
                                Type type) {
  const auto of_keys = type == F32 ? enqueue_sweep<KeySweep<float>> : enqueue_sweep<KeySweep<Upper>>;
  const auto of_queries = args->plain() ? query_sweep_for<true>(type) : query_sweep_for<false>(type);
  cudaError_t error = cudaSetDevice(device);
  if (!error)
    error = keys_held ? of_keys(*args, args->keys.padded, stream) : of_queries(*args, args->queries.padded, stream);
  return error ? cudaGetErrorString(error) : nullptr;
}
