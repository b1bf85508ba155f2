// Attention with an online softmax. Each warp does one Work alone, KEYS keys at a time.
// A sum does not care for the order of its terms, so channels and keys are dealt to the lanes in the order
// that lets each read eight neighbouring cells straight from the cache into a matrix operand.
#pragma once
#include <cfloat>

#include "append.cuh"
#include "functions.cuh"
#include "work.cuh"

constexpr int MAX_WARPS = 4, MAX_SIZE = 1024;

// Read in place of every key that is unmapped or out of range, whose own row may hold anything.
__device__ const double2 BLANK_ROW[MAX_SIZE / 2] = {};

// A warp's shared memory. The queries follow it.
struct Shared {
  float4 spread[CHUNK / 8][32];  // the sum of weight * error * |value|, laid out like the output
  float squares[CHUNK / 8][32];  // of the values, likewise
  double powers[POWERS];
  // For each lane's two rows. The registers are too few to hold these as well.
  float query_norm[2][32], moved[2][32], doubt[2][32];
  int visible[2][32];
  Work work;
};

// Each lane keeps track of one row of the cache. Of the KEYS in hand, lane 4q + j has the key 8j + q,
// and lane 4q + j + GROUPS has its value.
struct Kept {
  const char* row;
  float doubt;
  unsigned mapped;  // a bit for each lane whose row exists
};

// TYPE is that of both pools, or ANY if it is known only at run time.
template <Type TYPE, bool BOUNDED>
struct Attention {
  const Step& step;
  Shared& shared;
  double2* const queries;  // in the order in which multiply() reads them

  const Work& work = shared.work;
  int seen_by_all = 0;  // keys that needed no mask

  // Of this lane's two rows, row_at(0) and row_at(1). The sums hold its own keys' share.
  double top[2] = {-DBL_MAX, -DBL_MAX}, total[2] = {};
  double output[CHUNK / 8][4] = {};

  // 64 channels of the keys or values in hand: [group][32 channels], or [group][even or odd key].
  using Slice = Cells[GROUPS][2];

  __device__ __forceinline__ static int row_at(int r) { return 2 * quad() + r; }
  __device__ __forceinline__ int64_t token_of(int row) const { return work.token_of(step, row); }

  __device__ __forceinline__ void prefetch(const char* row, Type type) const {
#pragma unroll
    for (int at = 0; at < 512; at += 128)
      if (at < step.size / 8 * bits_of(type)) asm volatile("prefetch.global.L2 [%0];" ::"l"(row + at));
  }

  // Both scales go into the queries, so that the keys can be used as they are stored.
  __device__ __forceinline__ void load_queries() {
    const int size = step.size, tile_rows = step.tile_rows;
    if (lane() < work.rows) prefetch(step.query.row(token_of(lane()), work.head_of(lane())), step.query.type);
#pragma unroll 1
    for (int row = 0; row < work.rows; ++row) {
      const Prepared query(step, step.query, token_of(row), work.head_of(row), step.query_norm, true);
      double fourth_powers = 0;
#pragma unroll 1
      for (int channel = lane(); channel < size; channel += 32) {
        const double x = step.scale * query[channel].due;
        fourth_powers += x * x * x * x;
        double2& pair =
            queries[(channel / 32 * 8 + channel % 8) * 2 * tile_rows + row / 2 * 4 + channel / 8 % 4];
        (row % 2 ? pair.y : pair.x) =
            step.key_pool.scale ? x * step.key_pool.scale[work.head * size + channel] : x;
      }
      const float norm = fourth_root(sum_over<32>(fourth_powers));
      for (int r = 0; r < 2; ++r)
        if (row == row_at(r)) shared.query_norm[r][lane()] = norm;
    }
  }

  __device__ __forceinline__ static int kept_key() { return seat() % GROUPS * 8 + quad(); }
  __device__ __forceinline__ unsigned column_of(unsigned key) const {
    return __umul64hi(2 * key, step.block_rows_inverse);
  }
  __device__ __forceinline__ int block_of(int key) const {
    return key < work.end ? int(step.block_table[work.sequence * step.columns + column_of(key)]) : -1;
  }

  // Finds this lane's row, and starts to bring it near.
  __device__ __forceinline__ Kept locate(unsigned key, int block) const {
    const bool is_key = seat() < GROUPS;
    const unsigned row = key - column_of(key) * unsigned(step.block_rows);
    const char* address = is_key ? step.key_pool.cells.row(unsigned(block), row, unsigned(work.head))
                                 : step.value_pool.cells.row(unsigned(block), row, unsigned(work.head));
    Kept kept = {block < 0 ? reinterpret_cast<const char*>(BLANK_ROW) : address, 0,
                 __ballot_sync(ALL_LANES, block >= 0)};
    prefetch(kept.row, TYPE != ANY ? TYPE : is_key ? step.key_pool.cells.type : step.value_pool.cells.type);
    if (BOUNDED && step.writers && block >= 0)
      if (const int writer = step.writers[block * step.block_rows + row])
        kept.doubt = (&step.doubts[(writer - 1) * step.kv_heads + work.head].x)[!is_key];
    return kept;
  }

  // Lanes past the head's end read its last cells again. Their queries are 0, and their outputs unused.
  template <class F>
  __device__ __forceinline__ void load_keys(Slice& keys, const char* kept_row, int first) const {
#pragma unroll
    for (int j = 0; j < GROUPS; ++j) {
      const char* row = from_lane(kept_row, 4 * quad() + j);
#pragma unroll
      for (int part = 0; part < 2; ++part)
        keys[j][part] = F::load(row, min(first + 32 * part + 8 * seat(), step.size - 8));
    }
  }

  template <class F>
  __device__ __forceinline__ void load_values(Slice& values, const char* kept_row, int half) const {
    const int channel = min(work.first_channel + 64 * half + 8 * quad(), step.size - 8);
#pragma unroll
    for (int n = 0; n < 2 * GROUPS; ++n)
      values[n / 2][n % 2] = F::load(from_lane(kept_row, keeper(n / 2, n % 2) + GROUPS), channel);
  }

  // product += Q K^T, given the keys' first slice. Returns the 4-norm of the kept key.
  template <class F>
  __device__ __forceinline__ float multiply(Slice& keys, const char* kept_row,
                                            double (&product)[GROUPS][4]) const {
    const int size = step.size, stride = 2 * step.tile_rows;
    const double2* query = queries + (lane() & (stride - 1));  // a tile of 8 rows reads them twice
    typename F::Power powers[GROUPS] = {};
    int first = 0;
#pragma unroll 1
    do {
      Slice next = {};
      if (first + 64 < size) load_keys<F>(next, kept_row, first + 64);
#pragma unroll
      for (int part = 0; part < 2; ++part) {
        const int channel = first + 32 * part + 8 * seat();
        typename F::Power more[GROUPS] = {};
#pragma unroll
        for (int c = 0; c < 8; c += 2, query += 2 * stride) {
          const double2 even = query[0], odd = query[stride];
          const double a[4] = {even.x, even.y, odd.x, odd.y};
#pragma unroll
          for (int j = 0; j < GROUPS; ++j) {
            mma(product[j], a, F::wide(keys[j][part], c), F::wide(keys[j][part], c + 1));
#pragma unroll
            for (int i = c; BOUNDED && i < c + 2; ++i) {
              typename F::Power x = F::at(keys[j][part], i);
              if (F::QUANTISED)
                x *= __ldg(step.key_pool.scale + work.head * size + min(channel, size - 8) + i);
              more[j] += (x * x) * (x * x);
            }
          }
        }
#pragma unroll
        for (int j = 0; j < GROUPS; ++j) {
          if (channel < size) powers[j] += more[j];
          keys[j][part] = next[j][part];
        }
      }
    } while ((first += 64) < size);
    if (!BOUNDED) return 0;
    const bool odd = seat() % 2;
    auto sum = powers[0], other = powers[1];
    if (odd) sum = powers[1], other = powers[0];
    sum += __shfl_xor_sync(ALL_LANES, other, 1);
    return fourth_root(sum + __shfl_xor_sync(ALL_LANES, sum, 2));
  }

  // Element i of group j of a product belongs to the row row_at(i / 2), and to this key,
  __device__ __forceinline__ static int key_at(int j, int i) { return 8 * j + 2 * seat() + i % 2; }
  // which this lane keeps.
  __device__ __forceinline__ static int keeper(int j, int i) { return 8 * seat() + 4 * (i % 2) + j; }

  // From products to logits, -inf where masked. Adds their rounding to the errors.
  __device__ __forceinline__ void to_logits(int first_key, unsigned mapped, double (&logits)[GROUPS][4],
                                            float (&errors)[GROUPS][4]) {
    const bool plain = !step.softcap && !step.bias.data && !step.scores;
    const int nearest = step.causal ? 0 : INT_MIN, window = step.window ? step.window : INT_MAX;
    if (plain && mapped == ALL_LANES && work.earliest - (first_key + KEYS - 1) >= nearest &&
        work.latest - first_key < window) {
#pragma unroll
      for (int n = 0; BOUNDED && n < 4 * GROUPS; ++n)
        errors[n / 4][n % 4] += float(step.relative) * rough_size(logits[n / 4][n % 4]);
      seen_by_all += KEYS;
      return;
    }
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const int64_t token = token_of(row_at(r));
      const int query_head = work.head_of(row_at(r)), position = work.position_of(step, row_at(r));
#pragma unroll
      for (int n = 0; n < 2 * GROUPS; ++n) {
        const int j = n / 2, i = 2 * r + n % 2, key = first_key + key_at(j, i), behind = position - key;
        const double product = logits[j][i];
        logits[j][i] = -INFINITY;
        if (!(mapped >> keeper(j, i) & 1) || behind < nearest || behind >= window || row_at(r) >= work.rows)
          continue;
        double logit = step.softcap ? step.softcap * tanh(product / step.softcap) : product;
        if (step.bias.data) logit += number(step.bias.type, step.bias.row(token, query_head), key);
        logits[j][i] = logit;
        if (!BOUNDED) continue;
        const double rounding = logit > -INFINITY ? step.relative * fmax(fabs(product), fabs(logit)) : 0;
        if (step.scores && !work.first_channel) {
          const int64_t cell = (token * step.heads + query_head) * step.longest + key;
          step.score.due[cell] = logit;
          step.score.bound[cell] = errors[j][i] + (step.scores == 1 ? 2 : 1) * rounding + 2 * step.tiny;
        }
        errors[j][i] += float(rounding);
        ++shared.visible[r][lane()];
      }
    }
  }

  // Brings `top` up to the highest logit, and keeps the sums relative to it.
  __device__ __forceinline__ void raise_top(const double (&logits)[GROUPS][4]) {
    float shrink[2];
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      double highest = top[r];
#pragma unroll
      for (int j = 0; j < GROUPS; ++j) highest = fmax(highest, fmax(logits[j][2 * r], logits[j][2 * r + 1]));
      highest = max_over<4>(highest);
      const double factor = quick_exp(top[r] - highest, top[r] - highest, shared.powers);
      top[r] = highest;
      total[r] *= factor;
      shrink[r] = factor;
      shared.moved[r][lane()] *= shrink[r];
      shared.doubt[r][lane()] *= shrink[r];
#pragma unroll
      for (int c = 0; c < CHUNK / 8; ++c) output[c][2 * r] *= factor, output[c][2 * r + 1] *= factor;
    }
#pragma unroll 4
    for (int c = 0; BOUNDED && c < CHUNK / 8; ++c) {
      float4& x = shared.spread[c][lane()];
      x = {x.x * shrink[0], x.y * shrink[0], x.z * shrink[1], x.w * shrink[1]};
    }
  }

  // The weights, and weight * (logit error + one rounding), each as the A of a product: a lane's even key
  // counts as column seat(), and its odd key as column seat() + 4.
  __device__ __forceinline__ void weigh(const double (&logits)[GROUPS][4], const float (&errors)[GROUPS][4],
                                        float kept_doubt, double (&weights)[GROUPS][4],
                                        float (&spreads)[GROUPS][4]) {
    double gaps[GROUPS][4];
    float rough[GROUPS][4], shifts[2] = {};
    const auto subtract_top = [&] {
      float highest = 0;
#pragma unroll
      for (int n = 0; n < 4 * GROUPS; ++n) {
        const int j = n / 4, i = n % 4;
        highest = fmaxf(highest, rough[j][i] = gaps[j][i] = logits[j][i] - top[i / 2]);
      }
      return highest;
    };
    // A logit may stand a little above `top`, which makes raising it rare.
    if (__any_sync(ALL_LANES, subtract_top() > 4)) {
      raise_top(logits);
      subtract_top();
    }
#pragma unroll
    for (int n = 0; n < 4 * GROUPS; ++n) {
      const int j = n / 4, i = n % 4, r = i / 2, a = i % 2 * 2 + r;
      total[r] += weights[j][a] = quick_exp(gaps[j][i], rough[j][i], shared.powers);
      if (BOUNDED) {
        const float weight = rough[j][i] = rough_size(weights[j][a]);
        const float shift = weight > 0 ? weight * errors[j][i] : 0;
        shifts[r] += shift;
        spreads[j][a] = shift + float(step.relative) * weight;
      }
    }
    for (int r = 0; BOUNDED && r < 2; ++r) shared.moved[r][lane()] += shifts[r];
    if (BOUNDED && step.writers) {
#pragma unroll
      for (int n = 0; n < 4 * GROUPS; ++n)
        shared.doubt[n % 4 / 2][lane()] +=
            rough[n / 4][n % 4] * from_lane(kept_doubt, keeper(n / 4, n % 4) + GROUPS);
    }
  }

  // output += weights V
  template <class F>
  __device__ __forceinline__ void add_output(const Slice (&values)[2], const double (&weights)[GROUPS][4]) {
#pragma unroll
    for (int n = 0; n < 16 * GROUPS; ++n) {
      const int half = n / (8 * GROUPS), j = n / 8 % GROUPS, c = n % 8;
      mma(output[8 * half + c], weights[j], F::wide(values[half][j][0], c), F::wide(values[half][j][1], c));
    }
  }

  // spread += spreads |V|, and if COUNTS, squares += V^2 for the keepers in `uncounted`.
  template <class F, bool COUNTS>
  __device__ __forceinline__ void add_spread(const Slice (&values)[2], const float (&spreads)[GROUPS][4],
                                             unsigned uncounted) {
#pragma unroll
    for (int c = 0; c < CHUNK / 8; ++c) {
      float4& x = shared.spread[c][lane()];
      float sum[4] = {x.x, x.y, x.z, x.w}, squares = COUNTS ? shared.squares[c][lane()] : 0;
#pragma unroll
      for (int j = 0; j < GROUPS; ++j) {
        float sizes[2];
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          sizes[i] = F::magnitude(values[c / 8][j][i], c % 8);
          if (COUNTS && uncounted >> keeper(j, i) & 1)
            squares += (sizes[i] * F::SHRINK) * (sizes[i] * F::SHRINK);
        }
        mma(sum, spreads[j], sizes[0], sizes[1]);
      }
      x = {sum[0], sum[1], sum[2], sum[3]};
      if (COUNTS) shared.squares[c][lane()] = squares;
    }
  }

  // Each load is issued a stage before its cells are needed.
  __device__ __forceinline__ void take_keys() {
    const auto with_keys = [&](auto body) { with_format<TYPE>(step.key_pool.cells.type, body); };
    const auto with_values = [&](auto body) { with_format<TYPE>(step.value_pool.cells.type, body); };
    Slice keys, values[2];
    Kept kept = locate(work.begin + kept_key(), block_of(work.begin + kept_key()));
    with_keys([&](auto format) { load_keys<decltype(format)>(keys, kept.row, 0); });

    for (int first_key = work.begin; first_key < work.end; first_key += KEYS) {
      const int next_key = first_key + KEYS + kept_key(), next_block = block_of(next_key);
      double logits[GROUPS][4] = {}, weights[GROUPS][4];
      float key_norm, errors[GROUPS][4], spreads[GROUPS][4];
      with_keys([&](auto format) { key_norm = multiply<decltype(format)>(keys, kept.row, logits); });
      with_values([&](auto format) { load_values<decltype(format)>(values[0], kept.row, 0); });
      const Kept next = locate(next_key, next_block);

      const float key_error = float(step.spread) * key_norm + kept.doubt;
#pragma unroll
      for (int n = 0; BOUNDED && n < 2 * GROUPS; ++n) {
        const float error = from_lane(key_error, keeper(n / 2, n % 2));
        for (int r = 0; r < 2; ++r) errors[n / 2][2 * r + n % 2] = shared.query_norm[r][lane()] * error;
      }
      to_logits(first_key, kept.mapped, logits, errors);
      weigh(logits, errors, kept.doubt, weights, spreads);

      with_values([&](auto format) {
        load_values<decltype(format)>(values[1], kept.row, 1);
        add_output<decltype(format)>(values, weights);
      });
      with_keys([&](auto format) { load_keys<decltype(format)>(keys, next.row, 0); });
      if (BOUNDED)
        with_values([&](auto format) {
          if (TYPE != ANY && first_key + KEYS <= work.counted)
            return add_spread<decltype(format), false>(values, spreads, 0);
          const unsigned uncounted =
              kept.mapped & __ballot_sync(ALL_LANES, first_key + kept_key() >= work.counted);
          add_spread<decltype(format), true>(values, spreads, uncounted);
        });
      kept = next;
    }
  }

  __device__ __forceinline__ void write() {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const int row = row_at(r);
      const Summary summary = {top[r],
                               sum_over<4>(total[r]),
                               sum_over<4>(shared.moved[r][lane()]),
                               sum_over<4>(shared.doubt[r][lane()]),
                               seen_by_all + sum_over<4>(shared.visible[r][lane()]),
                               work.sequence};
      if (row >= work.rows) continue;
      const int64_t index = (work.split * step.tokens + token_of(row)) * step.heads + work.head_of(row);
      if (!work.first_channel && !seat()) step.summaries[index] = summary;
#pragma unroll
      for (int n = 0; n < CHUNK / 4; ++n) {
        const int c = n / 2, i = 2 * r + n % 2,
                  channel = work.first_channel + c / 8 * 64 + key_at(0, i) * 8 + c % 8;
        if (channel >= step.value_size) continue;
        step.partial.due[index * step.value_size + channel] = output[c][i];
        if (BOUNDED) step.partial.bound[index * step.value_size + channel] = (&shared.spread[c][lane()].x)[i];
      }
    }
    double shrink;
    with_format<TYPE>(step.value_pool.cells.type, [&](auto format) { shrink = format.SHRINK; });
#pragma unroll 1
    for (int c = 0; BOUNDED && c < CHUNK / 8; ++c) {
      const int channel = work.first_channel + c / 8 * 64 + quad() * 8 + c % 8;
      const double sum =
          sum_over<4>(double(fminf(shared.squares[c][lane()], FLT_MAX))) * (1 / (shrink * shrink));
      if (sum != 0 && !seat() && channel < step.value_size)
        atomicAdd(step.squares + (work.sequence * step.kv_heads + work.head) * step.value_size + channel,
                  sum);
    }
  }

  __device__ __forceinline__ void run(const Work& claimed) {
    for (int i = lane(); i < step.warp_bytes / 16; i += 32) reinterpret_cast<int4*>(&shared)[i] = {};
    __syncwarp();
    if (!lane()) shared.work = claimed;
    __syncwarp();
    load_queries();
    shared.powers[lane()] = exp2(double(lane()) / POWERS);
    __syncwarp();
    take_keys();
    write();
  }
};

template <Type TYPE, bool BOUNDED>
__global__ void __launch_bounds__(32 * MAX_WARPS) attend(const __grid_constant__ Step step) {
  extern __shared__ float4 memory[];
  const int warp = from_lane(threadIdx.x / 32, 0);  // tells the compiler that all lanes agree
  Shared* shared = reinterpret_cast<Shared*>(memory + warp * int(step.warp_bytes / sizeof(float4)));
  if (Work work; work.claim(step, int64_t(blockIdx.x) * step.warps + warp))
    Attention<TYPE, BOUNDED>{step, *shared, reinterpret_cast<double2*>(shared + 1)}.run(work);
}
