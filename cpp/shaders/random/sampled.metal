// The distributions that need a loop, in f64. out: [count]. parameters: [3, count], or [3] if
// `shared`. A thread makes one element. Its attempt t takes block `element + 2^44 t` of the draw.
// Parameters outside a distribution's domain give NaN.
//
// check: SAMPLER=gamma
// check: SAMPLER=hypergeometric
#include <metalcore/array/special.h>
#include <metalcore/random/stream.h>

#include <metal_stdlib>
using namespace metal;

namespace samplers {
namespace math = metalcore::math;
using metalcore::f64;

inline f64 ratio(int top, int bottom) { return f64(top) / f64(bottom); }
inline f64 pi() { return metalcore::array::special::pi<f64>(); }
inline f64 nothing() { return math::not_a_number<f64>(); }
inline f64 log_factorial(f64 n) { return metalcore::array::special::positive_gammaln(n + f64(1)); }

constant constexpr uint kMostAttempts = 1024;

struct Source {
  Draw draw;
  ulong element;
};

/// Uniform numbers strictly between 0 and 1.
struct Pair {
  f64 u, v;
};

inline f64 open_unit(uint low, uint high) {
  return f64(joined(low, high) >> 11 | 1) * math::power_of_two<f64>(-53);
}

inline Pair pair_of(Source source, uint attempt) {
  const uint4 bits = random_block(source.draw, source.element + (ulong(attempt) << 44));
  return {open_unit(bits.x, bits.y), open_unit(bits.z, bits.w)};
}

/// Marsaglia and Tsang's method. A shape below 1 is raised by 1, and the result scaled back.
inline f64 gamma(Source source, f64 shape, f64, f64) {
  if (!(shape > f64(0))) return shape == f64(0) ? f64(0) : nothing();
  const bool small = shape < f64(1);
  const f64 d = shape + ratio(small ? 2 : -1, 3), c = f64(1) / math::sqrt(f64(9) * d);
  for (uint attempt = 0; attempt < kMostAttempts; attempt += 2) {
    const Pair p = pair_of(source, attempt), q = pair_of(source, attempt + 1);
    const f64 x = math::sqrt(f64(-2) * math::log(p.u)) * math::cos(f64(2) * pi() * p.v);
    const f64 root = f64(1) + c * x, v = root * root * root;
    if (root > f64(0) && math::log(q.u) < x * x / f64(2) + d * (f64(1) - v + math::log(v))) {
      return small ? d * v * math::exp(math::log(q.v) / shape) : d * v;
    }
  }
  return nothing();
}

/// By inversion for a small mean, else by Hörmann's transformed rejection.
inline f64 poisson(Source source, f64 mean, f64, f64) {
  if (!(mean >= f64(0))) return nothing();
  if (mean < f64(10)) {
    f64 left = pair_of(source, 0).u, mass = math::exp(-mean);
    int k = 0;
    while (left > mass && k < 100) {
      left = left - mass;
      mass = mass * mean / f64(++k);
    }
    return f64(k);
  }
  const f64 b = ratio(931, 1000) + ratio(253, 100) * math::sqrt(mean);
  const f64 a = ratio(2483, 100000) * b - ratio(59, 1000);
  const f64 hat = ratio(11239, 10000) + ratio(11328, 10000) / (b - ratio(34, 10));
  const f64 squeeze = ratio(9277, 10000) - ratio(36224, 10000) / (b - f64(2));
  for (uint attempt = 0; attempt < kMostAttempts; ++attempt) {
    const Pair p = pair_of(source, attempt);
    const f64 u = p.u - ratio(1, 2), edge = ratio(1, 2) - math::abs(u);
    const f64 k = math::floor((f64(2) * a / edge + b) * u + mean + ratio(43, 100));
    if (edge >= ratio(7, 100) && p.v <= squeeze) return k;
    if (k >= f64(0) && math::log(p.v * hat / (a / (edge * edge) + b)) <=
                           k * math::log(mean) - mean - log_factorial(k)) {
      return k;
    }
  }
  return nothing();
}

/// Likewise, for a chance of at most a half.
inline f64 rare_successes(Source source, f64 n, f64 chance) {
  const f64 odds = chance / (f64(1) - chance);
  if (n * chance < f64(10)) {
    f64 left = pair_of(source, 0).u, mass = math::exp(n * math::log1p(-chance)), k = f64(0);
    while (left > mass && k < n && k < f64(100)) {
      left = left - mass;
      mass = mass * odds * (n - k) / (k + f64(1));
      k = k + f64(1);
    }
    return k;
  }
  const f64 spread = math::sqrt(n * chance * (f64(1) - chance));
  const f64 b = ratio(115, 100) + ratio(253, 100) * spread;
  const f64 a = ratio(248, 10000) * b - ratio(873, 10000) + chance / f64(100);
  const f64 hat = (ratio(283, 100) + ratio(51, 10) / b) * spread;
  const f64 squeeze = ratio(92, 100) - ratio(42, 10) / b, mode = math::floor((n + f64(1)) * chance);
  for (uint attempt = 0; attempt < kMostAttempts; ++attempt) {
    const Pair p = pair_of(source, attempt);
    const f64 u = p.u - ratio(1, 2), edge = ratio(1, 2) - math::abs(u);
    const f64 k = math::floor((f64(2) * a / edge + b) * u + n * chance + ratio(1, 2));
    if (k < f64(0) || k > n) continue;
    if (edge >= ratio(7, 100) && p.v <= squeeze) return k;
    const f64 height = log_factorial(mode) - log_factorial(k) + log_factorial(n - mode) -
                       log_factorial(n - k) + (k - mode) * math::log(odds);
    if (math::log(p.v * hat / (a / (edge * edge) + b)) <= height) return k;
  }
  return nothing();
}

inline f64 binomial(Source source, f64 n, f64 chance, f64) {
  if (!(n >= f64(0) && chance >= f64(0) && chance <= f64(1))) return nothing();
  if (chance <= ratio(1, 2)) return rare_successes(source, n, chance);
  return n - rare_successes(source, n, f64(1) - chance);
}

inline f64 log_choose(f64 n, f64 k) {
  return log_factorial(n) - log_factorial(k) - log_factorial(n - k);
}

/// By inversion, outward from the mode.
inline f64 hypergeometric(Source source, f64 good, f64 bad, f64 taken) {
  const f64 one = f64(1), zero = f64(0), all = good + bad;
  if (!(good >= zero && bad >= zero && taken >= zero && taken <= all && all < f64(2000000000))) {
    return nothing();
  }
  const f64 mode = math::floor((taken + one) * (good + one) / (all + f64(2))), spare = bad - taken;
  const f64 peak =
      math::exp(log_choose(good, mode) + log_choose(bad, taken - mode) - log_choose(all, taken));
  f64 left = pair_of(source, 0).u - peak, up = mode, down = mode, above = peak, below = peak;
  while (left > zero && above + below > math::power_of_two<f64>(-70)) {
    above = above * (good - up) * (taken - up) / ((up + one) * (spare + up + one));
    up = up + one;
    left = left - above;
    if (left <= zero) return up;
    below = below * down * (spare + down) / ((good - down + one) * (taken - down + one));
    down = down - one;
    left = left - below;
    if (left <= zero) return down;
  }
  return mode;
}

/// Best and Fisher's method, about 0. Their envelope has no digits left at the two extremes, where
/// the distribution is uniform or normal.
inline f64 vonmises(Source source, f64 kappa, f64, f64) {
  if (!(kappa >= f64(0))) return nothing();
  const f64 one = f64(1);
  const Pair first = pair_of(source, 0);
  if (kappa < math::power_of_two<f64>(-30)) return pi() * (f64(2) * first.u - one);
  if (kappa > math::power_of_two<f64>(26)) {
    return math::sqrt(f64(-2) * math::log(first.u) / kappa) * math::cos(f64(2) * pi() * first.v);
  }
  const f64 half_width = one / (f64(2) * kappa), r = half_width + math::hypot(one, half_width);
  for (uint attempt = 0; attempt < kMostAttempts; ++attempt) {
    const Pair p = pair_of(source, attempt);
    const f64 turn = pi() * (f64(2) * p.u - one), z = math::cos(turn);
    const f64 f = (one + r * z) / (r + z), c = kappa * (r - f);
    if (math::log(c / p.v) + one >= c) {
      return math::copysign(math::acos(math::abs(f) < one ? f : math::copysign(one, f)), turn);
    }
  }
  return nothing();
}

/// Devroye's rejection from a Pareto distribution, cut off where int64 ends.
inline f64 zipf(Source source, f64 exponent, f64, f64) {
  const f64 one = f64(1), a = exponent - one, most = math::power_of_two<f64>(63);
  if (!(a > f64(0))) return nothing();
  const f64 reach = math::expm1(-a * math::log(most)), first = math::expm1(-a * math::log(f64(2)));
  for (uint attempt = 0; attempt < kMostAttempts; ++attempt) {
    const Pair p = pair_of(source, attempt);
    const f64 x = math::floor(math::exp(-math::log1p(p.u * reach) / a));
    if (x < most && p.v * x * math::expm1(-a * math::log1p(one / x)) >= first) return x;
  }
  return nothing();
}

}  // namespace samplers

kernel void random_sampled(device metalcore::f64* out, constant ulong& count,
                           device const Draw* draw, device const metalcore::f64* parameters,
                           constant uint& shared, uint2 position [[thread_position_in_grid]],
                           uint2 grid [[threads_per_grid]]) {
  const ulong element = block_at(position, grid), step = shared ? 1 : count;
  if (element >= count) return;
  device const metalcore::f64* own = parameters + (shared ? 0 : element);
  out[element] = samplers::SAMPLER({*draw, element}, own[0], own[step], own[2 * step]);
}
