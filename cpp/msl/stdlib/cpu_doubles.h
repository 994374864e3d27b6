// The commonest functions of doubles for the CPU, from Taylor series. Like those of cpu_math.h they
// have no branch and no call.

// provides: mc_series mc_ln2_high mc_ln2_low
#if defined(MC_TARGET_CPU)
// The first has 32 digits, so its product with an exponent is exact.
constexpr double mc_ln2_high = 0x1.62e42fee00000p-1, mc_ln2_low = 0x1.a39ef35793c76p-33;

template <class... Rest>
MC_FN double mc_series(double x, double constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return constant;
  } else {
#if defined(__FMA__) || defined(__aarch64__)
    return __builtin_fma(mc_series(x, rest...), x, constant);
#else
    return mc_series(x, rest...) * x + constant;
#endif
  }
}
#endif

// provides: mc_exp_double mc_tanh_double
#if defined(MC_TARGET_CPU)
// Adding this rounds a double to an integer, and leaves that in its low bits as an exponent.
constexpr double mc_exponent_rounder = 0x1.8p52 + 1023;

MC_FN double mc_power_of(double rounded) {
  return __builtin_bit_cast(double, __builtin_bit_cast(unsigned long, rounded) << 52);
}
// e^x / 2^n - 1, for the n nearest to x / ln(2).
MC_FN double mc_exp_rest(double x, double n) {
  const double r = x - n * mc_ln2_high - n * mc_ln2_low;
  return r + r * r *
                 mc_series(r, 1 / 2., 1 / 6., 1 / 24., 1 / 120., 1 / 720., 1 / 5040., 1 / 40320.,
                           1 / 362880., 1 / 3628800., 1 / 39916800., 1 / 479001600.,
                           1 / 6227020800.);
}
// Two factors reach subnormals and infinity.
MC_FN double mc_exp_double(double x) {
  const double within = mc_blend(x < -746, -746., mc_blend(x > 710, 710., x));
  const double n = within * 1.4426950408889634 + mc_exponent_rounder - mc_exponent_rounder;
  const double part = n * 0.5 + mc_exponent_rounder;
  const double rest = n - (part - mc_exponent_rounder) + mc_exponent_rounder;
  return (1 + mc_exp_rest(within, n)) * mc_power_of(part) * mc_power_of(rest);
}
MC_FN double mc_tanh_double(double x) {
  const double size = __builtin_fabs(x), twice = mc_blend(size > 20, 40., 2 * size);
  const double rounded = twice * 1.4426950408889634 + mc_exponent_rounder,
               power = mc_power_of(rounded);
  const double grown = mc_exp_rest(twice, rounded - mc_exponent_rounder) * power + (power - 1);
  return __builtin_copysign(grown / (grown + 2), x);
}
#endif

// provides: mc_log_double
#if defined(MC_TARGET_CPU)
// x is 2^n * (1 + f), with 1 + f within a factor of sqrt(2) of 1, and log(1 + f) is 2 atanh(s).
MC_FN double mc_log_double(double x) {
  constexpr unsigned long root_half = 0x3fe6a09e667f3bcd, one = 0x3ff0000000000000;
  const bool tiny = x < 0x1p-1022;
  const auto moved =
      __builtin_bit_cast(unsigned long, x* mc_blend(tiny, 0x1p52, 1.)) + (one - root_half);
  const double n = __builtin_bit_cast(double, moved >> 52 | 0x4330000000000000) -
                   mc_blend(tiny, 0x1p52 + 1075, 0x1p52 + 1023);
  const double f = __builtin_bit_cast(double, (moved & 0xfffffffffffff) + root_half) - 1;
  const double s = f / (2 + f), q = s * s;
  const double tail = q * mc_series(q, 2 / 3., 2 / 5., 2 / 7., 2 / 9., 2 / 11., 2 / 13., 2 / 15.,
                                    2 / 17., 2 / 19., 2 / 21.);
  const double result = n * mc_ln2_high + (f - (s * (f - tail) - n * mc_ln2_low));
  const double outside = mc_blend(x == 0, -__builtin_inf(), __builtin_nan(""));
  return mc_blend(x > 0, mc_blend(x < __builtin_inf(), result, x), outside);
}
#endif
