// Attention with an online softmax. Each warp works alone, on
//   a row tile: up to 16 (token, query head) rows that share a sequence and a KV head,
//   a split of the keys that those rows can see, KEYS at a time, and
//   a chunk of up to CHUNK value channels.
// A sum does not care for the order of its terms, so channels and keys are dealt to the lanes in the order
// that lets each read eight neighbouring cells straight from the cache into a matrix operand.
#pragma once
#include <cfloat>

#include "append.cuh"

#ifndef KEY_GROUPS
#define KEY_GROUPS 2
#endif
constexpr int GROUPS = KEY_GROUPS, KEYS = 8 * GROUPS, CHUNK = 128, MAX_WARPS = 4, MAX_SIZE = 1024;

// Read in place of every key that is unmapped or out of range, whose own row may hold anything.
__device__ const double2 BLANK_ROW[MAX_SIZE / 2] = {};

// exp(x) for x <= 0. It has no branch, so the compiler can interleave several.
__device__ __forceinline__ double decay(double x) {
  constexpr double ROUNDER = 0x1.8p52;
  const double rounded = fma(x, 1.4426950408889634, ROUNDER), k = rounded - ROUNDER;
  const double r = fma(k, -2.3190468138462996e-17, fma(k, -0.6931471805599453, x));
  double term = 1.0 / 479001600, series = term;
#pragma unroll
  for (int n = 12; n > 0; --n) series = fma(series, r, term *= n);
  return x < -708 ? 0 : series * __hiloint2double((__double2loint(rounded) + 1023) << 20, 0);
}

// A warp's shared memory. The queries follow it.
struct Shared {
  float4 spread[CHUNK / 8][32];  // the sum of weight * error * |value|, laid out like the output
  double squares[8][32];
};

// Where a key is. Lane 4q + s looks after key 8s + q of the KEYS in hand.
struct Place {
  int block, row;  // the block is -1 if there is no key
};

template <bool BOUNDED>
struct Attention {
  const Step& step;
  Shared& shared;
  double* const queries;  // in the order in which multiply() reads them

  int sequence, head, split, first_channel;
  int first_row, rows;  // counted in the sequence's (token, head of the group) pairs
  int begin, end;       // the keys of this split
  int counted;          // the squares of the values before this one are summed by earlier row tiles

  // Of this lane's two rows, quad() and quad() + 8. The sums hold its own keys' share.
  int position[2];
  float query_norm[2] = {};
  double top[2] = {-DBL_MAX, -DBL_MAX}, total[2] = {};
  float moved[2] = {}, doubt[2] = {};
  int visible[2] = {};
  double output[CHUNK / 8][4] = {};

  __device__ __forceinline__ int group() const { return int(step.heads) / int(step.kv_heads); }
  __device__ __forceinline__ int64_t token_of(int row) const {
    return step.starts[sequence] + (first_row + row) / group();
  }
  __device__ __forceinline__ int head_of(int row) const { return head * group() + (first_row + row) % group(); }
  __device__ __forceinline__ int position_of(int row) const {
    return step.lengths[sequence] - step.starts[sequence + 1] + token_of(row);
  }
  __device__ __forceinline__ int end_for(int row) const {
    return step.causal ? position_of(row) + 1 : step.lengths[sequence];
  }

  // Finds this warp's work, if it has any. Late tiles go first, as they see the most keys.
  __device__ __forceinline__ bool claim(int64_t item) {
    const int chunks = (step.value_size + CHUNK - 1) / CHUNK;
    const int tile = step.tiles - 1 - item % step.tiles, rest = item / step.tiles;
    first_channel = rest % chunks * CHUNK;
    split = rest / chunks % int(step.splits);
    head = rest / chunks / int(step.splits);
    if (head >= step.kv_heads) return false;

    sequence = 0;
    for (int after = step.sequences; after - sequence > 1;) {
      const int middle = (sequence + after) / 2;
      if (step.tile_starts[middle] <= tile) sequence = middle;
      else after = middle;
    }
    first_row = (tile - step.tile_starts[sequence]) * step.tile_rows;
    rows = min(step.tile_rows, (step.starts[sequence + 1] - step.starts[sequence]) * group() - first_row);
    for (int r = 0; r < 2; ++r) position[r] = position_of(quad() + 8 * r);
    counted = first_row ? end_for(-1) : 0;

    const int first = step.window ? max(int64_t(0), position_of(0) - step.window + 1) : 0;
    const int last = max(first, end_for(rows - 1)), stride = KEYS * step.splits;
    const int share = (last - first + stride - 1) / stride * KEYS;
    begin = first + split * share;
    end = min(last, begin + share);
    return true;
  }

  // Both scales go into the queries, so that the keys can be used as they are stored.
  __device__ __forceinline__ void load_queries() {
    const int size = step.size, padded = (size + 31) / 32 * 32, tile_rows = step.tile_rows;
    for (int i = lane(); i < padded * tile_rows; i += 32) queries[i] = 0;
    __syncwarp();
#pragma unroll 1
    for (int row = 0; row < rows; ++row) {
      const Prepared query(step, step.query, token_of(row), head_of(row), step.query_norm, true);
      double fourth_powers = 0;
#pragma unroll 1
      for (int channel = lane(); channel < size; channel += 32) {
        const double x = step.scale * query[channel].due;
        fourth_powers += x * x * x * x;
        queries[((channel / 32 * 8 + channel % 8) * tile_rows + row) * 4 + channel / 8 % 4] =
            step.key_pool.scale ? x * step.key_pool.scale[head * size + channel] : x;
      }
      const float norm = sqrt(sqrt(sum_over<32>(fourth_powers)));
      for (int r = 0; r < 2; ++r)
        if (row == quad() + 8 * r) query_norm[r] = norm;
    }
    __syncwarp();
  }

  __device__ __forceinline__ Place locate(int first_key) const {
    const unsigned key = first_key + 8 * seat() + quad(), block_rows = step.block_rows;
    if (seat() >= GROUPS || int(key) >= end) return {-1, 0};
    return {int(step.block_table[sequence * step.columns + key / block_rows]), int(key % block_rows)};
  }

  __device__ __forceinline__ const char* address(const Pool& pool, Place place) const {
    return place.block < 0 ? reinterpret_cast<const char*>(BLANK_ROW) : pool.cells.row(place.block, place.row, head);
  }

  __device__ __forceinline__ void prefetch(const Pool& pool, Place place) const {
    const char* row = address(pool, place);
    const int bytes = int(step.size) * bits_of(pool.cells.type) / 8;
#pragma unroll 1
    for (int at = 0; at < bytes && place.block >= 0; at += 128) asm volatile("prefetch.global.L2 [%0];" ::"l"(row + at));
  }

  // product += Q K^T. Returns the sum of the fourth powers of this lane's key.
  template <class C>
  __device__ __forceinline__ double multiply(const char* own_row, double (&product)[GROUPS][4]) const {
    const int size = step.size, stride = 4 * step.tile_rows;
    const int lower = stride - 32;  // a tile of 8 rows reads them twice
    const char* row[GROUPS];
    C next[GROUPS];
    typename C::Power powers[GROUPS] = {};
#pragma unroll
    for (int j = 0; j < GROUPS; ++j) {
      row[j] = from_lane(own_row, 4 * quad() + j);
      next[j].load(row[j], min(8 * seat(), size - 8));
    }
    const double* query = queries + lane();
#pragma unroll 1
    for (int first = 0; first < size; first += 32) {
      // Lanes past the head's end read its last cells again, and their queries are 0.
      const int channel = first + 8 * seat();
      C keys[GROUPS];
      typename C::Power more[GROUPS] = {};
#pragma unroll
      for (int j = 0; j < GROUPS; ++j) {
        keys[j] = next[j];
        next[j].load(row[j], min(channel + 32, size - 8));
      }
#pragma unroll
      for (int c = 0; c < 8; c += 2, query += 2 * stride) {
        const double a[4] = {query[0], query[lower], query[stride], query[stride + lower]};
#pragma unroll
        for (int j = 0; j < GROUPS; ++j) {
          mma(product[j], a, double(keys[j][c]), double(keys[j][c + 1]));
#pragma unroll
          for (int i = c; BOUNDED && i < c + 2; ++i) {
            typename C::Power x = keys[j][i];
            if (C::QUANTISED) x *= __ldg(step.key_pool.scale + head * size + min(channel, size - 8) + i);
            more[j] += (x * x) * (x * x);
          }
        }
      }
#pragma unroll
      for (int j = 0; j < GROUPS; ++j)
        if (channel < size) powers[j] += more[j];
    }
    typename C::Power own = 0;
#pragma unroll
    for (int j = 0; BOUNDED && j < GROUPS; ++j) {
      const auto sum = sum_over<4>(powers[j]);
      if (seat() == j) own = sum;
    }
    return own;
  }

  // Element i of group j of a product belongs to the row quad() + 8 * (i / 2), and to this key,
  __device__ __forceinline__ static int key_at(int j, int i) { return 8 * j + 2 * seat() + i % 2; }
  // which this lane looks after.
  __device__ __forceinline__ static int keeper(int j, int i) { return 8 * seat() + 4 * (i % 2) + j; }

  // From products to logits, -inf where masked, and the error that each may have.
  __device__ __forceinline__ void to_logits(int first_key, unsigned mapped, float own_key_error,
                                            double (&logits)[GROUPS][4], float (&errors)[GROUPS][4]) {
    const float relative = step.relative;
    const int nearest = step.causal ? 0 : INT_MIN, window = step.window ? step.window : INT_MAX;
    unsigned seen = 0;
#pragma unroll
    for (int n = 0; n < 4 * GROUPS; ++n) {
      const int j = n / 4, i = n % 4, r = i / 2, behind = position[r] - first_key - key_at(j, i);
      const bool sees = (mapped >> keeper(j, i) & 1) && behind >= nearest && behind < window && quad() + 8 * r < rows;
      seen |= sees << n;
      if (BOUNDED) {
        visible[r] += sees;
        errors[j][i] = query_norm[r] * from_lane(own_key_error, keeper(j, i));
      }
    }

    if (step.softcap || step.bias.data || step.scores) {
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        const int64_t token = token_of(quad() + 8 * r);
        const int query_head = head_of(quad() + 8 * r);
#pragma unroll
        for (int n = 0; n < 2 * GROUPS; ++n) {
          const int j = n / 2, i = 2 * r + n % 2, key = first_key + key_at(j, i);
          if (!(seen >> (4 * j + i) & 1)) continue;
          const double product = logits[j][i];
          double logit = step.softcap ? step.softcap * tanh(product / step.softcap) : product;
          if (step.bias.data) logit += number(step.bias.type, step.bias.row(token, query_head), key);
          logits[j][i] = logit;
          if (!BOUNDED) continue;
          const double rounding = logit > -INFINITY ? step.relative * fmax(fabs(product), fabs(logit)) : 0;
          if (step.scores && !first_channel) {
            const int64_t cell = (token * step.heads + query_head) * step.longest + key;
            step.score.due[cell] = logit;
            step.score.bound[cell] = errors[j][i] + (step.scores == 1 ? 2 : 1) * rounding + 2 * step.tiny;
          }
          errors[j][i] += float(rounding);
        }
      }
    } else if (BOUNDED) {
#pragma unroll
      for (int n = 0; n < 4 * GROUPS; ++n) errors[n / 4][n % 4] += relative * fabsf(float(logits[n / 4][n % 4]));
    }
#pragma unroll
    for (int n = 0; n < 4 * GROUPS; ++n)
      if (!(seen >> n & 1)) logits[n / 4][n % 4] = -INFINITY;
  }

  // Keeps `top` at or above every logit, and the sums relative to it.
  __device__ __forceinline__ void raise_top(const double (&logits)[GROUPS][4]) {
    bool above = false;
#pragma unroll
    for (int n = 0; n < 4 * GROUPS; ++n) above |= logits[n / 4][n % 4] > top[n % 4 / 2];
    if (!__any_sync(ALL_LANES, above)) return;
    float shrink[2];
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      double highest = top[r];
#pragma unroll
      for (int j = 0; j < GROUPS; ++j) highest = fmax(highest, fmax(logits[j][2 * r], logits[j][2 * r + 1]));
      // The margin makes the next raise rare.
      highest = max_over<4>(highest);
      highest = highest > top[r] ? highest + 1 : highest;
      const double factor = decay(top[r] - highest);
      top[r] = highest;
      total[r] *= factor;
      shrink[r] = factor;
      moved[r] *= shrink[r];
      doubt[r] *= shrink[r];
#pragma unroll
      for (int c = 0; c < CHUNK / 8; ++c) output[c][2 * r] *= factor, output[c][2 * r + 1] *= factor;
    }
#pragma unroll 4
    for (int c = 0; BOUNDED && c < CHUNK / 8; ++c) {
      float4& x = shared.spread[c][lane()];
      x = {x.x * shrink[0], x.y * shrink[0], x.z * shrink[1], x.w * shrink[1]};
    }
  }

  // output += weights V, and spread += spreads |V|.
  template <class C>
  __device__ __forceinline__ void mix(const char* own_row, const double (&weights)[GROUPS][4],
                                      const float (&spreads)[GROUPS][4]) {
    C values[CHUNK / 64][GROUPS][2];
#pragma unroll
    for (int n = 0; n < 2 * GROUPS; ++n) {
      const char* row = from_lane(own_row, keeper(n / 2, n % 2));
#pragma unroll
      for (int half = 0; half < CHUNK / 64; ++half)
        values[half][n / 2][n % 2].load(row, min(first_channel + 64 * half + 8 * quad(), int(step.size) - 8));
    }
#pragma unroll
    for (int half = 0; half < CHUNK / 64; ++half) {
      if (half && first_channel + 64 * half >= step.value_size) break;
#pragma unroll
      for (int c = 0; c < 8; ++c) {
        float more[4] = {};
#pragma unroll
        for (int j = 0; j < GROUPS; ++j) {
          const auto even = values[half][j][0][c], odd = values[half][j][1][c];
          mma(output[8 * half + c], weights[j], double(even), double(odd));
          if (BOUNDED) mma(more, spreads[j], fabsf(even), fabsf(odd));
        }
        if (BOUNDED) {
          float4& x = shared.spread[8 * half + c][lane()];
          x = {x.x + more[0], x.y + more[1], x.z + more[2], x.w + more[3]};
        }
      }
    }
  }

  // Each half of the warp sums the squares of every other value, over the keepers in `wanted`.
  template <class C>
  __device__ __forceinline__ void add_squares(const char* own_row, unsigned wanted) {
    typename C::Power sums[8] = {};
#pragma unroll(C::QUANTISED || sizeof(typename C::Power) == 4 ? 8 : 4)
    for (int key = lane() / 16; key < KEYS; key += 2) {
      const int source = key % 8 * 4 + key / 8;
      C values;
      values.load(from_lane(own_row, source), min(first_channel + lane() % 16 * 8, int(step.size) - 8));
#pragma unroll
      for (int c = 0; c < 8; ++c) {
        const typename C::Power x = values[c];
        if (wanted >> source & 1) sums[c] += x * x;
      }
    }
#pragma unroll
    for (int c = 0; c < 8; ++c) shared.squares[c][lane()] += sums[c];
  }

  __device__ __forceinline__ void take_keys(int first_key, Place place, Place next) {
    const unsigned mapped = __ballot_sync(ALL_LANES, place.block >= 0);
    if (!mapped) return;
    float2 own_doubt = {};
    if (BOUNDED && step.writers && place.block >= 0)
      if (const int writer = step.writers[place.block * step.block_rows + place.row])
        own_doubt = step.doubts[(writer - 1) * step.kv_heads + head];

    double logits[GROUPS][4] = {}, powers;
    const char* key_row = address(step.key_pool, place);
    with_cells(step.key_pool.cells.type, [&](auto cells) { powers = multiply<decltype(cells)>(key_row, logits); });
    prefetch(step.key_pool, next);
    prefetch(step.value_pool, next);

    float errors[GROUPS][4];
    const float key_norm = powers < 1e30 && powers > 1e-30 ? sqrtf(sqrtf(powers)) : float(sqrt(sqrt(powers)));
    to_logits(first_key, mapped, float(step.spread) * key_norm + own_doubt.x, logits, errors);
    raise_top(logits);

    // As the A of a product, a lane's even key counts as column seat() and its odd key as seat() + 4.
    double weights[GROUPS][4];
    float spreads[GROUPS][4];
#pragma unroll
    for (int n = 0; n < 4 * GROUPS; ++n) {
      const int j = n / 4, i = n % 4, r = i / 2, a = i % 2 * 2 + r;
      total[r] += weights[j][a] = decay(logits[j][i] - top[r]);
      if (BOUNDED) {
        const float weight = weights[j][a], shift = weight > 0 ? weight * errors[j][i] : 0;
        moved[r] += shift;
        doubt[r] += weight * from_lane(own_doubt.y, keeper(j, i));
        spreads[j][a] = shift + float(step.relative) * weight;
      }
    }

    const char* value_row = address(step.value_pool, place);
    const unsigned uncounted = mapped & __ballot_sync(ALL_LANES, first_key + 8 * seat() + quad() >= counted);
    with_cells(step.value_pool.cells.type, [&](auto cells) {
      mix<decltype(cells)>(value_row, weights, spreads);
      if (BOUNDED && uncounted) add_squares<decltype(cells)>(value_row, uncounted);
    });
  }

  __device__ __forceinline__ void write() {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const int row = quad() + 8 * r;
      const Summary summary = {top[r], sum_over<4>(total[r]), sum_over<4>(moved[r]),
                               sum_over<4>(doubt[r]), sum_over<4>(visible[r]), sequence};
      if (row >= rows) continue;
      const int64_t index = (split * step.tokens + token_of(row)) * step.heads + head_of(row);
      if (!first_channel && !seat()) step.summaries[index] = summary;
#pragma unroll
      for (int n = 0; n < CHUNK / 4; ++n) {
        const int c = n / 2, i = 2 * r + n % 2, channel = first_channel + c / 8 * 64 + key_at(0, i) * 8 + c % 8;
        if (channel >= step.value_size) continue;
        step.partial.due[index * step.value_size + channel] = output[c][i];
        if (BOUNDED) step.partial.bound[index * step.value_size + channel] = (&shared.spread[c][lane()].x)[i];
      }
    }
    for (int c = 0; BOUNDED && c < 8; ++c) {
      const int channel = first_channel + lane() % 16 * 8 + c;
      if (const double sum = shared.squares[c][lane()]; sum != 0 && channel < step.value_size)
        atomicAdd(step.squares + (sequence * step.kv_heads + head) * step.value_size + channel, sum);
    }
  }

  __device__ __forceinline__ void run() {
    load_queries();
    for (int c = 0; c < CHUNK / 8; ++c) shared.spread[c][lane()] = {};
    for (int c = 0; c < 8; ++c) shared.squares[c][lane()] = 0;
    Place place = locate(begin);
    for (int first_key = begin; first_key < end; first_key += KEYS) {
      const Place next = locate(first_key + KEYS);
      take_keys(first_key, place, next);
      place = next;
    }
    write();
  }
};

template <bool BOUNDED>
__global__ void __launch_bounds__(32 * MAX_WARPS) attend(const __grid_constant__ Step step) {
  extern __shared__ float4 memory[];
  const int warp = threadIdx.x / 32;
  Shared* shared = reinterpret_cast<Shared*>(memory + warp * int(step.warp_bytes / sizeof(float4)));
  Attention<BOUNDED> attention{step, *shared, reinterpret_cast<double*>(shared + 1)};
  if (attention.claim(blockIdx.x * step.warps + warp)) attention.run();
}
