// The common float functions for the CPU. They have no branch and no call, so that a loop over
// threads vectorises, and they stay within the specification's bounds for precise math. The
// polynomials are least-squares fits at Chebyshev nodes. F is float, or the
// register of a wide vector of floats.

// provides: mc_polynomial mc_fused mc_ints mc_to_bits mc_of_bits
#if defined(MC_TARGET_CPU)
template <class F>
using mc_ints = mc_pick<mc_same<F, float>, int, decltype(F() < F())>;
template <class F>
MC_FN mc_ints<F> mc_to_bits(F x) {
  return __builtin_bit_cast(mc_ints<F>, x);
}
template <class F>
MC_FN F mc_of_bits(mc_ints<F> bits) {
  return __builtin_bit_cast(F, bits);
}

// Taking away zero makes a register of a constant.
template <class F, class B, class C>
MC_FN F mc_fused(F a, B b, C c) {
#if defined(__FMA__) || defined(__aarch64__)
  if constexpr (mc_same<F, float>) {
    return __builtin_fmaf(a, b, c);
  } else {
    using V = mc_types::vec<float, sizeof(F) / 4>;
    return V::mc_fma(V::mc_of(a), V::mc_of(b - F()), V::mc_of(c - F())).lanes;
  }
#else
  return a * b + c;
#endif
}
template <class F, class... Rest>
MC_FN F mc_polynomial(F x, float constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return constant - F();
  } else {
    return mc_fused(mc_polynomial(x, rest...), x, constant);
  }
}
#endif

// provides: mc_blend
#if defined(MC_TARGET_CPU)
// Masks stand for `?:` where g++ would branch.
template <class T>
MC_FN T mc_blend(bool first, T a, T b) {
  using Bits = mc_pick<sizeof(T) == 4, int, long>;
  const Bits mask = -Bits(first);
  return __builtin_bit_cast(
      T, (__builtin_bit_cast(Bits, a) & mask) | (__builtin_bit_cast(Bits, b) & ~mask));
}
#endif

// provides: mc_exp mc_exp2 mc_scaled_exp
#if defined(MC_TARGET_CPU)
// Adding this rounds a float to an integer, which is then in its low bits.
constexpr float mc_rounder = 0x1.8p23f;

// e^r * 2^n, for |r| <= ln(2) / 2 and n + mc_rounder. Two factors reach subnormals and infinity.
template <class F>
MC_FN F mc_scaled_exp(F r, F rounded) {
  const auto n = mc_to_bits(rounded) - 0x4b400000, part = n >> 1;
  const F near_one = mc_polynomial(r, 1.0f, 1.0f, 0.5f, 0.166665763f, 0.0416664667f, 0.00836317986f,
                                   0.00139336509f);
  return near_one * mc_of_bits<F>((part + 127) << 23) * mc_of_bits<F>((n - part + 127) << 23);
}
template <class F>
MC_FN F mc_exp(F x) {
  const F above = -105.0f > x ? -105.0f - F() : x, within = 89.0f < above ? 89.0f - F() : above;
  const F rounded = mc_fused(within, 1.44269504f, mc_rounder), n = rounded - mc_rounder;
  return mc_scaled_exp(mc_fused(n, 2.12194440e-4f, mc_fused(n, -0.693359375f, within)), rounded);
}
template <class F>
MC_FN F mc_exp2(F x) {
  const F above = -152.0f > x ? -152.0f - F() : x, within = 129.0f < above ? 129.0f - F() : above;
  const F rounded = within + mc_rounder;
  return mc_scaled_exp((within - (rounded - mc_rounder)) * 0.693147181f, rounded);
}
#endif

// provides: mc_log
#if defined(MC_TARGET_CPU)
// x is 2^n * (1 + f), with 1 + f within a factor of sqrt(2) of 1.
template <bool Binary, class F>
MC_FN F mc_log(F x) {
  const F zero = F(), scaled = x < 0x1p-126f ? x * 0x1p23f : x;
  const auto offset = mc_to_bits(scaled) - 0x3f3504f3;
  const F n = mc_of_bits<F>((offset >> 23) + 0x4b400000) -
              (x < 0x1p-126f ? 0x1.8p23f + 23 - zero : 0x1.8p23f - zero);
  const F f = mc_of_bits<F>((offset & 0x7fffff) + 0x3f3504f3) - 1;
  const F near = mc_fused(
      f * f,
      mc_polynomial(f, -0.49999997f, 0.333333224f, -0.250007749f, 0.200019777f, -0.166275516f,
                    0.14188759f, -0.131019086f, 0.128237173f, -0.0786841139f),
      f);
  const F result = Binary ? mc_fused(near, 1.44269504f, n) : mc_fused(n, 0.693147181f, near);
  const F outside = x == 0 ? -__builtin_inff() - zero : __builtin_nanf("") - zero;
  const F inside = x < __builtin_inff() ? result : x;
  return x > 0 ? inside : outside;
}
#endif

// provides: mc_pow
#if defined(MC_TARGET_CPU)
// 2^(y * log2|x|), with the exponent in double.
MC_FN float mc_pow(float x, float y) {
  const float size = __builtin_fabsf(x), infinity = __builtin_inff();
  const bool tiny = size < 0x1p-126f;
  const int offset = mc_to_bits(size * mc_blend<float>(tiny, 0x1p23f, 1)) - 0x3f3504f3;
  const float whole =
      mc_blend<float>(size == 0, -infinity,
                      mc_blend<float>(size < infinity, float((offset >> 23) - 23 * tiny), size));
  const double m = mc_of_bits<float>((offset & 0x7fffff) + 0x3f3504f3), s = (m - 1) / (m + 1),
               q = s * s;
  const double series =
      1 + q * (1 / 3. + q * (1 / 5. + q * (1 / 7. + q * (1 / 9. + q * (1 / 11.)))));
  const double power = y * (whole + 2.8853900817779268 * s * series);
  const float near = float(power),
              within = mc_blend<float>(near < -152, -152, mc_blend<float>(near > 129, 129, near));
  const float rounded = within + mc_rounder;
  const float rest =
      mc_blend<float>(within == near, float(power - (rounded - mc_rounder)), within - within);
  const float magnitude = mc_scaled_exp(rest * 0.693147181f, rounded);
  const bool integer = __builtin_rintf(y) == y, odd = integer & (__builtin_rintf(y / 2) != y / 2);
  const float unit = mc_blend<float>((y == 0) | ((size == 1) & (y == y)) | (x == 1), 1, magnitude);
  const float result = mc_blend<float>(odd, __builtin_copysignf(unit, x), unit);
  return mc_blend<float>((x < 0) & (size < infinity) & !integer, __builtin_nanf(""), result);
}
#endif

// provides: mc_sine
#if defined(MC_TARGET_CPU)
MC_FN double mc_by_size(double x, double a, double b, double c, double d) {
  const double lower = x < 0x1p48 ? a : b, upper = x < 0x1p102 ? c : d;
  return x < 0x1p75 ? lower : upper;
}
// sin(x + Quarters * pi / 2). x * 2 / pi is taken in three products, the first two exact. A large x
// is a multiple of a large power of two, so its 2 / pi starts past the bits that give whole turns.
template <int Quarters>
MC_FN float mc_sine(float x) {
  const double size = __builtin_fabsf(x);
  const double turns =
      size * mc_by_size(size, 0x1.45f306dp-1, 0x1.6e4e441p-24, 0x1.529fc27p-52, 0x1.d5f47d4p-78);
  const double high = turns - 4 * __builtin_rint(turns * 0.25);
  const double middle =
      size * mc_by_size(size, 0x1.9391054p-30, 0x1.4a7f09dp-54, 0x1.5f47d4dp-82, 0x1.a6ee06dp-107);
  const double low = size * mc_by_size(size, 0x1.4fe13abe8fa9ap-59, 0x1.7d1f534ddc0dbp-84,
                                       0x1.bb81b6c52b327p-113, 0x1.6295993c43904p-136);
  const double rounded = high + middle + 0x1.8p52;
  const float r = float((high - (rounded - 0x1.8p52) + middle + low) * 1.5707963267948966),
              s = r * r;
  const unsigned quadrant = unsigned(__builtin_bit_cast(unsigned long, rounded)) + Quarters;
  const float odd =
      mc_fused(r * s, mc_polynomial(s, -0.166666642f, 0.00833274238f, -0.000195866654f), r);
  const float even = mc_polynomial(s, 1.0f, -0.5f, 0.0416666493f, -0.00138875761f, 2.44621242e-05f);
  const unsigned flip = quadrant << 30 ^ (Quarters ? 0 : __builtin_bit_cast(unsigned, x));
  return __builtin_bit_cast(
      float, __builtin_bit_cast(unsigned, quadrant & 1 ? even : odd) ^ (flip & 0x80000000));
}
#endif

// provides: mc_tanh
#if defined(MC_TARGET_CPU)
template <class F>
MC_FN F mc_tanh(F x) {
  const F size = mc_of_bits<F>(mc_to_bits(x) & 0x7fffffff), s = x * x;
  const F near = mc_fused(
      size * s,
      mc_polynomial(s, -0.333333284f, 0.133327812f, -0.0538524389f, 0.0210033599f, -0.00610453589f),
      size);
  const F far = 1 - 2 / (mc_exp(2 * size) + 1), result = size < 0.625f ? near : far;
  return mc_of_bits<F>(mc_to_bits(result) | (mc_to_bits(x) ^ mc_to_bits(size)));
}
#endif

// provides: mc_atan2
#if defined(MC_TARGET_CPU)
MC_FN float mc_atan2(float y, float x) {
  const float across = __builtin_fabsf(x), up = __builtin_fabsf(y);
  const bool steep = up > across, left = mc_to_bits(x) < 0;
  const float slope = mc_blend(steep, across, up) / mc_blend(steep, up, across);
  const float r = mc_blend(up == across, mc_blend(up == 0, 0.0f, 1.0f), slope), s = r * r;
  const float near =
      mc_fused(r * s,
               mc_polynomial(s, -0.333331257f, 0.199931458f, -0.142058969f, 0.106455982f,
                             -0.075086832f, 0.042698741f, -0.0160532705f, 0.00284232432f),
               r);
  const float quarters = mc_blend(steep, 1.0f, mc_blend(left, 2.0f, 0.0f));
  const float turned = mc_fused(quarters, -4.37113883e-8f, mc_blend(steep != left, -near, near));
  return __builtin_copysignf(mc_fused(quarters, 1.57079637f, turned), y);
}
#endif

// provides: mc_fmod
#if defined(MC_TARGET_CPU)
// While the quotient has no more digits than a double, one fused step gives the exact remainder.
template <class T>
MC_FN T mc_fmod(T x, T y) {
  const double size = __builtin_fabs(x), unit = __builtin_fabs(y),
               times = __builtin_trunc(size / unit);
  if (!(times < 0x1p52 && unit < __builtin_inf())) return T(__builtin_fmod(x, y));
  const double rest = __builtin_fma(-times, unit, size);
  return T(__builtin_copysign(rest < 0 ? rest + unit : rest, x));
}
#endif
