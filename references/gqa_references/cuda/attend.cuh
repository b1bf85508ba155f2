// Attention. Each warp does one Work alone, KEYS keys at a time.
// Both products are transposed, K Q^T and V^T P^T: the cache is then the wide operand, and the rows come in
// groups of 8, which halves the work of a decode.
// A sum does not care for the order of its terms, so channels and keys are dealt to the lanes in the order
// that lets each read eight neighbouring cells straight from the cache into a matrix operand.
#pragma once
#include "append.cuh"
#include "finish.cuh"
#include "softmax.cuh"
#include "survey.cuh"

constexpr int MAX_WARPS = 4, SLABS = CHUNK / 16;  // a product has a slab of 16 channels

// A warp's shared memory. The queries follow it.
template <int ROW_GROUPS>
struct Shared {
  float4 spread[SLABS][ROW_GROUPS][32];  // the sum of spread * |value|, laid out like the output
  SoftmaxMemory<ROW_GROUPS> softmax;
  Work work;
};

// TYPE is that of both pools, or ANY if it is known only at run time.
template <Type TYPE, int ROW_GROUPS, bool BOUNDED>
struct Attention {
  using Weighing = Softmax<ROW_GROUPS, BOUNDED>;
  template <class T>
  using Share = T[ROW_GROUPS][4];
  using Keys = Cells[2];    // 32 channels of the keys quad() and quad() + 8
  using Values = Cells[4];  // 64 channels of the softmax's four keys

  const Step& step;
  Shared<ROW_GROUPS>& shared;
  double2* const queries;  // in the order in which multiply() reads them

  const Work& work = shared.work;
  Weighing softmax = {step, work, shared.softmax};
  Share<double> output[SLABS] = {};
  Squares squares[CHUNK / 64];

  // Element i of output[slab][r] belongs to the row 8r + 2 seat() + i % 2, and to this channel.
  __device__ __forceinline__ int channel_at(int slab, int i) const {
    return work.first_channel + slab / 4 * 64 + 8 * quad() + slab % 4 * 2 + i / 2;
  }

  __device__ __forceinline__ bool surveys() const { return BOUNDED && ROW_GROUPS == 1 && !step.key_norms; }

  // Both scales go into the queries, so that the keys can be used as they are stored.
  __device__ __forceinline__ void load_queries() {
    const int size = step.size;
    if (lane() < work.rows)
      prefetch(step.query.row(work.token_of(step, lane()), work.head_of(lane())), step.query.type, size);
#pragma unroll 1
    for (int row = 0; row < work.rows; ++row) {
      const Prepared query(step, step.query, work.token_of(step, row), work.head_of(row), step.query_norm,
                           true);
      double powers = 0;
#pragma unroll 1
      for (int channel = lane(); channel < size; channel += 32) {
        const double x = step.scale * query[channel].due;
        powers += x * x * x * x;
        double2& pair =
            queries[(channel / 32 * 4 + channel % 8 / 2) * ROW_GROUPS * 32 + row * 4 + channel / 8 % 4];
        (channel % 2 ? pair.y : pair.x) =
            step.key_pool.scale ? x * step.key_pool.scale[work.head * size + channel] : x;
      }
      const float norm = fourth_root(sum_over<32>(powers));
      if (!lane()) shared.softmax.query_norm[row] = norm;
    }
  }

  // Lanes past the head's end read its last cells again. Their queries are 0, and their outputs unused.
  template <class F>
  __device__ __forceinline__ void load_keys(Keys& keys, const char* const (&rows)[2], int first) const {
    for (int j = 0; j < 2; ++j) keys[j] = F::load(rows[j], min(first + 8 * seat(), step.size - 8));
  }

  template <class F>
  __device__ __forceinline__ void start_keys(Keys (&keys)[2], const char* (&rows)[2],
                                             const Kept& kept) const {
    for (int j = 0; j < 2; ++j) rows[j] = from_lane(kept.row, Kept::key_lane(8 * j + quad()));
    for (int part = 0; part < 2; ++part) load_keys<F>(keys[part], rows, 32 * part);
  }

  template <class F>
  __device__ __forceinline__ void load_values(Values& values, const Kept& kept, int half) const {
    const int channel = min(channel_at(4 * half, 0), step.size - 8);
#pragma unroll
    for (int n = 0; n < 4; ++n)
      values[n] = F::load(from_lane(kept.row, Kept::value_lane(Weighing::key_at(n))), channel);
  }

  // product += K Q^T, given the keys' first 64 channels. Returns the kept key's 4-norm, if it surveys.
  template <class F>
  __device__ __forceinline__ float multiply(Keys (&keys)[2], const char* const (&rows)[2],
                                            Share<double>& product) const {
    const double2* query = queries + lane();
    typename F::Power powers[2] = {};
    int first = 0;
#pragma unroll 1
    do {
#pragma unroll
      for (Keys& part : keys) {
#pragma unroll
        for (int c = 0; c < 8; c += 2) {
          const double a[4] = {F::wide(part[0], c), F::wide(part[1], c), F::wide(part[0], c + 1),
                               F::wide(part[1], c + 1)};
#pragma unroll
          for (int r = 0; r < ROW_GROUPS; ++r, query += 32) mma(product[r], a, query->x, query->y);
        }
        if (const int channel = first + 8 * seat(); surveys() && channel < step.size)
          for (int j = 0; j < 2; ++j) powers[j] += fourth_powers<F>(step, part[j], work.head, channel);
        if (first + 64 < step.size) load_keys<F>(part, rows, first + 64);
        first += 32;
      }
    } while (first < step.size);
    if (!surveys()) return 0;
    const bool odd = seat() % 2;
    const auto sum =
        (odd ? powers[1] : powers[0]) + __shfl_xor_sync(ALL_LANES, odd ? powers[0] : powers[1], 1);
    return fourth_root(sum + __shfl_xor_sync(ALL_LANES, sum, 2));
  }

  // The second product wants the rows in other lanes than the first leaves them in.
  __device__ __forceinline__ void hand_over(const Share<double>& product) {
    __syncwarp();
#pragma unroll
    for (int n = 0; n < 2 * ROW_GROUPS; ++n) {
      const int r = n / 2, j = n % 2;
      reinterpret_cast<double2*>(shared.softmax.logits[r][8 * j + quad()])[seat()] = {product[r][2 * j],
                                                                                      product[r][2 * j + 1]};
    }
    __syncwarp();
  }

  // The factor is that of the softmax's row.
  __device__ __forceinline__ void shrink(int r, double factor) {
    const double even = from_lane(factor, 8 * seat()), odd = from_lane(factor, 8 * seat() + 4);
#pragma unroll
    for (int n = 0; n < 4 * SLABS; ++n) output[n / 4][r][n % 4] *= n % 2 ? odd : even;
#pragma unroll 4
    for (int slab = 0; BOUNDED && slab < SLABS; ++slab) {
      float4& x = shared.spread[slab][r][lane()];
      x = {x.x * float(even), x.y * float(odd), x.z * float(even), x.w * float(odd)};
    }
  }

  // output += V^T weights^T, and spread += |V|^T spreads^T
  template <class F>
  __device__ __forceinline__ void mix(const Values& values, int half, unsigned mapped,
                                      const Share<double>& weights, const Share<float>& spreads) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int n = i / 4 * 2, c = i % 4 * 2;
      const double a[4] = {F::wide(values[n], c), F::wide(values[n], c + 1), F::wide(values[n + 1], c),
                           F::wide(values[n + 1], c + 1)};
#pragma unroll
      for (int r = 0; r < ROW_GROUPS; ++r)
        mma(output[4 * half + c / 2][r], a, weights[r][n], weights[r][n + 1]);
    }
    const auto sizes = [&](int n, int c) {
      return Pair(F::magnitude(values[n], c), F::magnitude(values[n + 1], c));
    };
#pragma unroll
    for (int c = 0; BOUNDED && c < 8; c += 2) {
      const Pair a[4] = {sizes(0, c), sizes(0, c + 1), sizes(2, c), sizes(2, c + 1)};
#pragma unroll
      for (int r = 0; r < ROW_GROUPS; ++r) {
        float4& x = shared.spread[4 * half + c / 2][r][lane()];
        float sum[4] = {x.x, x.y, x.z, x.w};
        mma(sum, a, Pair(spreads[r][0], spreads[r][1]), Pair(spreads[r][2], spreads[r][3]));
        x = {sum[0], sum[1], sum[2], sum[3]};
      }
    }
#pragma unroll
    for (int n = 0; BOUNDED && ROW_GROUPS == 1 && n < 4; ++n)  // a blank row of int4 reads as -8
      if (!F::QUANTISED || mapped >> Kept::value_lane(Weighing::key_at(n)) & 1)
        squares[half].add<F>(values[n]);
  }

  // Each load is issued a stage before its cells are needed.
  __device__ __forceinline__ void take_keys() {
    const auto with_keys = [&](auto body) { with_format<TYPE>(step.key_pool.cells.type, body); };
    const auto with_values = [&](auto body) { with_format<TYPE>(step.value_pool.cells.type, body); };
    const char* rows[2];
    Keys keys[2];
    Kept kept = Kept::at(step, work, work.begin);
    with_keys([&](auto format) { start_keys<decltype(format)>(keys, rows, kept); });

    for (int first_key = work.begin; first_key < work.end; first_key += KEYS) {
      float key_norm =
          BOUNDED && !surveys() ? __ldg(work.key_norms + min(first_key + Kept::key(), work.end - 1)) : 0;
      Share<double> weights = {};
      Share<float> spreads;
      Values values[2];
      with_keys([&](auto format) { key_norm += multiply<decltype(format)>(keys, rows, weights); });
      with_values([&](auto format) {
        for (int half = 0; half < 2; ++half) load_values<decltype(format)>(values[half], kept, half);
      });
      hand_over(weights);
      softmax.to_logits(first_key, kept.mapped, float(step.spread) * key_norm + kept.doubt, weights, spreads);
      softmax.weigh(weights, spreads, kept.doubt, [&](int r, double factor) { shrink(r, factor); });
      const unsigned mapped = kept.mapped;
      with_values([&](auto format) { mix<decltype(format)>(values[0], 0, mapped, weights, spreads); });
      kept = kept.next(step, work, first_key + KEYS);
      if (ROW_GROUPS == 1) kept.prefetch<TYPE>(step);  // in a decode no other warp brings these rows near
      with_keys([&](auto format) { start_keys<decltype(format)>(keys, rows, kept); });
      with_values([&](auto format) { mix<decltype(format)>(values[1], 1, mapped, weights, spreads); });
    }
    if (surveys())
      with_values([&](auto format) {
#pragma unroll
        for (int half = 0; half < 2; ++half)
          squares[half].publish<decltype(format)>(step, work.sequence, work.head, channel_at(4 * half, 0));
      });
  }

  // Leaves the sums to finish(), or completes them if they are all that a row needs.
  __device__ __forceinline__ void write() {
    struct Ending {
      int64_t start;
      Row row;
    };
    // The output takes the place of the queries, in the layout of `spread`, and the rows that of the logits.
    double* const sums = &queries->x;
    Ending* const endings = reinterpret_cast<Ending*>(shared.softmax.logits);
    const int channels = min(CHUNK, step.value_size - work.first_channel);
    __syncwarp();
#pragma unroll
    for (int n = 0; n < 4 * ROW_GROUPS * SLABS; ++n)
      if (const int slab = n / 4 / ROW_GROUPS; slab / 4 * 64 < channels)
        sums[(n / 4 * 32 + lane()) * 4 + n % 4] = output[slab][n / 4 % ROW_GROUPS][n % 4];
#pragma unroll
    for (int r = 0; r < ROW_GROUPS; ++r) {
      const int row = Weighing::row_at(r), head = work.head_of(row);
      const int64_t index = (work.split * step.tokens + work.token_of(step, row)) * step.heads + head;
      const Summary summary = softmax.summary(r);
      if (row >= work.rows || seat()) continue;
      endings[row] = {index * step.value_size, Row(step, head, summary)};
      if (step.summaries && !work.first_channel) step.summaries[index] = summary;
    }
    __syncwarp();
    for (int c = lane(); c < channels; c += 32) {
      const int at = work.first_channel + c, slab = c / 64 * 4 + c % 8 / 2;
      const Channel channel = step.summaries ? Channel() : Channel(step, work.sequence, work.head, at);
#pragma unroll 2
      for (int row = 0; row < work.rows; ++row) {
        const int i =
            (slab * ROW_GROUPS + row / 8) * 128 + c % 64 / 8 * 16 + row % 8 / 2 * 4 + c % 2 * 2 + row % 2;
        Number x = {sums[i], (&shared.spread[0][0]->x)[i]};
        if (!step.summaries) x = endings[row].row.complete(channel, x);
        step.partial.due[endings[row].start + at] = x.due;
        if (BOUNDED) step.partial.bound[endings[row].start + at] = x.bound;
      }
    }
  }

  __device__ __forceinline__ void run(const Work& claimed) {
    for (int i = lane(); i < step.warp_bytes / 16; i += 32) reinterpret_cast<int4*>(&shared)[i] = {};
    __syncwarp();
    if (!lane()) shared.work = claimed;
    __syncwarp();
    softmax.start();
    load_queries();
    __syncwarp();
    take_keys();
    write();
  }
};

template <Type TYPE, int ROW_GROUPS, bool BOUNDED>
__global__ void __launch_bounds__(32 * MAX_WARPS, ROW_GROUPS == 1 ? 3 : 2)
    attend(const __grid_constant__ Step step) {
  extern __shared__ float4 memory[];
  const int warp = from_lane(threadIdx.x / 32, 0);  // tells the compiler that all lanes agree
  auto* shared = reinterpret_cast<Shared<ROW_GROUPS>*>(memory + warp * int(step.warp_bytes / sizeof(float4)));
  if (Work work; work.claim(step, int64_t(blockIdx.x) * step.warps + warp))
    Attention<TYPE, ROW_GROUPS, BOUNDED>{step, *shared, reinterpret_cast<double2*>(shared + 1)}.run(work);
}
