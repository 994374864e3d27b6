// Factorisations of many small matrices, or of the narrow panels of large ones. A matrix is given
// by its columns, so that neighbouring threads touch neighbouring memory. TEAM threads share one: a
// threadgroup, or a single thread. No loop's length depends on the values, but for a bound on
// Jacobi's sweeps, so NaN cannot make one hang.
//
// check: VALUE=float REAL=float TEAM=128
// check: VALUE=metalcore::complex<metalcore::f64> REAL=metalcore::f64 TEAM=1
#include <metalcore/math.h>

#include <metal_stdlib>
using namespace metal;
namespace math = metalcore::math;

using T = VALUE;
using Real = REAL;
using Complex = metalcore::complex<Real>;

struct Shape {
  uint rows, columns;
  uint upper, unit, band;  ///< For `substitute`.
};

inline Real re(Real x) { return x; }
inline Real re(Complex x) { return x.re; }
inline Real im(Real) { return Real(0); }
inline Real im(Complex x) { return x.im; }
inline Real conjugate(Real x) { return x; }
inline Complex conjugate(Complex x) { return Complex(x.re, -x.im); }
inline Real times(Real x, Real factor) { return x * factor; }
inline Complex times(Complex x, Real factor) { return Complex(x.re * factor, x.im * factor); }
inline Real size_of(T x) { return math::abs(re(x)) + math::abs(im(x)); }
inline Real squared(T x) { return re(conjugate(x) * x); }

/// A value, and where it is.
struct Entry {
  T value;
  uint place;
};

inline Entry joined(Entry a, Entry b, bool largest) {
  if (!largest) return {a.value + b.value, 0};
  const Real first = re(a.value), second = re(b.value);
  return second > first || (second == first && b.place < a.place) ? b : a;
}

#if TEAM > 1
#define JOIN_TEAM                     \
  threadgroup T team_values[TEAM];    \
  threadgroup uint team_places[TEAM]; \
  const Team team = {own % TEAM, team_values, team_places}
struct Team {
  uint lane;
  threadgroup T* values;
  threadgroup uint* places;
};
inline void meet() { threadgroup_barrier(mem_flags::mem_device | mem_flags::mem_threadgroup); }

/// The sum of the threads' entries, or the largest. They meet.
inline Entry across(Team team, Entry entry, bool largest) {
  for (uint reach = TEAM / 2; reach > 0; reach /= 2) {
    if (team.lane >= reach && team.lane < 2 * reach) {
      team.values[team.lane] = entry.value;
      team.places[team.lane] = entry.place;
    }
    meet();
    if (team.lane < reach) {
      entry =
          joined(entry, {team.values[team.lane + reach], team.places[team.lane + reach]}, largest);
    }
  }
  if (team.lane == 0) {
    team.values[0] = entry.value;
    team.places[0] = entry.place;
  }
  meet();
  return {team.values[0], team.places[0]};
}
#else
#define JOIN_TEAM const Team team = {0}
struct Team {
  uint lane;
};
inline void meet() {}
inline Entry across(Team, Entry entry, bool) { return entry; }
#endif

/// y -= factor x, from row `first` up to `last`.
inline void subtract(Team team, device T* y, device const T* x, T factor, ulong first, ulong last) {
  for (ulong i = first + team.lane; i < last; i += TEAM) y[i] = y[i] - factor * x[i];
}

inline Entry largest_of(Team team, device const T* column, uint first, uint last) {
  Entry best = {T(Real(0)), first};
  for (uint i = first + team.lane; i < last; i += TEAM) {
    best = joined(best, {T(size_of(column[i])), i}, true);
  }
  return across(team, best, true);
}

/// x: [batch, columns, rows], with no more columns than rows. out: [batch, columns + 1, rows + 1].
/// The last column says which row of x each row was, and ends with the permutation's sign.
kernel void lu(device const T* x, device T* out, constant Shape& shape,
               uint own [[thread_position_in_grid]]) {
  JOIN_TEAM;
  const ulong m = shape.rows, n = shape.columns, pitch = m + 1, matrix = own / TEAM;
  device T* a = out + matrix * (n + 1) * pitch;
  for (ulong j = 0; j <= n; ++j) {
    for (ulong i = team.lane; i <= m; i += TEAM) {
      a[j * pitch + i] = i == m   ? T(Real(1))
                         : j == n ? T(Real(uint(i)))
                                  : x[(matrix * n + j) * m + i];
    }
  }
  for (uint k = 0; k < n; ++k) {
    device T* column = a + k * pitch;
    meet();
    const uint chosen = largest_of(team, column, k, shape.rows).place;
    if (chosen != k) {
      for (ulong j = team.lane; j <= n; j += TEAM) {
        const T held = a[j * pitch + k];
        a[j * pitch + k] = a[j * pitch + chosen];
        a[j * pitch + chosen] = held;
      }
      if (team.lane == 0) a[n * pitch + m] = -T(a[n * pitch + m]);
    }
    meet();
    const T pivot = column[k];
    if (size_of(pivot) == Real(0)) continue;
    for (ulong i = k + 1 + team.lane; i < m; i += TEAM) column[i] = column[i] / pivot;
    for (ulong j = k + 1; j < n; ++j)
      subtract(team, a + j * pitch, column, a[j * pitch + k], k + 1, m);
  }
}

/// x, out: [batch, rows, rows]. A matrix that is not positive definite gets NaN on its diagonal.
kernel void cholesky(device const T* x, device T* out, constant Shape& shape,
                     uint own [[thread_position_in_grid]]) {
  JOIN_TEAM;
  const ulong n = shape.rows, start = ulong(own / TEAM) * n * n;
  device T* a = out + start;
  for (ulong k = 0; k < n; ++k) {
    device T* column = a + k * n;
    for (ulong i = team.lane; i < n; i += TEAM)
      column[i] = i < k ? T(Real(0)) : x[start + k * n + i];
    meet();
    for (ulong j = 0; j < k; ++j) subtract(team, column, a + j * n, conjugate(a[j * n + k]), k, n);
    meet();
    const Real square = re(column[k]);
    const Real root = square > Real(0) ? math::sqrt(square) : math::not_a_number<Real>();
    meet();
    for (ulong i = k + team.lane; i < n; i += TEAM) {
      column[i] = i == k ? T(root) : times(column[i], Real(1) / root);
    }
  }
}

/// x: [batch, columns, rows]. out: [batch, columns, rows + 1], as LAPACK leaves it: R,
/// Householder's vectors below it without their leading 1, and each one's factor tau at the end of
/// its column.
kernel void householder(device const T* x, device T* out, constant Shape& shape,
                        uint own [[thread_position_in_grid]]) {
  JOIN_TEAM;
  const ulong m = shape.rows, n = shape.columns, pitch = m + 1, matrix = own / TEAM;
  device T* a = out + matrix * n * pitch;
  for (ulong j = 0; j < n; ++j) {
    for (ulong i = team.lane; i <= m; i += TEAM) {
      a[j * pitch + i] = i == m ? T(Real(0)) : x[(matrix * n + j) * m + i];
    }
  }
  for (uint k = 0; k < n; ++k) {
    device T* v = a + k * pitch;
    meet();
    const T alpha = v[k];
    const Real below = re(largest_of(team, v, k + 1, shape.rows).value);
    if (below == Real(0) && im(alpha) == Real(0)) continue;
    const Real scale = below + size_of(alpha);
    Real squares = Real(0);
    for (ulong i = k + team.lane; i < m; i += TEAM) squares = squares + squared(v[i] / T(scale));
    const Real norm = scale * math::sqrt(re(across(team, {T(squares), 0}, false).value));
    const T beta = T(-math::copysign(norm, re(alpha))), tau = (beta - alpha) / beta;
    for (ulong i = k + 1 + team.lane; i < m; i += TEAM) v[i] = v[i] / (alpha - beta);
    if (team.lane == 0) {
      v[k] = beta;
      v[m] = tau;
    }
    for (ulong j = k + 1; j < n; ++j) {
      device T* y = a + j * pitch;
      T dot = team.lane == 0 ? y[k] : T(Real(0));
      for (ulong i = k + 1 + team.lane; i < m; i += TEAM) dot = dot + conjugate(v[i]) * y[i];
      const T factor = conjugate(tau) * across(team, {dot, 0}, false).value;
      subtract(team, y, v, factor, k + 1, m);
      if (team.lane == 0) y[k] = y[k] - factor;
    }
  }
}

/// Solves a x = b for triangular a: [batch, rows, rows], by rows. b, x: [batch, rows, columns]. A
/// thread has `band` columns of one system.
kernel void substitute(device const T* a, device const T* b, device T* x, constant Shape& shape,
                       uint own [[thread_position_in_grid]]) {
  const ulong n = shape.rows, width = shape.columns, bands = (width + shape.band - 1) / shape.band;
  const ulong matrix = own / bands, first = own % bands * shape.band;
  const ulong count = min(ulong(shape.band), width - first), start = matrix * n * width + first;
  for (ulong step = 0; step < n; ++step) {
    const ulong i = shape.upper ? n - 1 - step : step;
    device const T* row = a + (matrix * n + i) * n;
    device T* y = x + start + i * width;
    for (ulong c = 0; c < count; ++c) y[c] = b[start + i * width + c];
    for (ulong j = shape.upper ? i + 1 : 0; j < (shape.upper ? n : i); ++j) {
      const T factor = row[j];
      device const T* known = x + start + j * width;
      for (ulong c = 0; c < count; ++c) y[c] = y[c] - factor * known[c];
    }
    if (shape.unit) continue;
    const T pivot = row[i];
    for (ulong c = 0; c < count; ++c) y[c] = y[c] / pivot;
  }
}

constant constexpr uint kMostSweeps = 40;

inline Real epsilon() { return math::power_of_two<Real>(1 - math::Traits<Real>::digits()); }

/// What makes [[first, shared], [conj(shared), second]] diagonal. `shift` is what `second` gains.
struct Rotation {
  Real cosine, shift;
  T sine;
};

inline Rotation rotation_for(Real first, Real second, T shared) {
  const Real square = squared(shared), gap = (second - first) / Real(2);
  const Real slope = Real(1) / (gap + math::copysign(math::sqrt(gap * gap + square), gap));
  const Real cosine = Real(1) / math::sqrt(Real(1) + square * slope * slope);
  return {cosine, square * slope, times(shared, slope * cosine)};
}

inline void rotate(Rotation r, device T* p, device T* q, ulong count) {
  for (ulong i = 0; i < count; ++i) {
    const T u = p[i], v = q[i];
    p[i] = times(u, r.cosine) - conjugate(r.sine) * v;
    q[i] = times(v, r.cosine) + r.sine * u;
  }
}

/// Copies x: [batch, columns, rows] to out: [batch, columns, rows + columns], above an identity.
inline device T* above_identity(device const T* x, device T* out, ulong m, ulong n, ulong matrix) {
  device T* a = out + matrix * n * (m + n);
  for (ulong j = 0; j < n; ++j) {
    for (ulong i = 0; i < m + n; ++i) {
      a[j * (m + n) + i] = i < m ? x[(matrix * n + j) * m + i] : T(Real(i - m == j ? 1 : 0));
    }
  }
  return a;
}

/// Jacobi's method, with a thread for each Hermitian matrix, whose largest element is near 1. It
/// leaves a diagonal matrix above the eigenvectors.
kernel void diagonalize(device const T* x, device T* out, constant Shape& shape,
                        uint own [[thread_position_in_grid]]) {
  const ulong n = shape.rows, pitch = 2 * n;
  device T* a = above_identity(x, out, n, n, own);
  bool moved = true;
  for (uint sweep = 0; moved && sweep < kMostSweeps; ++sweep) {
    moved = false;
    for (ulong q = 1; q < n; ++q) {
      for (ulong p = 0; p < q; ++p) {
        device T *left = a + p * pitch, *right = a + q * pitch;
        const Real first = re(left[p]), second = re(right[q]);
        if (!(size_of(right[p]) >
              epsilon() * (math::abs(first) + math::abs(second) + epsilon()) / Real(8)))
          continue;
        moved = true;
        const Rotation r = rotation_for(first, second, right[p]);
        rotate(r, left, right, pitch);
        left[p] = T(first - r.shift);
        right[q] = T(second + r.shift);
        left[q] = T(Real(0));
        right[p] = T(Real(0));
        for (ulong j = 0; j < n; ++j) {
          a[j * pitch + p] = conjugate(left[j]);
          a[j * pitch + q] = conjugate(right[j]);
        }
      }
    }
  }
}

/// One-sided Jacobi, likewise. It leaves orthogonal columns above the right singular vectors.
kernel void orthogonalize(device const T* x, device T* out, constant Shape& shape,
                          uint own [[thread_position_in_grid]]) {
  const ulong m = shape.rows, n = shape.columns, pitch = m + n;
  device T* a = above_identity(x, out, m, n, own);
  const Real tiny = epsilon() * epsilon();
  bool moved = true;
  for (uint sweep = 0; moved && sweep < kMostSweeps; ++sweep) {
    moved = false;
    for (ulong q = 1; q < n; ++q) {
      for (ulong p = 0; p < q; ++p) {
        device T *left = a + p * pitch, *right = a + q * pitch;
        Real first = Real(0), second = Real(0);
        T shared = T(Real(0));
        for (ulong i = 0; i < m; ++i) {
          first = first + squared(left[i]);
          second = second + squared(right[i]);
          shared = shared + conjugate(left[i]) * right[i];
        }
        if (!(squared(shared) > Real(4) * tiny * (first * second + tiny * tiny / epsilon())))
          continue;
        moved = true;
        rotate(rotation_for(first, second, shared), left, right, pitch);
      }
    }
  }
}
