// The factorisations of entries.h for at most 64 columns, and systems of at most 64 rows, by
// threadgroups of TEAM threads, a power of two from 64.
//
// check: VALUE=float REAL=float TEAM=1024
// check: VALUE=metalcore::complex<metalcore::f64> REAL=metalcore::f64 TEAM=64
#include <metalcore/array/teams.h>
#include <metalcore/linalg/entries.h>

using metalcore::array::team_total;
using Placed = metalcore::array::fold::Placed<Real>;
using Largest = metalcore::array::fold::argmax<Real>;
using Sum = metalcore::array::fold::sum<T>;

constant constexpr uint kWidest = 64, kGroups = TEAM / 32;

inline void meet() { threadgroup_barrier(mem_flags::mem_device | mem_flags::mem_threadgroup); }

/// A threadgroup for each matrix. In Crout's order, a step reads the columns before its own and
/// writes only that, and one row of U.
[[max_total_threads_per_threadgroup(TEAM)]] kernel void lu(device const T* x, device T* out,
                                                           constant Shape& shape,
                                                           uint matrix
                                                           [[threadgroup_position_in_grid]],
                                                           uint t [[thread_index_in_threadgroup]]) {
  threadgroup Placed shared[kGroups];
  threadgroup T above[kWidest];
  const ulong m = shape.rows, n = shape.columns, pitch = m + 1;
  device T* a = out + matrix * (n + 1) * pitch;
  for (ulong i = t; i < m; i += TEAM) {
    for (ulong j = 0; j < n; ++j) a[j * pitch + i] = x[(matrix * n + j) * m + i];
    a[n * pitch + i] = T(Real(uint(i)));
  }
  for (ulong j = t; j <= n; j += TEAM) a[j * pitch + m] = T(Real(1));
  meet();
  for (uint k = 0; k < n; ++k) {
    device T* column = a + k * pitch;
    Placed best = {Real(-1), long(m)};
    for (ulong i = k + t; i < m; i += TEAM) {
      T rest = column[i];
#pragma unroll 8
      for (uint j = 0; j < k; ++j) rest = rest - a[j * pitch + i] * above[j];
      column[i] = rest;
      best = Largest::extend(best, size_of(rest), long(i));
    }
    const ulong chosen = team_total<Largest, TEAM>(best, shared, t).place;
    meet();
    for (ulong j = t; j <= n && chosen != k; j += TEAM) {
      const T held = a[j * pitch + k];
      a[j * pitch + k] = a[j * pitch + chosen];
      a[j * pitch + chosen] = held;
      if (j == n) a[n * pitch + m] = -T(a[n * pitch + m]);
    }
    meet();
    const T pivot = column[k];
    for (ulong i = k + 1 + t; i < m && size_of(pivot) != Real(0); i += TEAM) {
      column[i] = column[i] / pivot;
    }
    for (uint j = k + 1 + t / 32; j < n; j += kGroups) {
      device T* later = a + j * pitch;
      T sum = T(Real(0));
      for (uint i = t % 32; i < k; i += 32) {
        sum = sum + a[i * pitch + k] * later[i];
        if (j == k + 1) above[i] = later[i];
      }
      sum = team_total<Sum, 32>(sum);
      if (t % 32) continue;
      later[k] = later[k] - sum;
      if (j == k + 1) above[k] = later[k];
    }
    meet();
  }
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
