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

/// The chunk at `at` of a row; lanes past its end are zero.
template <typename Stored>
METAL_FUNC Lanes load_chunk(device const Stored* row, uint at, uint width) {
  // Wide vectors need no alignment.
  if (WHOLE || (LANES > 4 && at + LANES <= width))
    return Lanes(*(device const vec<Stored, LANES>*)(row + at));
  Lanes chunk(0.0f);
  for (uint lane = 0; lane < LANES; ++lane) {
    if (at + lane < width) chunk[lane] = float(row[at + lane]);
  }
  return chunk;
}

METAL_FUNC void store_chunk(device T* row, uint at, uint width, Lanes chunk) {
  if (WHOLE || (LANES > 4 && at + LANES <= width)) {
    *(device vec<T, LANES>*)(row + at) = vec<T, LANES>(chunk);
    return;
  }
  for (uint lane = 0; lane < LANES; ++lane) {
    if (at + lane < width) row[at + lane] = T(chunk[lane]);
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

/// One thread's part in a row.
struct Row {
  device const T* x;
  ulong start;
  uint number, width, team, member;
  threadgroup float* partials;
  vec<T, LANES> held[TEAMS ? kHeld : 1];

  uint at(uint chunk) const thread { return (member + chunk * team) * LANES; }
};

/// Threads past the last row get an empty one, since their neighbours shuffle with them.
METAL_FUNC Row row_of(device const T* x, Rows rows, uint2 position, uint2 grid,
                      threadgroup float* partials) {
  Row row;
  const uint number = position.y * (grid.x / rows.team) + position.x / rows.team;
  row.team = TEAMS ? rows.team : 1;
  row.member = position.x % row.team;
  row.number = min(number, rows.count - 1);
  row.width = number < rows.count ? rows.width : 0;
  row.start = ulong(row.number) * rows.width;
  row.x = x + row.start;
  row.partials = partials;
#pragma unroll
  for (uint c = 0; c < kHeld; ++c) {
    if (row.at(c) >= row.width) continue;
    if (WHOLE) {
      row.held[c] = *(device const vec<T, LANES>*)(row.x + row.at(c));
    } else {
      row.held[c] = vec<T, LANES>(load_chunk(row.x, row.at(c), row.width));
    }
  }
  return row;
}

/// The team's `Operation` of `term(x)` over the row.
template <typename Operation, typename Term>
METAL_FUNC float reduce(thread const Row& row, Term term) {
  Lanes total(Operation::identity());
#define METALCORE_INCLUDE(into, at, chunk)                             \
  Lanes value = term(chunk);                                           \
  if (!WHOLE && at + LANES > row.width) {                              \
    for (uint lane = 0; lane < LANES; ++lane) {                        \
      if (at + lane >= row.width) value[lane] = Operation::identity(); \
    }                                                                  \
  }                                                                    \
  into = Operation::of(into, value)
#pragma unroll
  for (uint c = 0; c < kHeld; ++c) {
    if (row.at(c) >= row.width) break;
    METALCORE_INCLUDE(total, row.at(c), Lanes(row.held[c]));
  }
  for (uint at = row.at(kHeld); at < row.width;) {
    Lanes part(Operation::identity());
    const uint end = min(row.width, at + kChunksInPart * row.team * LANES);
#pragma unroll 4
    for (; at < end; at += row.team * LANES) {
      METALCORE_INCLUDE(part, at, load_chunk(row.x, at, row.width));
    }
    total = Operation::of(total, part);
  }
#undef METALCORE_INCLUDE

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

/// Writes `result(x, at)` for each chunk to the same row of `out`.
template <typename Result>
METAL_FUNC void write(thread const Row& row, device T* out, Result result) {
  out += row.start;
#pragma unroll
  for (uint c = 0; c < kHeld; ++c) {
    if (row.at(c) >= row.width) break;
    store_chunk(out, row.at(c), row.width, result(Lanes(row.held[c]), row.at(c)));
  }
#pragma unroll 4
  for (uint at = row.at(kHeld); at < row.width; at += row.team * LANES) {
    store_chunk(out, at, row.width, result(load_chunk(row.x, at, row.width), at));
  }
}

// A kernel's last parameters, and its first statement.
#if TEAMS
#define METALCORE_ROW_KERNEL [[max_total_threads_per_threadgroup(1024)]] kernel
#define METALCORE_TAKE_ROW(x)     \
  threadgroup float partials[32]; \
  const Row row = row_of(x, rows, position, grid, partials)
#else
#define METALCORE_ROW_KERNEL kernel
#define METALCORE_TAKE_ROW(x) const Row row = row_of(x, rows, position, grid, nullptr)
#endif
#define METALCORE_ROW_PARAMETERS \
  constant Rows &rows, uint2 position [[thread_position_in_grid]], uint2 grid [[threads_per_grid]]
