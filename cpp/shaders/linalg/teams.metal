// The factorisations of entries.h for at most 64 columns, and systems of at most 64 rows, by
// threadgroups of TEAM threads, a power of two from 64.
//
// check: VALUE=float REAL=float TEAM=512 HELD=8
// check: VALUE=metalcore::complex<metalcore::f64> REAL=metalcore::f64 TEAM=64 HELD=1
#include <metalcore/array/teams.h>
#include <metalcore/linalg/entries.h>

using metalcore::array::team_total;
using Placed = metalcore::array::fold::Placed<Real>;
using Largest = metalcore::array::fold::argmax<Real>;
using Sum = metalcore::array::fold::sum<T>;

constant constexpr uint kWidest = 64, kGroups = TEAM / 32;

inline void meet() { threadgroup_barrier(mem_flags::mem_device | mem_flags::mem_threadgroup); }

/// Orders sizes by their first 32 bits, with NaN the largest and only 0 the least.
inline uint key_of(float size) { return as_type<uint>(size); }
inline uint key_of(metalcore::f64 size) {
  const ulong bits = metalcore::bits_of(size);
  return uint(bits >> 32) | uint(bits != 0);
}

/// Of the SIMD-group's pairs of a key and a place, the largest key with its first place.
inline uint2 best_of(uint2 own) {
  const uint key = simd_max(own.x);
  return uint2(key, simd_min(own.x == key ? own.y : ~0u));
}

/// A strip of columns takes at most 64 registers, where it can.
constant constexpr uint kStripWords = HELD * sizeof(T) / 4;
constant constexpr uint kStrip = kStripWords >= 64 ? 1 : kStripWords <= 8 ? 8 : 64 / kStripWords;

/// A threadgroup for each matrix, and HELD rows for each thread. It factors a strip of columns at a
/// time in registers, and then finds those rows of U. Rows move to their places only at the end.
[[max_total_threads_per_threadgroup(TEAM)]] kernel void lu(device const T* all, device T* out,
                                                           constant Shape& shape,
                                                           uint matrix
                                                           [[threadgroup_position_in_grid]],
                                                           uint t [[thread_index_in_threadgroup]]) {
  threadgroup uint2 bests[kGroups];
  threadgroup uint pivots[kWidest];
  threadgroup T block[kWidest][kStrip];  // U above the strip, and later beside it.
  threadgroup T top[kStrip][kStrip];     // The strip's part of its pivots' rows.
  const uint m = shape.rows, n = shape.columns, pitch = m + 1;
  device const T* x = all + ulong(matrix) * n * m;
  device T* a = out + ulong(matrix) * (n + 1) * pitch;
  T rest[HELD][kStrip];
  uint places[HELD];
  bool odd = false;
#pragma unroll
  for (uint r = 0; r < HELD; ++r) places[r] = t + r * TEAM;

  for (uint first = 0; first < n; first += kStrip) {
    const uint width = min(kStrip, n - first);
#pragma unroll
    for (uint r = 0; r < HELD; ++r) {
#pragma unroll
      for (uint w = 0; w < kStrip; ++w) {
        rest[r][w] = x[min(first + w, n - 1) * m + min(t + r * TEAM, m - 1)];
      }
    }
    for (uint e = t; e < first * kStrip; e += TEAM) {
      block[e / kStrip][e % kStrip] =
          a[min(first + e % kStrip, n - 1) * pitch + pivots[e / kStrip]];
    }
    meet();
#pragma unroll 2
    for (uint j = 0; j < first; ++j) {
#pragma unroll
      for (uint r = 0; r < HELD; ++r) {
        const T factor = a[j * pitch + min(t + r * TEAM, m - 1)];
#pragma unroll
        for (uint w = 0; w < kStrip; ++w) rest[r][w] = rest[r][w] - factor * block[j][w];
      }
    }

#pragma unroll
    for (uint w = 0; w < kStrip; ++w) {
      if (w >= width) break;
      const uint k = first + w;
      uint2 best = uint2(0, ~0u);
#pragma unroll
      for (uint r = 0; r < HELD; ++r) {
        const uint key = key_of(size_of(rest[r][w]));
        const bool better = key > best.x || (key == best.x && places[r] < best.y);
        if (better && places[r] >= k && places[r] < m) best = uint2(key, places[r]);
      }
      best = best_of(best);
      if (t % 32 == 0) bests[t / 32] = best;
      threadgroup_barrier(mem_flags::mem_threadgroup);
      const uint chosen = best_of(bests[t % kGroups]).y;
      odd = odd != (chosen != k);
#pragma unroll
      for (uint r = 0; r < HELD; ++r) {
        places[r] = places[r] == chosen ? k : places[r] == k ? chosen : places[r];
        if (places[r] != k) continue;
        pivots[k] = t + r * TEAM;
#pragma unroll
        for (uint v = 0; v < kStrip; ++v) top[w][v] = rest[r][v];
      }
      threadgroup_barrier(mem_flags::mem_threadgroup);
      const T pivot = top[w][w];
#pragma unroll
      for (uint r = 0; r < HELD; ++r) {
        if (places[r] <= k || size_of(pivot) == Real(0)) continue;
        rest[r][w] = rest[r][w] / pivot;
#pragma unroll
        for (uint v = w + 1; v < kStrip; ++v) rest[r][v] = rest[r][v] - rest[r][w] * top[w][v];
      }
    }
#pragma unroll
    for (uint r = 0; r < HELD; ++r) {
      if (places[r] < first || places[r] >= m) continue;
#pragma unroll
      for (uint w = 0; w < kStrip; ++w) {
        if (w < width) a[(first + w) * pitch + t + r * TEAM] = rest[r][w];
      }
    }

    const uint later = first + width;
    for (uint e = t; e < (n - later) * kStrip; e += TEAM) {
      const uint j = later + e / kStrip, row = pivots[first + e % kStrip];
      T sum = x[j * m + row];
#pragma unroll 4
      for (uint i = 0; i < first; ++i) sum = sum - a[i * pitch + row] * a[j * pitch + pivots[i]];
      block[j][e % kStrip] = sum;
    }
    meet();
    for (uint j = later + t; j < n; j += TEAM) {
      for (uint w = 0; w < kStrip; ++w) {
        T sum = block[j][w];
        for (uint v = 0; v < w; ++v) sum = sum - top[w][v] * block[j][v];
        a[j * pitch + pivots[first + w]] = block[j][w] = sum;
      }
    }
    meet();
  }

  for (uint first = 0; first < n; first += kStrip) {
#pragma unroll
    for (uint r = 0; r < HELD; ++r) {
      if (places[r] == t + r * TEAM) continue;
#pragma unroll
      for (uint w = 0; w < kStrip; ++w)
        rest[r][w] = a[min(first + w, n - 1) * pitch + t + r * TEAM];
    }
    meet();
#pragma unroll
    for (uint r = 0; r < HELD; ++r) {
      if (places[r] == t + r * TEAM) continue;
#pragma unroll
      for (uint w = 0; w < kStrip; ++w) {
        if (first + w < n) a[(first + w) * pitch + places[r]] = rest[r][w];
      }
    }
  }
#pragma unroll
  for (uint r = 0; r < HELD; ++r) {
    if (places[r] < m) a[n * pitch + places[r]] = T(Real(t + r * TEAM));
  }
  for (uint j = t; j <= n; j += TEAM) a[j * pitch + m] = T(Real(j == n && odd ? -1 : 1));
}

/// A thread keeps one row in registers. Each threadgroup of a matrix factors the square for itself,
/// and has `band` of the rows below it.
[[max_total_threads_per_threadgroup(TEAM)]] kernel void cholesky(
    device const T* x, device T* out, constant Shape& shape,
    uint team [[threadgroup_position_in_grid]], uint t [[thread_index_in_threadgroup]]) {
  threadgroup T published[2][kWidest];
  const uint m = shape.rows, n = shape.columns;
  const uint bands = m > n ? (m - n + shape.band - 1) / shape.band : 1, band = team % bands;
  const uint i = t < n ? t : t + band * shape.band;
  const ulong start = ulong(team / bands) * n * m + min(i, m - 1);
  // What is left of the row. It moves down a place at each step, so that no index varies.
  T rest[kWidest];
#pragma unroll
  for (uint j = 0; j < kWidest; ++j) rest[j] = j < n ? x[start + ulong(j) * m] : T(Real(0));
  for (uint k = 0; k < n; ++k) {
    threadgroup T* column = published[k % 2];
    if (t < kWidest) column[(t - k) % kWidest] = conjugate(rest[0]);
    threadgroup_barrier(mem_flags::mem_threadgroup);
    const Real root = root_of(re(column[0])), inverse = Real(1) / root;
    const T entry = times(rest[0], inverse), factor = times(entry, inverse);
    if (i < m && (t >= n || band == 0)) {
      out[start + ulong(k) * m] = i < k ? T(Real(0)) : i == k ? T(root) : entry;
    }
#pragma unroll
    for (uint j = 1; j < kWidest; ++j) rest[j - 1] = rest[j] - factor * column[j];
  }
}

/// A threadgroup for each matrix, in which a SIMD-group reflects each later column.
[[max_total_threads_per_threadgroup(TEAM)]] kernel void householder(
    device const T* x, device T* out, constant Shape& shape,
    uint matrix [[threadgroup_position_in_grid]], uint t [[thread_index_in_threadgroup]]) {
  threadgroup Placed largest[kGroups];
  threadgroup T sums[kGroups];
  const ulong m = shape.rows, n = shape.columns, pitch = m + 1;
  device T* a = out + matrix * n * pitch;
  for (ulong i = t; i <= m; i += TEAM) {
    for (ulong j = 0; j < n; ++j) {
      a[j * pitch + i] = i == m ? T(Real(0)) : x[(matrix * n + j) * m + i];
    }
  }
  for (uint k = 0; k < n; ++k) {
    device T* v = a + k * pitch;
    meet();
    const T alpha = v[k];
    Placed best = {Real(0), 0};
    for (ulong i = k + 1 + t; i < m; i += TEAM) best = Largest::extend(best, size_of(v[i]), 0);
    const Real below = team_total<Largest, TEAM>(best, largest, t).value;
    if (below == Real(0) && im(alpha) == Real(0)) continue;
    const Real scale = below + size_of(alpha);
    Real squares = t ? Real(0) : squared(alpha / T(scale));
    for (ulong i = k + 1 + t; i < m; i += TEAM) squares = squares + squared(v[i] / T(scale));
    squares = re(team_total<Sum, TEAM>(T(squares), sums, t));
    const Reflection r = reflection_for(alpha, scale * math::sqrt(squares));
    for (ulong i = k + 1 + t; i < m; i += TEAM) v[i] = v[i] / (alpha - r.beta);
    meet();
    if (t == 0) {
      v[k] = r.beta;
      v[m] = r.tau;
    }
    for (uint j = k + 1 + t / 32; j < n; j += kGroups) {
      device T* y = a + j * pitch;
      T dot = t % 32 ? T(Real(0)) : y[k];
#pragma unroll 4
      for (ulong i = k + 1 + t % 32; i < m; i += 32) dot = dot + conjugate(v[i]) * y[i];
      const T factor = conjugate(r.tau) * team_total<Sum, 32>(dot);
      for (ulong i = k + 1 + t % 32; i < m; i += 32) y[i] = y[i] - factor * v[i];
      if (t % 32 == 0) y[k] = y[k] - factor;
    }
  }
}

/// A threadgroup has `band` = TEAM / 64 columns of one system, and a thread one element of them.
[[max_total_threads_per_threadgroup(TEAM)]] kernel void substitute(
    device const T* a, device const T* b, device T* x, constant Shape& shape,
    uint team [[threadgroup_position_in_grid]], uint t [[thread_index_in_threadgroup]]) {
  constexpr uint kBand = TEAM / kWidest;
  threadgroup T known[kWidest][kBand];
  const uint n = shape.rows, width = shape.columns, bands = (width + kBand - 1) / kBand;
  const uint own = min(t / kBand, n - 1), c = team % bands * kBand + t % kBand;
  const ulong line = ulong(team / bands) * n + (shape.upper ? n - 1 - own : own);
  const bool inside = t / kBand < n && c < width;
  // The row, in the order in which the unknowns are found.
  device const T* row = a + line * n + (shape.upper ? n - 1 : 0);
  const int way = shape.upper ? -1 : 1;
  const T pivot = row[way * int(own)];
  T rest = inside ? b[line * width + c] : T(Real(0));
  for (uint k = 0; k < n; ++k) {
    const T factor = row[way * int(k)];
    if (t / kBand == k) known[k][t % kBand] = rest = shape.unit ? rest : rest / pivot;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (own > k) rest = rest - factor * known[k][t % kBand];
  }
  if (inside) x[line * width + c] = rest;
}
