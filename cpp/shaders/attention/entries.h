// The keys, or the values, of one head of one sequence: rows of a matrix, or with PAGED rows of the
// pages that a table names. Pages are [pages, 2, heads, page size, depth] of STORED: half, or with
// QUANTISED char, where each 32 of a row have a half for their scale in an array of the same order.
#pragma once

#include <metalcore/attention/problem.h>

#if QUANTISED
#define STORED char
#elif PAGED
#define STORED half
#else
#define STORED ELEMENT
#endif

namespace attention {

struct Entry {
  device const STORED* data;
  device const half* scales;

  float scale(uint feature) const thread { return QUANTISED ? float(scales[feature / 32]) : 1.0f; }
  float operator[](uint feature) const thread { return scale(feature) * float(data[feature]); }

  // N features, from a multiple of N.
  template <uint N>
  vec<float, N> load(uint feature) const thread {
    const vec<STORED, N> stored = *reinterpret_cast<device const vec<STORED, N>*>(data + feature);
    return QUANTISED ? vec<float, N>(stored) * scale(feature) : vec<float, N>(stored);
  }
};

// Eight features as they are stored, so that many can be on their way at once.
struct Eight {
  enum : uint { width = sizeof(STORED) == 4 ? 4 : 8, count = 8 / width };
  gemm::Run<STORED, width> runs[count];
  float scale;

  static Eight load(Entry entry, uint feature) {
    Eight eight;
#pragma unroll
    for (uint i = 0; i < count; ++i)
      eight.runs[i] = gemm::Run<STORED, width>::load(entry.data + feature + i * width);
    eight.scale = entry.scale(feature);
    return eight;
  }

  // Without the scale.
  float operator[](uint i) const thread { return float(runs[i / width].get(i % width)); }
};

struct Entries {
  device const STORED* data;
  int stride;  // In bytes.
#if PAGED
  device const half* scales;
  device const uint* table;
  uint last_page;
  uint shift;
  uint page_rows;

  Entry operator[](uint key) const thread {
    const ulong row =
        ulong(min(table[key >> shift], last_page)) * page_rows + (key & ((1u << shift) - 1));
    return {gemm::after(data, row * uint(stride)), scales + row * (uint(stride) / 32)};
  }

  // How many of those from `key` to `end` lie `stride` apart.
  uint adjacent(uint key, uint end) const thread {
    return min(end, ((key >> shift) + 1) << shift) - key;
  }
#else
  Entry operator[](uint key) const thread {
    return {gemm::after(data, long(int(key)) * stride), nullptr};
  }

  uint adjacent(uint key, uint end) const thread { return end - key; }
#endif
};

}  // namespace attention
