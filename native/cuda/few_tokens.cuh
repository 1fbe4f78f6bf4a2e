// Products with one token or a few, which run at the speed of memory. A team of threads shares a panel: side by side
// they cover its rows, and each such slice takes its own pieces of the columns. Nothing is staged, so a thread's loads
// are all in flight at once. The team's size depends on the matrix alone, and with it the order of the sums.
#pragma once
#include "job.cuh"

constexpr uint32_t MAX_TEAM = 256, SLICE_THREADS = PANEL_ROWS / LANES;

// A thread's sums, and where their inputs are.
struct one_sum {
  static constexpr uint32_t MOST = 1, tokens = 1;
  static constexpr bool BY_WARP = false;
  const float *row;
  vfloat sum = {};

  INLINE explicit one_sum(const product_job &job) : row(job.input_row(0)) {}
  INLINE const float *input(uint32_t) const { return row; }
  INLINE vfloat &operator[](uint32_t) { return sum; }
};

// In shared memory, so that a loop can take the tokens in turn while the decoded weights fill the registers.
struct several_sums {
  static constexpr uint32_t MOST = 8;
  static constexpr bool BY_WARP = false;
  uint32_t tokens;

  INLINE explicit several_sums(const product_job &job) : tokens(job.tokens) {
    if (threadIdx.x < tokens) input(threadIdx.x) = job.input_row(threadIdx.x);
    ROLLED_FOR (uint32_t t = 0; t < tokens; t++) (*this)[t] = {};
    __syncthreads();
  }

  INLINE const float *&input(uint32_t token) const {
    __shared__ const float *rows[MOST];
    return rows[token];
  }

  INLINE vfloat &of_thread(uint32_t token, uint32_t thread) {
    alignas(16) __shared__ vfloat sums[MOST][MAX_TEAM];
    return sums[token][thread];
  }

  INLINE vfloat &operator[](uint32_t token) { return of_thread(token, threadIdx.x); }
};

// What the first plane's bytes count for. A single plane is read as both, and counts as the low one: memory sets the
// pace, so one kernel serves.
INLINE int high_unit(uint32_t planes) { return (int)(planes - 1) * 256; }

// Scales the dot products of a group's spans, and adds them. `header` has the fields of a `chunk_header`. The fused
// steps are written out, so that every kernel that calls this rounds alike.
template <int SPAN, uint32_t GROUPS>
INLINE void add_group(const weight_group &w, const vfloat (&dots)[2], const uint32_t (&header)[3][GROUPS], uint32_t g,
                      vfloat &sums) {
  float sum = __uint_as_float(header[1][g]), first = SPAN == GROUP ? sum : __uint_as_float(header[2][g]);
  EACH_LANE {
    float total = fmaf(w.scale[0].lane[i], dots[0].lane[i], w.offset[0].lane[i] * first);
    if constexpr (SPAN < GROUP)
      total = fmaf(w.offset[1].lane[i], sum - first, fmaf(w.scale[1].lane[i], dots[1].lane[i], total));
    sums.lane[i] = fmaf(total, __uint_as_float(header[0][g]), sums.lane[i]);
  }
}

// The dot products of a span's codes with one token's planes.
template <int SPAN>
INLINE vfloat span_dots(const weight_group &w, int span, const uint32_t (&x)[2][8], uint32_t planes) {
  vint high = {}, low = {};
  UNROLLED_FOR (int k = span * SPAN / 4; k < (span + 1) * SPAN / 4; k++) {
    EACH_LANE {
      high.lane[i] = dot_bytes(w.codes[k].lane[i], x[0][place_of_word(k)], high.lane[i]);
      low.lane[i] = dot_bytes(w.codes[k].lane[i], x[1][place_of_word(k)], low.lane[i]);
    }
  }
  return to_float(high * high_unit(planes) + low);
}

// The groups of codes that a thread takes at a time. With four, its loads would not fit in its registers.
constexpr uint32_t PIECE_GROUPS = 2;

template <class E, class Sums>
INLINE void add_codes(const packed_rows &rows, uint32_t planes, uint32_t index, Sums &own) {
  weight_group groups[PIECE_GROUPS];
  UNROLLED_FOR (uint32_t g = 0; g < PIECE_GROUPS; g++) groups[g] = rows.codes<E, PIECE_GROUPS>(index, g);
  uint32_t first_group = index * PIECE_GROUPS % CHUNK_GROUPS;
  ROLLED_FOR (uint32_t t = 0; t < own.tokens; t++) {
    vfloat added = own[t];
    uint8_t *chunk = chunk_at(own.input(t), planes, index * PIECE_GROUPS / CHUNK_GROUPS);
    uint8_t *bytes = bytes_of(chunk, 0, first_group);
    uint32_t header[3][PIECE_GROUPS];
    UNROLLED_FOR (int i = 0; i < (E::SPAN == GROUP ? 2 : 3); i++)
      read_words<4 * PIECE_GROUPS>(chunk + 4 * first_group + 16 * i, header[i]);
    UNROLLED_FOR (uint32_t g = 0; g < PIECE_GROUPS; g++) {
      const weight_group &w = groups[g];
      uint32_t x[2][8];
      UNROLLED_FOR (uint32_t i = 0; i < 4; i++)
        read_words<16>(bytes + (size_t)(i / 2 * (planes - 1) * CHUNK_COLS) + g * GROUP + i % 2 * 16,
                       x[i / 2] + i % 2 * 4);
      vfloat dots[2];
      UNROLLED_FOR (int s = 0; s < GROUP / E::SPAN; s++) dots[s] = span_dots<E::SPAN>(w, s, x, planes);
      add_group<E::SPAN>(w, dots, header, g, added);
    }
    own[t] = added;
  }
}

// The host sends only whole groups here, and only inputs that can be read 16 bytes at a time.
template <class E, class Sums> INLINE void add_floats(const packed_rows &rows, uint32_t group, Sums &own) {
  vfloat w[GROUP];
  constexpr uint32_t PER_BLOCK = E::VALUES > GROUP ? E::VALUES / GROUP : 1;
  packed_rows from = {rows.block_at<E>(group / PER_BLOCK * (PER_BLOCK * GROUP / E::VALUES)).data, rows.lane, rows.cols};
  UNROLLED_FOR (uint32_t i = 0; i < GROUP; i += E::PER_WORD) from.floats<E>(group % PER_BLOCK * GROUP | i, w + i);
  ROLLED_FOR (uint32_t t = 0; t < own.tokens; t++) {
    vfloat added = own[t];
    UNROLLED_FOR (int i = 0; i < GROUP; i += 4) {
      float4 x = read<float4>(own.input(t) + group * GROUP + i);
      added = added + w[i] * x.x + w[i + 1] * x.y + w[i + 2] * x.z + w[i + 3] * x.w;
    }
    own[t] = added;
  }
}

// The first of a thread's rows.
INLINE uint32_t own_row(uint32_t team_bits) {
  uint32_t panel = blockIdx.x * (blockDim.x >> team_bits) + (threadIdx.x >> team_bits);
  return panel * PANEL_ROWS + threadIdx.x % SLICE_THREADS * LANES;
}

// Adds up a team's slices: within each warp, and then across its warps. The job is read anew, since the decoders had
// no registers to spare for it.
template <class Sums> INLINE void store_sums(const launch &given, Sums &own) {
  __shared__ float parts[MAX_TEAM / WARP][Sums::MOST][PANEL_ROWS];
  const product_job job = ((const product_job *)given.records)[blockIdx.y];
  uint32_t team = 1u << job.team_bits, member = threadIdx.x & (team - 1), warp = threadIdx.x / WARP;
  uint32_t row = own_row(job.team_bits);
  ROLLED_FOR (uint32_t t = 0; t < own.tokens; t++) {
    vfloat sums = own[t];
    UNROLLED_FOR (uint32_t mask = SLICE_THREADS; mask < WARP; mask *= 2)
      EACH_LANE sums.lane[i] += from_lane_xor(sums.lane[i], mask);
    if (threadIdx.x % WARP < SLICE_THREADS) EACH_LANE parts[warp][t][row % PANEL_ROWS + i] = sums.lane[i];
  }
  __syncthreads();
  ROLLED_FOR (uint32_t at = member; at < own.tokens * PANEL_ROWS; at += team) {
    float sum = 0;
    ROLLED_FOR (uint32_t i = 0; i < team / WARP; i++)
      sum += parts[warp - member / WARP + i][at / PANEL_ROWS][at % PANEL_ROWS];
    job.store(at / PANEL_ROWS, row / PANEL_ROWS * PANEL_ROWS + at % PANEL_ROWS, sum);
  }
}

// `add(job, row, slice, slices, own)` adds a slice's share of the LANES rows from `row`.
template <class Sums, class Add> INLINE void few_tokens(const launch &given, Add add) {
  const product_job job = read_record<product_job>(given, blockIdx.y);
  if (blockIdx.x * (blockDim.x >> job.team_bits) * PANEL_ROWS >= job.rows) return;
  uint32_t team = 1u << job.team_bits, member = threadIdx.x & (team - 1), row = own_row(job.team_bits);
  // The compiler spreads a piece's loads out to save registers, and each lot would wait for memory in turn.
  if (job.prefetches && row < job.rows)
    ROLLED_FOR (uint32_t at = member * 128; at < job.panel_bytes; at += team * 128)
      prefetch(job.rows_from(row).panel + at);
  Sums own(job);
  // Where a warp's lanes work together, those past the last row take part too. A panel is always stored whole.
  if ((Sums::BY_WARP ? row / PANEL_ROWS * PANEL_ROWS : row) < job.rows)
    add(job, row, member / SLICE_THREADS, team / SLICE_THREADS, own);
  if constexpr (Sums::BY_WARP) __syncthreads();
  store_sums(given, own);
}

template <class E, class Sums>
INLINE void add_slice(const product_job &job, const packed_rows &rows, uint32_t slice, uint32_t slices, Sums &own) {
  ROLLED_FOR (uint32_t piece = slice; piece * (E::SPAN ? PIECE_GROUPS : 1) * GROUP < job.cols; piece += slices) {
    if constexpr (E::SPAN > 0) add_codes<E>(rows, job.planes, piece, own);
    else add_floats<E>(rows, piece, own);
  }
}

template <class Sums, class Family> INLINE void few_tokens_of(const launch &given) {
  few_tokens<Sums>(given, [](const product_job &job, uint32_t row, uint32_t slice, uint32_t slices, auto &own) {
    packed_rows rows = job.rows_from(row);
    Family::pick(job.encoding, [&]<class E>(E) { add_slice<E>(job, rows, slice, slices, own); });
  });
}

// One launch serves any mix of a family's encodings.
#define FAMILY(name, ...)                                                                                              \
  KERNEL(name##_one_token, MAX_TEAM, 2) { few_tokens_of<one_sum, among<__VA_ARGS__>>(given); }                         \
  KERNEL(name##_few_tokens, MAX_TEAM, 1) { few_tokens_of<several_sums, among<__VA_ARGS__>>(given); }
