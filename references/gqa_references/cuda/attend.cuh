// Attention. Each warp does one Work alone, KEYS keys at a time:
//
//   cache --load_keys()--> multiply() --hand_over()--> Softmax --> mix() --> write()
//                             K Q^T                    weights    V^T P^T
//   cache --load_values()------------------------------------------^
//
// layout.cuh draws which lane holds which number at each stage, and names the indices.
#pragma once
#include <cuda_pipeline.h>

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
template <Type TYPE, int ROW_GROUPS, int SIZE>
struct Attention {
  static_assert(SIZE == 0 || SIZE == CHUNK, "a fixed size must fill one chunk");
  using Keys = Cells[2];    // a run of channels of each product_key()
  using Values = Cells[4];  // a run of channels of each softmax_key()

  const PackArguments& args;
  Shared<ROW_GROUPS>& shared;
  double2* const queries;  // by query_index()

  const Work& work = shared.work;
  Softmax<ROW_GROUPS> softmax = {args, work, shared.softmax};
  Fragment<double, ROW_GROUPS> output[SLABS] = {};

  __device__ __forceinline__ int key_width() const { return SIZE ? SIZE : args.key_pool.width; }

  // Both scales go into the queries, so that the keys can be used as they are stored.
  __device__ __forceinline__ void load_queries() {
    // A lane holds the factors of some channels, for all rows. More of them would make a decode spill.
    constexpr int HELD = 2 * ROW_GROUPS;
    const PoolView& pool = args.key_pool;
    const bool has_row = lane() < work.rows;  // each of these lanes keeps track of one
    const int64_t token = work.token_of(args, lane());
    const int head = work.head_of(lane());
    const bool plain = args.query.type == TYPE && !args.query_norm.weight && !args.rotary_pairs;
    if (has_row) prefetch(args.query.row(token, head), args.query.type, args.size);
    double row_powers = 0, row_mark = 0;
#pragma unroll 1
    for (int first = 0; first < args.size; first += 32 * HELD) {
      int channels[HELD];  // past the head's end, the last one again
      double markers[HELD], balances[HELD], scales[HELD];
#pragma unroll
      for (int i = 0; i < HELD; ++i) {
        const int channel = channels[i] = min(first + 32 * i + lane(), args.size - 1);
        const bool inside = first + 32 * i + lane() < args.size;
        markers[i] = inside ? marker(channel) : 0;
        balances[i] = inside ? balance(args, work.sequence, work.kv_head, channel) : 0;
        scales[i] = pool.scale ? pool.scale[work.kv_head * pool.width + channel] : 1;
      }
#pragma unroll 1
      for (int row = 0; row < work.rows; ++row) {
        const Prepared query(args, args.query, from_lane(token, row), from_lane(head, row), args.query_norm,
                             true);
        double own[HELD], powers = 0, mark = 0;
        if (TYPE != ANY && plain) {  // with no branch between them, the loads overlap
#pragma unroll
          for (int i = 0; i < HELD; ++i) own[i] = number(TYPE, query.row, channels[i]);
        } else {
#pragma unroll
          for (int i = 0; i < HELD; ++i) own[i] = query[channels[i]].expected;
        }
#pragma unroll
        for (int i = 0; i < HELD; ++i) {
          const double x = args.scale * own[i];
          mark += own[i] * markers[i], powers += (x * x) * (x * x) * balances[i];
          if (first + 32 * i + lane() < args.size)
            (&queries->x)[query_index<ROW_GROUPS>(row, channels[i])] = x * scales[i];
        }
        powers = sum_over<32>(powers), mark = sum_over<32>(mark);
        if (lane() == row) row_powers += powers, row_mark += mark;
      }
    }
    if (!has_row) return;
    shared.softmax.query_norm[lane()] = fourth_root(row_powers);
    if (!work.split && !work.first_channel)
      args.query_tallies[token * args.heads + head] = count_mark(args, row_mark, -1);
  }

  // Lanes past the head's end read its last cells again. Their queries are 0, and their outputs unused.
  template <class F>
  __device__ __forceinline__ void load_keys(Keys& keys, const char* const (&rows)[2], int first) const {
    const int channel = SIZE ? key_channel(0) : min(key_channel(first), key_width() - 8);
    for (int j = 0; j < 2; ++j) keys[j] = F::load(rows[j], channel, SIZE ? first : 0);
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
        SIZE ? value_channel(0) : min(work.first_channel + value_channel(half), args.value_pool.width - 8);
#pragma unroll
    for (int i = 0; i < 4; ++i)
      values[i] = F::load(from_lane(cursor.row, KeyCursor::value_lane(i)), channel, SIZE ? 64 * half : 0);
  }

  // product += K Q^T or Q K^T, after start_keys().
  template <class F>
  __device__ __forceinline__ void multiply(Keys (&keys)[2], const char* const (&rows)[2],
                                            Fragment<double, ROW_GROUPS>& product) const {
    const double2* query = queries + lane();  // walks through the operands in their order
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
        if (first + 64 < key_width()) load_keys<F>(part, rows, first + 64);
        first += 32;
      }
    } while (first < key_width());
  }

  // Brings the products into the order of the softmax.
  __device__ __forceinline__ void hand_over(Fragment<double, ROW_GROUPS>& product) {
    if constexpr (ROW_GROUPS == 1) {
      __syncwarp();
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        double2* const row_pairs = reinterpret_cast<double2*>(shared.softmax.logits[product_key(j)]);
        row_pairs[quad_lane()] = {product[0][2 * j], product[0][2 * j + 1]};
      }
      __syncwarp();
#pragma unroll
      for (int i = 0; i < 4; ++i) product[0][i] = softmax.logit_at(i);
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
    for (int slab = 0; slab < SLABS; ++slab) {
      float4& x = shared.numerator_error[slab][r][lane()];
      x = {x.x * float(even), x.y * float(odd), x.z * float(even), x.w * float(odd)};
    }
  }

  // output += V^T weights^T, and numerator_error += |V|^T weight_errors^T, in one half of the chunk.
  template <class F>
  __device__ __forceinline__ void mix(const Values& values, int half,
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
    for (int pair = 0; pair < 4; ++pair) {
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
      __syncwarp();
      if (lane() < KEYS)  // there is no register to keep these in while the product runs
        __pipeline_memcpy_async(shared.softmax.keys + lane(),
                                work.key_terms + min(first_key + lane(), work.end - 1), sizeof(KeyTerms));
      __pipeline_commit();
      with_keys([&](auto format) { multiply<decltype(format)>(keys, rows, weights); });
      with_values([&](auto format) {
        for (int half = 0; half < 2; ++half) load_values<decltype(format)>(values[half], cursor, half);
      });
      hand_over(weights);
      __pipeline_wait_prior(0);
      __syncwarp();
      softmax.to_logits(first_key, cursor.mapped, weights, errors);
      softmax.weigh(first_key, weights, errors, cursor.uncertainty,
                    [&](int r, double factor) { rescale(r, factor); });
      with_values([&](auto format) { mix<decltype(format)>(values[0], 0, weights, errors); });
      cursor = cursor.next(args, work, first_key + KEYS);
      if (ROW_GROUPS == 1) cursor.prefetch<TYPE>(args);  // in a decode no other warp brings these rows near
      with_keys([&](auto format) { start_keys<decltype(format)>(keys, rows, cursor); });
      with_values([&](auto format) { mix<decltype(format)>(values[1], 1, weights, errors); });
    }
  }

  // Leaves the sums to finish(), or completes them if there is only one split.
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
      if (!work.first_channel) args.summaries[index] = summary;
    }
    __syncwarp();
    for (int c = lane(); c < channels; c += 32) {
      const int at = work.first_channel + c;
      const Channel channel(args, work.sequence, work.kv_head, at);
#pragma unroll 2
      for (int row = 0; row < work.rows; ++row) {
        const int i = output_index<ROW_GROUPS>(row, c);
        Bounded x = {sums[i], errors[i]};
        if (args.splits == 1) x = destinations[row].row.complete(args, channel, x);
        args.partial.expected[destinations[row].start + at] = x.expected;
        args.partial.bound[destinations[row].start + at] = x.bound;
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

template <Type TYPE, int ROW_GROUPS, int SIZE = 0>
__global__ void __launch_bounds__(32 * MAX_WARPS, ROW_GROUPS == 1 ? 3 : 2)
    attend(const __grid_constant__ PackArguments args) {
  extern __shared__ float4 memory[];
  const int warp = from_lane(threadIdx.x / 32, 0);  // tells the compiler that all lanes agree
  auto* shared = reinterpret_cast<Shared<ROW_GROUPS>*>(memory + warp * int(args.warp_bytes / sizeof(float4)));
  auto* queries = reinterpret_cast<double2*>(shared + 1);
  if (Work work; work.claim(args, int64_t(blockIdx.x) * args.warps + warp))
    Attention<TYPE, ROW_GROUPS, SIZE>{args, *shared, queries}.run(work);
}
