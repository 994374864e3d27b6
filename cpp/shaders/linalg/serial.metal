// The factorisations of entries.h, and Jacobi's methods, with a thread for each matrix. With ROWS
// and COLUMNS other than 0 the sizes are compiled in, and the thread works in its own memory.
//
// check: VALUE=float REAL=float ROWS=9 COLUMNS=8
// check: VALUE=metalcore::complex<metalcore::f64> REAL=metalcore::f64 ROWS=0 COLUMNS=0
#include <metalcore/linalg/entries.h>

#if ROWS
using Size = uint;
#define HELD thread
#define SIZES constexpr Size m = ROWS, n = COLUMNS
#define WORKSPACE(count) T a[count]
inline void put_back(thread const T* a, device T* out, ulong matrix, Size count) {
  for (Size i = 0; i < count; ++i) out[matrix * count + i] = a[i];
}
#else
using Size = ulong;
#define HELD device
#define SIZES const Size m = shape.rows, n = shape.columns
#define WORKSPACE(count) device T* a = out + own * (count)
inline void put_back(device const T*, device T*, ulong, Size) {}
#endif

/// y -= factor x, from row `first` up to `last`.
inline void subtract(HELD T* y, HELD const T* x, T factor, Size first, Size last) {
  for (Size i = first; i < last; ++i) y[i] = y[i] - factor * x[i];
}

/// Takes from column `k`, from its diagonal down, each column `j` before it times `factor(j)`.
template <typename Factor>
inline void eliminate(HELD T* a, Size pitch, Size k, Size rows, Factor factor) {
  HELD T* y = a + k * pitch;
  Size j = 0;
  for (; j + 4 <= k; j += 4) {
    HELD const T* x = a + j * pitch;
    const T p = factor(j), q = factor(j + 1), r = factor(j + 2), s = factor(j + 3);
    for (Size i = k; i < rows; ++i) {
      y[i] = y[i] - p * x[i] - q * x[pitch + i] - r * x[2 * pitch + i] - s * x[3 * pitch + i];
    }
  }
  for (; j < k; ++j) subtract(y, a + j * pitch, factor(j), k, rows);
}

struct Above {
  HELD const T* column;
  T operator()(Size j) const { return column[j]; }
};

struct Beside {
  HELD const T* row;
  Size pitch;
  T operator()(Size j) const { return conjugate(row[j * pitch]); }
};

inline Size largest_of(HELD const T* column, Size first, Size last) {
  Size place = first;
  Real best = Real(0);
  for (Size i = first; i < last; ++i) {
    const Real size = size_of(column[i]);
    if (size > best) best = size, place = i;
  }
  return place;
}

kernel void lu(device const T* x, device T* out, constant Shape& shape,
               uint own [[thread_position_in_grid]]) {
  SIZES;
  const Size pitch = m + 1;
  WORKSPACE((n + 1) * (m + 1));
  for (Size j = 0; j < n; ++j) {
    for (Size i = 0; i < m; ++i) a[j * pitch + i] = x[(ulong(own) * n + j) * m + i];
  }
  for (Size i = 0; i < m; ++i) a[n * pitch + i] = T(Real(uint(i)));
  for (Size j = 0; j <= n; ++j) a[j * pitch + m] = T(Real(1));
  for (Size k = 0; k < n; ++k) {
    HELD T* column = a + k * pitch;
    for (Size j = 0; j < k; ++j) subtract(column, a + j * pitch, column[j], j + 1, k);
    eliminate(a, pitch, k, m, Above{column});
    const Size chosen = largest_of(column, k, m);
    if (chosen != k) {
      for (Size j = 0; j <= n; ++j) {
        const T held = a[j * pitch + k];
        a[j * pitch + k] = a[j * pitch + chosen];
        a[j * pitch + chosen] = held;
      }
      a[n * pitch + m] = -T(a[n * pitch + m]);
    }
    const T pivot = column[k];
    if (size_of(pivot) == Real(0)) continue;
    for (Size i = k + 1; i < m; ++i) column[i] = column[i] / pivot;
  }
  put_back(a, out, own, (n + 1) * pitch);
}

kernel void cholesky(device const T* x, device T* out, constant Shape& shape,
                     uint own [[thread_position_in_grid]]) {
  SIZES;
  WORKSPACE(n * m);
  for (Size k = 0; k < n; ++k) {
    HELD T* column = a + k * m;
    for (Size i = 0; i < k; ++i) column[i] = T(Real(0));
    for (Size i = k; i < m; ++i) column[i] = x[(ulong(own) * n + k) * m + i];
    eliminate(a, m, k, m, Beside{a + k, m});
    const Real root = root_of(re(column[k])), inverse = Real(1) / root;
    column[k] = T(root);
    for (Size i = k + 1; i < m; ++i) column[i] = times(column[i], inverse);
  }
  put_back(a, out, own, n * m);
}

/// Of conj(x) y. Its eight running sums are independent, and so make one vector.
inline T dot_of(HELD const T* x, HELD const T* y, Size first, Size last) {
  T sums[8];
  for (Size s = 0; s < 8; ++s) sums[s] = T(Real(0));
  Size i = first;
  for (; i + 8 <= last; i += 8) {
    for (Size s = 0; s < 8; ++s) sums[s] = sums[s] + conjugate(x[i + s]) * y[i + s];
  }
  T total =
      ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
  for (; i < last; ++i) total = total + conjugate(x[i]) * y[i];
  return total;
}

kernel void householder(device const T* x, device T* out, constant Shape& shape,
                        uint own [[thread_position_in_grid]]) {
  SIZES;
  const Size pitch = m + 1;
  WORKSPACE(n * (m + 1));
  for (Size j = 0; j < n; ++j) {
    for (Size i = 0; i < m; ++i) a[j * pitch + i] = x[(ulong(own) * n + j) * m + i];
    a[j * pitch + m] = T(Real(0));
  }
  for (Size k = 0; k < n; ++k) {
    HELD T* v = a + k * pitch;
    const T alpha = v[k];
    const Real below = k + 1 < m ? size_of(v[largest_of(v, k + 1, m)]) : Real(0);
    if (below == Real(0) && im(alpha) == Real(0)) continue;
    const Real scale = below + size_of(alpha);
    Real squares = Real(0);
    for (Size i = k; i < m; ++i) squares = squares + squared(v[i] / T(scale));
    const Reflection r = reflection_for(alpha, scale * math::sqrt(squares));
    for (Size i = k + 1; i < m; ++i) v[i] = v[i] / (alpha - r.beta);
    v[k] = r.beta;
    v[m] = r.tau;
    for (Size j = k + 1; j < n; ++j) {
      HELD T* y = a + j * pitch;
      const T factor = conjugate(r.tau) * (y[k] + dot_of(v, y, k + 1, m));
      subtract(y, v, factor, k + 1, m);
      y[k] = y[k] - factor;
    }
  }
  put_back(a, out, own, n * pitch);
}

/// A thread has `band` columns of one system; with ROWS, one.
kernel void substitute(device const T* a, device const T* b, device T* x, constant Shape& shape,
                       uint own [[thread_position_in_grid]]) {
#if ROWS
  constexpr uint n = ROWS;
  const ulong width = shape.columns, matrix = own / shape.columns;
  const ulong start = matrix * n * width + own % shape.columns;
  T y[n];
  for (uint step = 0; step < n; ++step) {
    const uint i = shape.upper ? n - 1 - step : step;
    device const T* row = a + (matrix * n + i) * n;
    T rest = b[start + i * width];
    for (uint j = 0; j < step; ++j) rest = rest - row[shape.upper ? n - 1 - j : j] * y[j];
    x[start + i * width] = y[step] = shape.unit ? rest : rest / row[i];
  }
#else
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
#endif
}

#if ROWS > COLUMNS
/// Gaussian elimination in registers. x: [batch, COLUMNS, ROWS] has each equation with its right
/// sides. out: [batch, COLUMNS, ROWS - COLUMNS + 1] has each unknown's pivot, and then its values.
kernel void solve(device const T* x, device T* out, constant Shape& shape,
                  uint own [[thread_position_in_grid]]) {
  constexpr uint n = COLUMNS, width = ROWS, kept = width - n + 1;
  T a[n][width];
#pragma unroll
  for (uint e = 0; e < n * width; ++e) a[e / width][e % width] = x[ulong(own) * n * width + e];
#pragma unroll
  for (uint k = 0; k < n; ++k) {
#pragma unroll
    for (uint i = k + 1; i < n; ++i) {
      const bool larger = size_of(a[i][k]) > size_of(a[k][k]);
#pragma unroll
      for (uint j = k; j < width; ++j) {
        const T upper = a[k][j], lower = a[i][j];
        a[k][j] = larger ? lower : upper;
        a[i][j] = larger ? upper : lower;
      }
    }
#pragma unroll
    for (uint i = k + 1; i < n; ++i) {
      const T factor = a[i][k] / a[k][k];
#pragma unroll
      for (uint j = k + 1; j < width; ++j) a[i][j] = a[i][j] - factor * a[k][j];
    }
  }
#pragma unroll
  for (uint step = 0; step < n; ++step) {
    const uint i = n - 1 - step;
    device T* row = out + (ulong(own) * n + i) * kept;
    row[0] = a[i][i];
#pragma unroll
    for (uint j = n; j < width; ++j) {
#pragma unroll
      for (uint k = i + 1; k < n; ++k) a[i][j] = a[i][j] - a[i][k] * a[k][j];
      row[1 + j - n] = a[i][j] = a[i][j] / a[i][i];
    }
  }
}
#endif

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

inline void rotate(Rotation r, HELD T* p, HELD T* q, Size count) {
  for (Size i = 0; i < count; ++i) {
    const T u = p[i], v = q[i];
    p[i] = times(u, r.cosine) - conjugate(r.sine) * v;
    q[i] = times(v, r.cosine) + r.sine * u;
  }
}

/// Copies x: [columns, rows] to a: [columns, rows + columns], above an identity.
inline void above_identity(device const T* x, HELD T* a, Size m, Size n) {
  for (Size j = 0; j < n; ++j) {
    for (Size i = 0; i < m; ++i) a[j * (m + n) + i] = x[j * m + i];
    for (Size i = 0; i < n; ++i) a[j * (m + n) + m + i] = T(Real(i == j ? 1 : 0));
  }
}

/// The columns of a sweep's rotation number `turn`, of n (n - 1) / 2. As in a tournament, those of
/// one round have none in common, so the processor can work on them at once.
struct Pair {
  Size p, q;
};

inline Pair pair_at(Size turn, Size n) {
  const Size odd = (n - 1) | 1, round = turn / (n / 2), seat = turn % (n / 2) + n % 2;
  return {(round + seat) % odd, seat ? (round + odd - seat) % odd : odd};
}

/// Jacobi's method, for Hermitian matrices whose largest element is near 1. It leaves a diagonal
/// matrix above the eigenvectors.
kernel void diagonalize(device const T* x, device T* out, constant Shape& shape,
                        uint own [[thread_position_in_grid]]) {
  SIZES;
  const Size pitch = m + n;
  WORKSPACE(n * (m + n));
  above_identity(x + ulong(own) * n * m, a, m, n);
  bool moved = true;
  for (uint sweep = 0; moved && sweep < kMostSweeps; ++sweep) {
    moved = false;
#if ROWS && ROWS <= 8
#pragma unroll
#endif
    for (Size turn = 0; turn < n * (n - 1) / 2; ++turn) {
      const Pair pair = pair_at(turn, n);
      const Size p = pair.p, q = pair.q;
      HELD T *left = a + p * pitch, *right = a + q * pitch;
      const Real first = re(left[p]), second = re(right[q]);
      const Real negligible = epsilon() * (math::abs(first) + math::abs(second) + epsilon());
      if (!(size_of(right[p]) > negligible / Real(8))) continue;
      moved = true;
      const Rotation r = rotation_for(first, second, right[p]);
      rotate(r, left, right, pitch);
      left[p] = T(first - r.shift);
      right[q] = T(second + r.shift);
      left[q] = T(Real(0));
      right[p] = T(Real(0));
      for (Size j = 0; j < n; ++j) {
        a[j * pitch + p] = conjugate(left[j]);
        a[j * pitch + q] = conjugate(right[j]);
      }
    }
  }
  put_back(a, out, own, n * pitch);
}

/// One-sided Jacobi, likewise. It leaves orthogonal columns above the right singular vectors.
kernel void orthogonalize(device const T* x, device T* out, constant Shape& shape,
                          uint own [[thread_position_in_grid]]) {
  SIZES;
  const Size pitch = m + n;
  WORKSPACE(n * (m + n));
  above_identity(x + ulong(own) * n * m, a, m, n);
  const Real tiny = epsilon() * epsilon();
  bool moved = true;
  for (uint sweep = 0; moved && sweep < kMostSweeps; ++sweep) {
    moved = false;
#if ROWS && ROWS <= 8
#pragma unroll
#endif
    for (Size turn = 0; turn < n * (n - 1) / 2; ++turn) {
      const Pair pair = pair_at(turn, n);
      HELD T *left = a + pair.p * pitch, *right = a + pair.q * pitch;
      const Real first = re(dot_of(left, left, 0, m)), second = re(dot_of(right, right, 0, m));
      const T shared = dot_of(left, right, 0, m);
      const Real negligible = Real(4) * tiny * (first * second + tiny * tiny / epsilon());
      if (!(squared(shared) > negligible)) continue;
      moved = true;
      rotate(rotation_for(first, second, shared), left, right, pitch);
    }
  }
  put_back(a, out, own, n * pitch);
}
