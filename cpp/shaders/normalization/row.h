// A row of T that a team of threads goes over several times, in chunks of LANES floats.
//
// With TEAMS, a team is a power of two of a SIMD group's lanes, or else a whole threadgroup. Its
// threads take chunks in turn, and each keeps its first few in registers. Without TEAMS a thread is
// its own team and there are no barriers. WHOLE says that the width is a multiple of LANES and that
// every array is aligned to a chunk.
#pragma once

#include <metal_stdlib>
using namespace metal;

using Lanes = vec<float, LANES>;

constant constexpr uint kHeld = TEAMS ? 8 : 0;
/// Longer sums are added up in parts, so that they do not drift.
constant constexpr uint kChunksInPart = 256;

struct Rows {
  uint count, width, team;
};

// Constant indices keep a short vector in registers; a wide one compiles sooner with a plain loop.
#if LANES == 4
#define METALCORE_EACH_LANE(count) \
  _Pragma("unroll") for (uint lane = 0; lane < 4; ++lane) if (lane < count)
#else
#define METALCORE_EACH_LANE(count) for (uint lane = 0; lane < count; ++lane)
#endif

/// Whether a full chunk moves as one vector. Wide vectors need no alignment.
constant constexpr bool kAsVector = WHOLE || LANES > 4;

/// `count` elements; the other lanes are zero.
template <typename Stored>
METAL_FUNC vec<Stored, LANES> load_chunk(device const Stored* from, uint count = LANES) {
  if (kAsVector && count == LANES) return *(device const vec<Stored, LANES>*)from;
  vec<Stored, LANES> chunk(Stored(0.0f));
  METALCORE_EACH_LANE(count) chunk[lane] = from[lane];
  return chunk;
}

METAL_FUNC void store_chunk(device T* to, Lanes values, uint count = LANES) {
  const vec<T, LANES> chunk(values);
  if (kAsVector && count == LANES) {
    *(device vec<T, LANES>*)to = chunk;
  } else {
    METALCORE_EACH_LANE(count) to[lane] = chunk[lane];
  }
}

struct Sum {
  static float identity() { return 0; }
  template <typename V>
  static METAL_FUNC V of(V a, V b) {
    return a + b;
  }
};

struct Greatest {
  static float identity() { return -INFINITY; }
  template <typename V>
  static METAL_FUNC V of(V a, V b) {
    return max(a, b);
  }
};

/// One thread's part in a row. Full chunks end at `full`; the team's first thread takes the `rest`.
struct Row {
  device const T* x;
  ulong start;
  uint number, width, full, rest, team, member;
  threadgroup float* partials;
  vec<T, LANES> held[TEAMS ? kHeld : 1];

  uint at(uint chunk) const thread { return (member + chunk * team) * LANES; }
};

/// Threads past the last row get an empty one, since their neighbours shuffle with them.
METAL_FUNC Row row_of(device const T* x, Rows rows, uint2 position, uint2 grid,
                      threadgroup float* partials, bool backward) {
  Row row;
  row.team = TEAMS ? rows.team : 1;
  row.member = position.x % row.team;
  const uint number = position.y * (grid.x / row.team) + position.x / row.team;
  row.number = min(number, rows.count - 1);
  if (backward) row.number = rows.count - 1 - row.number;
  row.width = number < rows.count ? rows.width : 0;
  row.full = row.width - row.width % LANES;
  row.rest = WHOLE || row.member != 0 ? 0 : row.width % LANES;
  row.start = ulong(row.number) * rows.width;
  row.x = x + row.start;
  row.partials = partials;
#pragma unroll
  for (uint c = 0; c < kHeld; ++c) {
    if (row.at(c) < row.full) row.held[c] = load_chunk(row.x + row.at(c));
  }
  return row;
}

/// The team's `Operation` of `term(x)` over the row.
template <typename Operation, typename Term>
METAL_FUNC float reduce(thread const Row& row, Term term) {
  Lanes total(Operation::identity());
  if (row.rest != 0) {
    const Lanes last = term(Lanes(load_chunk(row.x + row.full, row.rest)));
    METALCORE_EACH_LANE(row.rest) total[lane] = last[lane];
  }
#pragma unroll
  for (uint c = 0; c < kHeld; ++c) {
    if (row.at(c) >= row.full) break;
    total = Operation::of(total, term(Lanes(row.held[c])));
  }
  for (uint at = row.at(kHeld); at < row.full;) {
    Lanes part(Operation::identity());
    const uint end = min(row.full, at + kChunksInPart * row.team * LANES);
    for (; at < end; at += row.team * LANES)
      part = Operation::of(part, term(Lanes(load_chunk(row.x + at))));
    total = Operation::of(total, part);
  }

  float4 four(Operation::identity());
#pragma unroll
  for (uint lane = 0; lane < LANES; lane += 4) {
    four =
        Operation::of(four, float4(total[lane], total[lane + 1], total[lane + 2], total[lane + 3]));
  }
  float result = Operation::of(Operation::of(four.x, four.z), Operation::of(four.y, four.w));
#if TEAMS
#pragma unroll
  for (ushort apart = 1; apart < 32; apart *= 2) {
    if (apart < row.team) result = Operation::of(result, simd_shuffle_xor(result, apart));
  }
  if (row.team > 32) {
    if (row.member % 32 == 0) row.partials[row.member / 32] = result;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    result = row.partials[0];
    for (uint group = 1; group < row.team / 32; ++group)
      result = Operation::of(result, row.partials[group]);
    threadgroup_barrier(mem_flags::mem_threadgroup);
  }
#endif
  return result;
}

/// Writes `result(x, at, count)` for each chunk to the same row of `out`.
template <typename Result>
METAL_FUNC void write(thread const Row& row, device T* out, Result result) {
  out += row.start;
#pragma unroll
  for (uint c = 0; c < kHeld; ++c) {
    if (row.at(c) >= row.full) break;
    store_chunk(out + row.at(c), result(Lanes(row.held[c]), row.at(c), LANES));
  }
  for (uint at = row.at(kHeld); at < row.full; at += row.team * LANES) {
    store_chunk(out + at, result(Lanes(load_chunk(row.x + at)), at, LANES));
  }
  if (row.rest != 0) {
    const Lanes last(load_chunk(row.x + row.full, row.rest));
    store_chunk(out + row.full, result(last, row.full, row.rest), row.rest);
  }
}

// A kernel's last parameters, and its first statement. Going `backward`, a GPU starts on the rows
// that the kernel before left in its cache.
#if TEAMS
#define METALCORE_ROW_KERNEL [[max_total_threads_per_threadgroup(1024)]] kernel
#define METALCORE_TAKE_ROW(x, backward) \
  threadgroup float partials[32];       \
  const Row row = row_of(x, rows, position, grid, partials, backward)
#else
#define METALCORE_ROW_KERNEL kernel
#define METALCORE_TAKE_ROW(x, backward) \
  const Row row = row_of(x, rows, position, grid, nullptr, false)
#endif
#define METALCORE_ROW_PARAMETERS \
  constant Rows &rows, uint2 position [[thread_position_in_grid]], uint2 grid [[threads_per_grid]]
