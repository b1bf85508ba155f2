// Attention. Each warp does one Work alone, KEYS keys at a time:
//
//   cache --load_keys()--> multiply() --hand_over()--> Softmax --> mix() --> write()
//                             K Q^T                    weights    V^T P^T
//   cache --load_values()------------------------------------------^
//
// layout.cuh draws which lane holds which number at each stage, and names the indices.
#pragma once
#include "append.cuh"
#include "finish.cuh"
#include "layout.cuh"
#include "softmax.cuh"
#include "survey.cuh"

constexpr int MAX_WARPS = 4;

// A warp's shared memory. The queries follow it.
template <int ROW_GROUPS>
struct Shared {
  float4 numerator_error[SLABS][ROW_GROUPS][32];  // the sum of weight error * |value|, laid out as the output
  SoftmaxMemory<ROW_GROUPS> softmax;
  Work work;
};

// TYPE is that of both pools, or ANY if it is known only at run time. SIZE is that of both keys and
// values, or 0 likewise.
template <Type TYPE, int ROW_GROUPS, bool BOUNDED, int SIZE>
struct Attention {
  static_assert(SIZE == 0 || SIZE == CHUNK, "a fixed size must fill one chunk");
  using Keys = Cells[2];    // a run of channels of each product_key()
  using Values = Cells[4];  // a run of channels of each softmax_key()

  const PackArguments& args;
  Shared<ROW_GROUPS>& shared;
  double2* const queries;  // by query_index()

  const Work& work = shared.work;
  Softmax<ROW_GROUPS, BOUNDED> softmax = {args, work, shared.softmax};
  Fragment<double, ROW_GROUPS> output[SLABS] = {};
  Squares squares[CHUNK / 64];

  // Whether this warp does the work of survey() on its way.
  __device__ __forceinline__ bool surveys() const { return BOUNDED && ROW_GROUPS == 1 && !args.key_norms; }

  __device__ __forceinline__ int key_width() const { return SIZE ? SIZE : args.key_pool.width; }

  // Both scales go into the queries, so that the keys can be used as they are stored.
  __device__ __forceinline__ void load_queries() {
    const PoolView& pool = args.key_pool;
    if (lane() < work.rows)
      prefetch(args.query.row(work.token_of(args, lane()), work.head_of(lane())), args.query.type, args.size);
#pragma unroll 1
    for (int row = 0; row < work.rows; ++row) {
      const Prepared query(args, args.query, work.token_of(args, row), work.head_of(row), args.query_norm,
                           true);
      double powers = 0;
#pragma unroll 1
      for (int channel = lane(); channel < args.size; channel += 32) {
        const double x = args.scale * query[channel].expected;
        powers += x * x * x * x;
        (&queries->x)[query_index<ROW_GROUPS>(row, channel)] =
            pool.scale ? x * pool.scale[work.kv_head * pool.width + channel] : x;
      }
      const float norm = fourth_root(sum_over<32>(powers));
      if (!lane()) shared.softmax.query_norm[row] = norm;
    }
  }

  // Lanes past the head's end read its last cells again. Their queries are 0, and their outputs unused.
  template <class F>
  __device__ __forceinline__ void load_keys(Keys& keys, const char* const (&rows)[2], int first) const {
    const int channel = SIZE ? key_channel(first) : min(key_channel(first), key_width() - 8);
    for (int j = 0; j < 2; ++j) keys[j] = F::load(rows[j], channel);
  }

  // Finds this lane's two keys, and loads their first 64 channels.
  template <class F>
  __device__ __forceinline__ void start_keys(Keys (&keys)[2], const char* (&rows)[2],
                                             const KeyCursor& cursor) const {
    for (int j = 0; j < 2; ++j) rows[j] = from_lane(cursor.row, lane_at(quad(), j));
    for (int part = 0; part < 2; ++part) load_keys<F>(keys[part], rows, 32 * part);
  }

  template <class F>
  __device__ __forceinline__ void load_values(Values& values, const KeyCursor& cursor, int half) const {
    const int channel =
        SIZE ? value_channel(half) : min(work.first_channel + value_channel(half), args.value_pool.width - 8);
#pragma unroll
    for (int i = 0; i < 4; ++i)
      values[i] = F::load(from_lane(cursor.row, KeyCursor::value_lane(i)), channel);
  }

  // product += K Q^T or Q K^T, after start_keys(). A warp that surveys gets the cursor's key's 4-norm.
  template <class F>
  __device__ __forceinline__ float multiply(Keys (&keys)[2], const char* const (&rows)[2],
                                            Fragment<double, ROW_GROUPS>& product) const {
    const double2* query = queries + lane();  // walks through the operands in their order
    typename F::Power powers[2] = {};
    int first = 0;
#pragma unroll(SIZE ? SIZE / 64 : 1)
    do {
#pragma unroll
      for (Keys& part : keys) {
#pragma unroll
        for (int c = 0; c < 8; c += 2, query += 32 * ROW_GROUPS) {
          const double k[4] = {F::wide(part[0], c), F::wide(part[1], c), F::wide(part[0], c + 1),
                               F::wide(part[1], c + 1)};
          if constexpr (ROW_GROUPS == 1) {
            mma(product[0], k, query->x, query->y);
          } else {
            const double q[4] = {query->x, query->y, query[32].x, query[32].y};
            for (int j = 0; j < 2; ++j) mma(product[j], q, k[j], k[j + 2]);
          }
        }
        if (const int channel = key_channel(first); surveys() && channel < key_width())
          for (int j = 0; j < 2; ++j) powers[j] += fourth_powers<F>(args, part[j], work.kv_head, channel);
        if (first + 64 < key_width()) load_keys<F>(part, rows, first + 64);
        first += 32;
      }
    } while (first < key_width());
    if (!surveys()) return 0;
    // Sums over the quad. Even lanes end with the first key's sum and odd lanes with the second's.
    const bool odd = quad_lane() % 2;
    const auto sum =
        (odd ? powers[1] : powers[0]) + __shfl_xor_sync(ALL_LANES, odd ? powers[0] : powers[1], 1);
    return fourth_root(sum + __shfl_xor_sync(ALL_LANES, sum, 2));
  }

  // Brings the products into the order of the softmax.
  __device__ __forceinline__ void hand_over(Fragment<double, ROW_GROUPS>& product) {
    if constexpr (ROW_GROUPS == 1) {
      __syncwarp();
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        double2* const row_pairs = reinterpret_cast<double2*>(shared.softmax.logits[0][product_key(j)]);
        row_pairs[quad_lane()] = {product[0][2 * j], product[0][2 * j + 1]};
      }
      __syncwarp();
#pragma unroll
      for (int i = 0; i < 4; ++i) product[0][i] = softmax.logit_at(0, i);
    } else {  // product[j] has two keys of each row group
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const double of_second_group = product[0][2 + i];
        product[0][2 + i] = product[1][i];
        product[1][i] = of_second_group;
      }
    }
  }

  // After the softmax has raised its maximum. Each lane brings the factor of its softmax_row(r).
  __device__ __forceinline__ void rescale(int r, double factor) {
    const double even = from_lane(factor, lane_at(output_row(0), 0));
    const double odd = from_lane(factor, lane_at(output_row(1), 0));
#pragma unroll
    for (int n = 0; n < 4 * SLABS; ++n) output[n / 4][r][n % 4] *= n % 2 ? odd : even;
#pragma unroll 4
    for (int slab = 0; BOUNDED && slab < SLABS; ++slab) {
      float4& x = shared.numerator_error[slab][r][lane()];
      x = {x.x * float(even), x.y * float(odd), x.z * float(even), x.w * float(odd)};
    }
  }

  // output += V^T weights^T, and numerator_error += |V|^T weight_errors^T, in one half of the chunk.
  template <class F>
  __device__ __forceinline__ void mix(const Values& values, int half, unsigned mapped,
                                      const Fragment<double, ROW_GROUPS>& weights,
                                      const Fragment<float, ROW_GROUPS>& weight_errors) {
    // A float64 mma() takes 8 keys, so each slab needs two.
#pragma unroll
    for (int call = 0; call < 8; ++call) {
      const int i = call / 4 * 2, pair = call % 4, c = 2 * pair;
      const double a[4] = {F::wide(values[i], c), F::wide(values[i], c + 1), F::wide(values[i + 1], c),
                           F::wide(values[i + 1], c + 1)};
#pragma unroll
      for (int r = 0; r < ROW_GROUPS; ++r)
        mma(output[slab_at(half, pair)][r], a, weights[r][i], weights[r][i + 1]);
    }
    const auto magnitudes = [&](int i, int c) {
      return Pair(F::magnitude(values[i], c), F::magnitude(values[i + 1], c));
    };
#pragma unroll
    for (int pair = 0; BOUNDED && pair < 4; ++pair) {
      const int c = 2 * pair;
      const Pair a[4] = {magnitudes(0, c), magnitudes(0, c + 1), magnitudes(2, c), magnitudes(2, c + 1)};
#pragma unroll
      for (int r = 0; r < ROW_GROUPS; ++r) {
        const auto& errors = weight_errors[r];
        float4& x = shared.numerator_error[slab_at(half, pair)][r][lane()];
        float sum[4] = {x.x, x.y, x.z, x.w};
        mma(sum, a, Pair(errors[0], errors[1]), Pair(errors[2], errors[3]));
        x = {sum[0], sum[1], sum[2], sum[3]};
      }
    }
#pragma unroll
    for (int i = 0; BOUNDED && ROW_GROUPS == 1 && i < 4; ++i)  // a blank row of int4 reads as -8
      if (!F::QUANTISED || mapped >> KeyCursor::value_lane(i) & 1)
        squares[half].add<F>(values[i]);
  }

  // Each load is issued a stage before its cells are needed.
  __device__ __forceinline__ void take_keys() {
    const auto with_keys = [&](auto body) { with_format<TYPE>(args.key_pool.cells.type, body); };
    const auto with_values = [&](auto body) { with_format<TYPE>(args.value_pool.cells.type, body); };
    const char* rows[2];
    Keys keys[2];
    KeyCursor cursor = KeyCursor::at(args, work, work.begin);
    with_keys([&](auto format) { start_keys<decltype(format)>(keys, rows, cursor); });

    for (int first_key = work.begin; first_key < work.end; first_key += KEYS) {
      // To save registers, these two change their meaning in place.
      Fragment<double, ROW_GROUPS> weights = {};  // products, then logits, then weights
      Fragment<float, ROW_GROUPS> errors;         // of the logits, then of the weights
      Values values[2];
      float key_norm = 0;
      with_keys([&](auto format) { key_norm += multiply<decltype(format)>(keys, rows, weights); });
      // Loaded before the product, this would be spilled, and the warp would wait for it in order to spill
      // it.
      if (BOUNDED && !surveys())
        key_norm = __ldg(work.key_norms + min(first_key + KeyCursor::key(), work.end - 1));
      with_values([&](auto format) {
        for (int half = 0; half < 2; ++half) load_values<decltype(format)>(values[half], cursor, half);
      });
      hand_over(weights);
      const float key_error = float(args.qk_rounding) * key_norm + cursor.uncertainty;
      softmax.to_logits(first_key, cursor.mapped, key_error, weights, errors);
      softmax.weigh(weights, errors, cursor.uncertainty, [&](int r, double factor) { rescale(r, factor); });
      const unsigned mapped = cursor.mapped;
      with_values([&](auto format) { mix<decltype(format)>(values[0], 0, mapped, weights, errors); });
      cursor = cursor.next(args, work, first_key + KEYS);
      if (ROW_GROUPS == 1) cursor.prefetch<TYPE>(args);  // in a decode no other warp brings these rows near
      with_keys([&](auto format) { start_keys<decltype(format)>(keys, rows, cursor); });
      with_values([&](auto format) { mix<decltype(format)>(values[1], 1, mapped, weights, errors); });
    }
    if (surveys())
      with_values([&](auto format) {
#pragma unroll
        for (int half = 0; half < 2; ++half)
          squares[half].publish<decltype(format)>(args, work.sequence, work.kv_head,
                                                  work.first_channel + value_channel(half));
      });
  }

  // Leaves the sums to finish(), or completes them if they are all that a row needs.
  __device__ __forceinline__ void write() {
    struct Destination {
      int64_t start;  // in `partial`
      Row row;
    };
    // The output goes through shared memory, so that neighbouring lanes can write neighbouring channels.
    // It takes the place of the queries, and the destinations take that of the logits.
    double* const sums = &queries->x;
    const float* const errors = &shared.numerator_error[0][0]->x;
    Destination* const destinations = reinterpret_cast<Destination*>(shared.softmax.logits);
    const int channels = min(CHUNK, args.value_size - work.first_channel);
    __syncwarp();
#pragma unroll
    for (int n = 0; n < 4 * ROW_GROUPS * SLABS; ++n) {
      const int slab = n / 4 / ROW_GROUPS, r = n / 4 % ROW_GROUPS, i = n % 4;
      if (64 * half_of(slab) < channels)
        sums[operand_index<ROW_GROUPS>(slab, r, lane()) * 4 + i] = output[slab][r][i];
    }
#pragma unroll
    for (int r = 0; r < ROW_GROUPS; ++r) {
      const int row = softmax_row(r), head = work.head_of(row);
      const int64_t index = (work.split * args.tokens + work.token_of(args, row)) * args.heads + head;
      const Summary summary = softmax.summary(r);
      if (row >= work.rows || quad_lane()) continue;
      destinations[row] = {index * args.value_size, Row(args, head, summary)};
      if (args.summaries && !work.first_channel) args.summaries[index] = summary;
    }
    __syncwarp();
    for (int c = lane(); c < channels; c += 32) {
      const int at = work.first_channel + c;
      const Channel channel = args.summaries ? Channel() : Channel(args, work.sequence, work.kv_head, at);
#pragma unroll 2
      for (int row = 0; row < work.rows; ++row) {
        const int i = output_index<ROW_GROUPS>(row, c);
        Bounded x = {sums[i], errors[i]};
        if (!args.summaries) x = destinations[row].row.complete(channel, x);
        args.partial.expected[destinations[row].start + at] = x.expected;
        if (BOUNDED) args.partial.bound[destinations[row].start + at] = x.bound;
      }
    }
  }

  __device__ __forceinline__ void run(const Work& claimed) {
    for (int i = lane(); i < args.warp_bytes / 16; i += 32) reinterpret_cast<int4*>(&shared)[i] = {};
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

template <Type TYPE, int ROW_GROUPS, bool BOUNDED, int SIZE = 0>
__global__ void __launch_bounds__(32 * MAX_WARPS, ROW_GROUPS == 1 ? 3 : 2)
    attend(const __grid_constant__ PackArguments args) {
  extern __shared__ float4 memory[];
  const int warp = from_lane(threadIdx.x / 32, 0);  // tells the compiler that all lanes agree
  auto* shared = reinterpret_cast<Shared<ROW_GROUPS>*>(memory + warp * int(args.warp_bytes / sizeof(float4)));
  auto* queries = reinterpret_cast<double2*>(shared + 1);
  if (Work work; work.claim(args, int64_t(blockIdx.x) * args.warps + warp))
    Attention<TYPE, ROW_GROUPS, BOUNDED, SIZE>{args, *shared, queries}.run(work);
}
