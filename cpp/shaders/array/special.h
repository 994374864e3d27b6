// Special functions of float and f64. Every coefficient is a ratio of small integers, so one
// definition serves both precisions.
#pragma once
#include <metalcore/math.h>

namespace metalcore {
namespace array {
namespace special {

template <typename Real>
inline Real ratio(int top, int bottom) {
  return Real(top) / Real(bottom);
}
template <typename Real>
inline Real pi() {
  return Real(2) * math::Constants<Real>::half_pi();
}
template <typename Real>
inline bool is_negligible(Real term, Real sum) {
  return !(math::abs(term) >
           math::abs(sum) * math::power_of_two<Real>(-math::Traits<Real>::digits()));
}

template <typename Real>
inline Real erf(Real x) {
  return math::erf(x);
}

template <typename Real>
inline Real erfc(Real x) {
  if (!(x >= Real(1))) return Real(1) - math::erf(x);
  if (x > Real(28)) return Real(0);
  Real scaled;
  if (x < Real(3)) {
    scaled = math::fitted::scaled_erfc((x - Real(2)) / (x + Real(2)));
  } else {
    // Laplace's continued fraction.
    Real tail = x;
    for (int k = math::Traits<Real>::digits() * 3 / 4; k > 0; --k)
      tail = x + ratio<Real>(k, 2) / tail;
    scaled = Real(1) / (tail * math::sqrt(pi<Real>()));
  }
  const Real square = x * x;
  return math::exp(-square) * (scaled * (Real(1) - math::fma(x, x, -square)));
}

/// Winitzki's estimate, refined by Halley's method.
template <typename Real>
inline Real erfinv(Real y) {
  const Real size = math::abs(y), a = ratio<Real>(147, 1000);
  if (!(size < Real(1)))
    return size == Real(1) ? y * math::infinity<Real>() : math::not_a_number<Real>();
  const Real depth = -math::log((Real(1) - size) * (Real(1) + size));
  const Real b = Real(2) / (pi<Real>() * a) - depth / Real(2);
  Real x = math::sqrt(math::abs(math::sqrt(b * b + depth / a) - b));
  if (size < ratio<Real>(1, 16)) x = size * ratio<Real>(8, 9);
  for (int step = 0; step < 3; ++step) {
    const Real miss =
        size < ratio<Real>(1, 2) ? math::erf(x) - size : (Real(1) - size) - special::erfc(x);
    const Real newton = miss * math::exp(x * x) * math::sqrt(pi<Real>()) / Real(2);
    x = x - newton / (Real(1) + x * newton);
  }
  return math::copysign(x, y);
}

/// The sum over k from 1 of B(2k) x^(-2k), divided by 2k (2k - 1), 2k or 1 for `order` 0, 1 or 2.
/// It is the tail of Stirling's series and of its derivatives, for x of at least 10.
template <typename Real>
inline Real bernoulli_tail(Real x, int order) {
  const int tops[] = {1, -1, 1, -1, 5, -691, 7, -3617},
            bottoms[] = {6, 30, 42, 30, 66, 2730, 6, 510};
  const Real step = Real(1) / (x * x);
  Real sum = Real(0);
  for (int k = 8; k > 0; --k) {
    const int divisor = order == 0 ? 2 * k * (2 * k - 1) : order == 1 ? 2 * k : 1;
    sum = (sum + ratio<Real>(tops[k - 1], bottoms[k - 1] * divisor)) * step;
  }
  return sum;
}

/// log Γ(root + z), for a root of 1 or 2. Each term vanishes with z, which keeps its digits there.
template <typename Real>
inline Real gammaln_near(int root, Real z) {
  const Real far = Real(11), x = far + z;
  Real growth = Real(0);
  for (int k = root; k < 11; ++k) growth = growth + (z / Real(k)) * (Real(1) + growth);
  return (x - ratio<Real>(1, 2)) * math::log1p(z / far) + z * (math::log(far) - Real(1)) -
         math::log1p(growth) + (x * bernoulli_tail(x, 0) - far * bernoulli_tail(far, 0));
}

template <typename Real>
inline Real positive_gammaln(Real x) {
  const Real middle = ratio<Real>(1, 2);
  if (!(x < Real(10))) {
    return (x - middle) * (math::log(x) - Real(1)) - middle +
           middle * math::log(Real(2) * pi<Real>()) + x * bernoulli_tail(x, 0);
  }
  if (x < middle) return gammaln_near(1, x) - math::log(x);
  if (x < Real(1) + middle) return gammaln_near(1, x - Real(1));
  Real product = Real(1);
  while (x > Real(2) + middle) {
    x = x - Real(1);
    product = product * x;
  }
  return gammaln_near(2, x - Real(2)) + math::log(product);
}

/// π times the distance from the nearest integer.
template <typename Real>
inline Real half_turns(Real x) {
  return pi<Real>() * (x - math::round(x));
}

template <typename Real>
inline Real gammaln(Real x) {
  if (math::isinf(x)) return x;
  if (!(x < Real(0))) return positive_gammaln(x);
  return math::log(pi<Real>()) - math::log(math::abs(math::sin(half_turns(x)))) -
         positive_gammaln(Real(1) - x);
}

template <typename Real>
inline Real positive_gamma(Real x) {
  Real product = Real(1);
  if (x == math::floor(x) && x >= Real(1) && x < Real(24)) {
    for (Real k = Real(2); k < x; k = k + Real(1)) product = product * k;
    return product;
  }
  for (; x < Real(10); x = x + Real(1)) product = product * x;
  // In halves, since the whole power overflows before the result does.
  const Real root = math::pow(x, (x - ratio<Real>(1, 2)) / Real(2));
  if (math::isinf(root)) return root;
  const Real rest = math::sqrt(Real(2) * pi<Real>()) * math::exp(x * bernoulli_tail(x, 0));
  return root * math::exp(-x) * rest * root / product;
}

template <typename Real>
inline Real gamma(Real x) {
  if (!(x < Real(0))) return positive_gamma(x);
  if (x == math::floor(x)) return math::not_a_number<Real>();
  const Real half_nearest = math::round(x) / Real(2);
  const Real turn = half_nearest == math::floor(half_nearest) ? -pi<Real>() : pi<Real>();
  return turn / math::sin(half_turns(x)) / (x * positive_gamma(-x));
}

template <typename Real>
inline Real digamma(Real x) {
  Real sum = Real(0);
  if (x < Real(0)) {
    if (x == math::floor(x)) return math::not_a_number<Real>();
    sum = -pi<Real>() / math::tan(half_turns(x));
    x = Real(1) - x;
  }
  for (; x < Real(10); x = x + Real(1)) sum = sum - Real(1) / x;
  return sum + math::log(x) - Real(1) / (Real(2) * x) - bernoulli_tail(x, 1);
}

template <typename Real>
inline Real trigamma(Real x) {
  const bool reflected = x < Real(0);
  const Real pole = pi<Real>() / math::sin(half_turns(x));
  Real sum = Real(0);
  for (x = reflected ? Real(1) - x : x; x < Real(10); x = x + Real(1))
    sum = sum + Real(1) / (x * x);
  sum = sum + (Real(1) + Real(1) / (Real(2) * x) + bernoulli_tail(x, 2)) / x;
  return reflected ? pole * pole - sum : sum;
}

/// The power series of I, or with a `sign` of -1 of J, of order 0 or 1.
template <typename Real>
inline Real bessel_series(int order, int sign, Real x) {
  Real term = order ? x / Real(2) : Real(1), sum = term;
  for (int k = 1; k < 64 && !is_negligible(term, sum); ++k) {
    term = term * x * x / Real(4 * sign * k * (k + order));
    sum = sum + term;
  }
  return sum;
}

/// Term k of Hankel's expansion, over term k - 1.
template <typename Real>
inline Real hankel_step(int order, int k, Real x) {
  return ratio<Real>(4 * order - (2 * k - 1) * (2 * k - 1), 8 * k) / x;
}

template <typename Real>
inline Real bessel_i(int order, Real signed_x) {
  const Real x = math::abs(signed_x);
  if (!(x > Real(20))) return x == x ? bessel_series(order, 1, signed_x) : x;
  Real term = Real(1), sum = term;
  for (int k = 1; k < 40 && !is_negligible(term, sum); ++k) {
    term = -term * hankel_step(order, k, x);
    sum = sum + term;
  }
  const Real root = math::exp(x / Real(2));
  const Real size = root * (sum / math::sqrt(Real(2) * pi<Real>() * x)) * root;
  return order ? math::copysign(size, signed_x) : size;
}

template <typename Real>
inline Real bessel_j(int order, Real signed_x) {
  const Real x = math::abs(signed_x);
  if (x < Real(2)) return bessel_series(order, -1, signed_x);
  Real value;
  if (x < Real(25)) {
    // Miller's recurrence downward, scaled so that J0 + 2 J2 + 2 J4 + ... = 1.
    Real odd = Real(0), even = Real(1), sum = Real(0);
    for (int n = 2 * int(x * ratio<Real>(3, 4)) + 24; n > 0; n -= 2) {
      sum = sum + Real(2) * even;
      odd = Real(2 * n) / x * even - odd;
      even = Real(2 * n - 2) / x * odd - even;
    }
    value = (order ? odd : even) / (sum + even);
  } else {
    Real term = Real(1), p = term, q = Real(0);
    for (int k = 1; k < 40 && !is_negligible(term, p); k += 2) {
      term = term * hankel_step(order, k, x);
      q = q + term;
      term = -term * hankel_step(order, k + 1, x);
      p = p + term;
    }
    const Real s = math::sin(x), c = math::cos(x);
    value = order ? p * (s - c) + q * (s + c) : p * (s + c) - q * (s - c);
    value = value / math::sqrt(x) / math::sqrt(pi<Real>());
  }
  return order && signed_x < Real(0) ? -value : +value;
}

template <typename Real>
inline Real i0(Real x) {
  return bessel_i(0, x);
}
template <typename Real>
inline Real i1(Real x) {
  return bessel_i(1, x);
}
template <typename Real>
inline Real j0(Real x) {
  return bessel_j(0, x);
}
template <typename Real>
inline Real j1(Real x) {
  return bessel_j(1, x);
}

}  // namespace special
}  // namespace array
}  // namespace metalcore
