// What the bound and the noise need of the cache alone; `Survey` in noise.py is the model.
// survey() finds the sum of the values and the keys that repeat, and measure() what follows from those.
#pragma once
#include "append.cuh"
#include "cache.cuh"

constexpr int SURVEYED_KEYS = 512;  // by a block

// A block's number for each channel. Warps would queue if each added to the head's own sums.
__shared__ double of_block[MAX_SIZE];

// Equal rows have equal marks: sums of their channels, each times such a number.
__device__ __forceinline__ double marker(unsigned channel) {
  unsigned bits = (channel + 1) * 0x9e3779b9u;
  bits = (bits ^ bits >> 15) * 0x85ebca6bu;
  return __hiloint2double(0x3ff00000 | bits >> 12, bits * 0xc2b2ae35u);
}

// Counts a mark among those of its family, in a hash table. Returns its place there.
__device__ inline unsigned count_mark(const PackArguments& args, double mark, int64_t family) {
  unsigned long long hash = __double_as_longlong(mark + 0.0);  // the sum makes -0 positive
  hash = ((hash ^ hash >> 32) * 0x9e3779b97f4a7c15ull + family) * 0xbf58476d1ce4e5b9ull;
  hash = (hash ^ hash >> 32) | 1ull << 63;  // 0 is a free place
  unsigned place = unsigned(hash) % args.tally_count;
  for (unsigned long long held; (held = atomicCAS(&args.tallies[place].hash, 0, hash)) && held != hash;)
    place = (place + 1) % args.tally_count;
  atomicAdd(&args.tallies[place].count, 1);
  return place;
}

// The weights of balanced() in bound.py
__device__ __forceinline__ double balance(const PackArguments& args, int sequence, int head, int channel) {
  return args.key_pool.scale ? 1 : key_squares_of(args, sequence, head)[channel] + 1e-200;
}

// A thread's key, in a block of SURVEYED_KEYS keys of one KV head of one sequence.
struct Surveyed {
  const PackArguments& args;
  int sequence, head, begin, end, key;  // the sequence's queries reach the keys from `begin` up to `end`

  __device__ Surveyed(const PackArguments& args) : args(args) {
    const int spans = (args.longest + SURVEYED_KEYS - 1) / SURVEYED_KEYS, rest = blockIdx.x / spans;
    head = rest % int(args.kv_heads), sequence = rest / int(args.kv_heads);
    const int tokens = args.query_starts[sequence + 1] - args.query_starts[sequence];
    const int first_position = args.first_positions[sequence];
    begin = reach_begin(args, first_position);
    end = tokens ? reach_end(args, sequence, first_position + tokens - 1) : 0;
    key = begin + blockIdx.x % spans * SURVEYED_KEYS + threadIdx.x;
  }

  __device__ bool block_is_idle() const { return key - int(threadIdx.x) >= end; }

  template <class F>
  __device__ __forceinline__ double number(const PoolView& pool, const Cells& cells, int first, int i) const {
    const double x = F::wide(cells, i);
    return F::QUANTISED ? x * __ldg(pool.scale + head * pool.width + first + i) : x;
  }

  // sums[channel] += factor * term(cell) over the block's rows. Each warp takes those of its own lanes.
  template <class F, class Term>
  __device__ __forceinline__ void sum_channels(const PoolView& pool, int size, const char* row, float factor,
                                               double* sums, Term term) const {
    __syncthreads();
    for (int channel = threadIdx.x; channel < size; channel += blockDim.x) of_block[channel] = 0;
    __syncthreads();
#pragma unroll 1
    for (int first = 0; first < size; first += 64) {
      const int channel = first + 8 * quad(), at = min(channel, pool.width - 8);
      double own[8] = {};
#pragma unroll 4
      for (int n = quad_lane(); n < 32; n += 4) {
        const Cells cells = F::load(from_lane(row, n), at);
        const double times = from_lane(factor, n);
#pragma unroll
        for (int i = 0; i < 8; ++i) own[i] += times * term(number<F>(pool, cells, at, i));
      }
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const double sum = sum_over<4>(own[i]);
        if (sum != 0 && !quad_lane() && channel + i < size) atomicAdd(of_block + channel + i, sum);
      }
    }
    __syncthreads();
    for (int channel = threadIdx.x; channel < size; channel += blockDim.x)
      atomicAdd(sums + channel, of_block[channel]);
  }

  // The sum of factor(channel) * term(cell) along the thread's key. The block works out each factor once.
  template <class Factor, class Term>
  __device__ __forceinline__ double along_key(const char* row, Factor factor, Term term) const {
    const PoolView& pool = args.key_pool;
    for (int channel = threadIdx.x; channel < pool.width; channel += blockDim.x)
      of_block[channel] = channel < args.size ? factor(channel) : 0;
    __syncthreads();
    double sum = 0;
    with_format<ANY>(pool.cells.type, [&](auto format) {
      using F = decltype(format);
#pragma unroll 2
      for (int first = 0; first < pool.width; first += 8) {
        const Cells cells = F::load(row, first);
#pragma unroll
        for (int i = 0; i < 8; ++i) sum += of_block[first + i] * term(number<F>(pool, cells, first, i));
      }
    });
    return sum;
  }
};

__device__ __forceinline__ void add_for_warp(double& sum, double term) {
  term = sum_over<32>(term);
  if (!lane()) atomicAdd(&sum, term);
}

// As integers, positive floats keep their order.
__device__ __forceinline__ void raise_for_warp(float& most, float x) {
  x = max_over<32>(x);
  if (!lane() && x > most) atomicMax(reinterpret_cast<int*>(&most), __float_as_int(x));
}

__global__ void __launch_bounds__(SURVEYED_KEYS) survey(const __grid_constant__ PackArguments args) {
  const Surveyed own(args);
  if (own.block_is_idle()) return;
  const Place place(args, own.sequence, own.key, own.end);
  const bool mapped = place.block >= 0;
  HeadSums& sums = head_sums_of(args, own.sequence, own.head);

  const char* key = place.in(args.key_pool, own.head);
  const double mark = own.along_key(key, [](int c) { return marker(c); }, [](double x) { return x; });
  // Until measure() has run, `repeats` holds the place of the key's tally.
  if (mapped)
    key_terms_of(args, own.sequence, own.head)[own.key].repeats =
        __uint_as_float(count_mark(args, mark, own.sequence * args.kv_heads + own.head));
  with_format<ANY>(args.key_pool.cells.type, [&](auto format) {
    own.sum_channels<decltype(format)>(args.key_pool, args.size, key, mapped,
                                       key_squares_of(args, own.sequence, own.head),
                                       [](double x) { return x * x; });
  });
  double size = 0;
  with_format<ANY>(args.value_pool.cells.type, [&](auto format) {
    own.sum_channels<decltype(format)>(args.value_pool, args.value_size, place.in(args.value_pool, own.head),
                                       mapped, totals_of(args, own.sequence, own.head),
                                       [&](double x) { return size += x * x, x; });
  });
  add_for_warp(sums.keys, mapped);
  add_for_warp(sums.unit, size);
}

__global__ void __launch_bounds__(SURVEYED_KEYS) measure(const __grid_constant__ PackArguments args) {
  const Surveyed own(args);
  if (own.block_is_idle()) return;
  const Place place(args, own.sequence, own.key, own.end);
  const bool mapped = place.block >= 0;
  int earlier = own.key - 1;  // the neighbour
  while (mapped && earlier >= own.begin && Place(args, own.sequence, earlier, own.end).block < 0) --earlier;
  const bool paired = mapped && earlier >= own.begin;

  HeadSums& sums = head_sums_of(args, own.sequence, own.head);
  KeyTerms* const terms = key_terms_of(args, own.sequence, own.head) + own.key;
  const float repeats = mapped ? args.tallies[__float_as_uint(terms->repeats)].count : 0;
  const double *totals = totals_of(args, own.sequence, own.head), share = 1 / fmax(sums.keys, 1.);
  const char* row = place.in(args.value_pool, own.head);
  const char* other =
      paired ? Place(args, own.sequence, earlier, own.end).in(args.value_pool, own.head) : row;

  const double powers = own.along_key(
      place.in(args.key_pool, own.head), [&](int c) { return 1 / balance(args, own.sequence, own.head, c); },
      [](double x) { return (x * x) * (x * x); });
  double error = args.qk_rounding * sqrt(sqrt(powers));
  if (mapped && args.token_in_slot)
    if (const int token = args.token_in_slot[place.block * args.block_size + place.row])
      error += args.uncertainties[(token - 1) * args.kv_heads + own.head].x;

  double size = 0, spread = 0, other_spread = 0, along = 0;
  with_format<ANY>(args.value_pool.cells.type, [&](auto format) {
    using F = decltype(format);
#pragma unroll 2
    for (int first = 0; first < args.value_size; first += 8) {
      const Cells cells = F::load(row, first), others = F::load(other, first);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        if (first + i >= args.value_size) break;
        const double v = own.number<F>(args.value_pool, cells, first, i), centre = totals[first + i] * share;
        const double d = v - centre, other_d = own.number<F>(args.value_pool, others, first, i) - centre;
        size += v * v, spread += d * d, other_spread += other_d * other_d, along += d * other_d;
      }
    }
    own.sum_channels<F>(args.value_pool, args.value_size, row, repeats,
                        squares_of(args, own.sequence, own.head), [](double x) { return x * x; });
  });
  add_for_warp(sums.along, paired ? along * along : 0);
  add_for_warp(sums.pairs, paired ? spread * other_spread : 0);
  const double factor = sums.unit > 0 ? repeats / sums.unit : 0;
  raise_for_warp(sums.widest, spread * factor);
  raise_for_warp(sums.largest, size * factor);
  if (own.key >= own.end) return;
  *terms = {float(error / args.logit_rounding), repeats, float(spread * factor), float(size * factor)};
}
