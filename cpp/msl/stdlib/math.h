// The functions of real numbers. mc_math has each for float and double; a half is done in float.

// provides: mc_math MC_REAL1 MC_REAL2 MC_REAL3 MC_LIBM1 MC_LIBM2
#if defined(MC_TARGET_CUDA)
#define MC_LIBM(name) ::name
#else
#define MC_LIBM(name) __builtin_##name
#endif
namespace mc_math {}
namespace precise {}
namespace fast {}

// The plain float overload takes what merely converts to a float, and wins over templates.
#define MC_REAL(name, count, parameters, arguments)               \
  MC_FN float name parameters { return mc_math::name arguments; } \
  MC_LIFT(name, mc_math::name, count, mc_real, T)                 \
  namespace precise {                                             \
  using metal::name;                                              \
  }
#define MC_ALSO_FAST(name) \
  namespace fast {         \
  using metal::name;       \
  }
#define MC_REAL1(name) MC_REAL(name, 1, (float x), (x)) MC_ALSO_FAST(name)
#define MC_REAL2(name) MC_REAL(name, 2, (float x, float y), (x, y)) MC_ALSO_FAST(name)
#define MC_REAL3(name) MC_REAL(name, 3, (float x, float y, float z), (x, y, z)) MC_ALSO_FAST(name)

#define MC_SCALAR1(name, in_float, in_double)       \
  namespace mc_math {                               \
  MC_FN float name(float x) { return in_float; }    \
  MC_FN double name(double x) { return in_double; } \
  }
#define MC_SCALAR2(name, in_float, in_double)                 \
  namespace mc_math {                                         \
  MC_FN float name(float x, float y) { return in_float; }     \
  MC_FN double name(double x, double y) { return in_double; } \
  }
#define MC_LIBM1(name) MC_SCALAR1(name, MC_LIBM(name##f)(x), MC_LIBM(name)(x)) MC_REAL1(name)
#define MC_LIBM2(name) MC_SCALAR2(name, MC_LIBM(name##f)(x, y), MC_LIBM(name)(x, y)) MC_REAL2(name)

// provides: MC_FORMULA1 MC_FORMULA2 MC_FORMULA3
#define MC_FORMULA(name, parameters, ...)                         \
  namespace mc_math {                                             \
  template <class T>                                              \
  MC_FN T name##_of parameters {                                  \
    return __VA_ARGS__;                                           \
  }                                                               \
  template <class... T>                                           \
  MC_FN auto name(T... x) {                                       \
    return name##_of(mc_pick<mc_short_float<T>, float, T>(x)...); \
  }                                                               \
  }
#define MC_FORMULA1(name, ...) MC_FORMULA(name, (T x), __VA_ARGS__) MC_REAL1(name)
#define MC_FORMULA2(name, ...) MC_FORMULA(name, (T x, T y), __VA_ARGS__) MC_REAL2(name)
#define MC_FORMULA3(name, ...) MC_FORMULA(name, (T x, T y, T z), __VA_ARGS__) MC_REAL3(name)

// provides: MC_HOT1 MC_TUNED1 MC_TUNED2
// A function with code of its own on the CPU, for float and for double; and one that also has a
// fast instruction on CUDA.
#if defined(MC_TARGET_CUDA)
#define MC_TUNED1(name, on_cpu, in_double) MC_LIBM1(name)
#define MC_TUNED2(name, on_cpu, in_double) MC_LIBM2(name)
#define MC_HOT1(name, on_cpu, in_double, fast_on_cuda)          \
  MC_SCALAR1(name, ::name##f(x), ::name(x))                     \
  MC_REAL(name, 1, (float x), (x))                              \
  MC_SCALAR1(fast_##name, fast_on_cuda, ::name(x))              \
  namespace fast {                                              \
  MC_FN float name(float x) { return mc_math::fast_##name(x); } \
  MC_LIFT(name, mc_math::fast_##name, 1, mc_real, T)            \
  }
#else
#define MC_TUNED1(name, on_cpu, in_double) MC_SCALAR1(name, on_cpu, in_double) MC_REAL1(name)
#define MC_TUNED2(name, on_cpu, in_double) MC_SCALAR2(name, on_cpu, in_double) MC_REAL2(name)
#define MC_HOT1(name, on_cpu, in_double, fast_on_cuda) MC_TUNED1(name, on_cpu, in_double)
#endif

// provides: mc_exp2_instruction
#if defined(MC_TARGET_CUDA)
MC_FN float mc_exp2_instruction(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
#endif

// provides: mc_sinpi mc_cospi
#if defined(MC_TARGET_CUDA)
MC_FN float mc_sinpi(float x) { return ::sinpif(x); }
MC_FN float mc_cospi(float x) { return ::cospif(x); }
MC_FN double mc_sinpi(double x) { return ::sinpi(x); }
MC_FN double mc_cospi(double x) { return ::cospi(x); }
#else
// sin(pi * (x + quarters / 2)), reduced exactly before pi comes in.
MC_FN double mc_half_turns(double x, int quarters) {
  if (x - x != 0) return x - x;
  const double within = __builtin_fmod(x, 2), steps = __builtin_rint(2 * within);
  const double angle = (within - steps / 2) * 3.14159265358979323846;
  const int quadrant = int(steps) + quarters;
  const double size = quadrant & 1 ? __builtin_cos(angle) : __builtin_sin(angle);
  return size == 0 ? (quarters ? 0 : 0 * x) : quadrant & 2 ? -size : size;
}
MC_FN double mc_sinpi(double x) { return mc_half_turns(x, 0); }
MC_FN double mc_cospi(double x) { return mc_half_turns(x, 1); }
#endif

// provides: each
MC_TUNED1(acos, mc_atan2(__builtin_sqrtf((1 - x) * (1 + x)), x), __builtin_acos(x));
MC_LIBM1(acosh);
MC_TUNED1(asin, mc_atan2(x, __builtin_sqrtf((1 - x) * (1 + x))), __builtin_asin(x));
MC_LIBM1(asinh);
MC_TUNED1(atan, mc_atan2(x, 1), __builtin_atan(x));
MC_LIBM1(atanh);
MC_LIBM1(ceil);
MC_LIBM1(cosh);
MC_LIBM1(fabs);
MC_LIBM1(floor);
MC_TUNED1(log10, mc_log<false>(x) * 0.434294482f, __builtin_log10(x));
MC_LIBM1(rint);
MC_TUNED1(round, __builtin_truncf(x + __builtin_copysignf(0x1.fffffep-2f, x)), __builtin_round(x));
MC_LIBM1(sinh);
MC_LIBM1(sqrt);
MC_LIBM1(tan);
MC_LIBM1(trunc);
MC_TUNED2(atan2, mc_atan2(x, y), __builtin_atan2(x, y));
MC_LIBM2(copysign);
MC_LIBM2(fdim);
MC_TUNED2(fmod, mc_fmod(x, y), mc_fmod(x, y));
MC_WIDE(exp, 1, mc_exp(x)) MC_HOT1(exp, mc_exp(x), mc_exp_double(x), __expf(x));
MC_WIDE(exp2, 1, mc_exp2(x)) MC_HOT1(exp2, mc_exp2(x), __builtin_exp2(x), mc_exp2_instruction(x));
MC_WIDE(log, 1, mc_log<false>(x)) MC_HOT1(log, mc_log<false>(x), mc_log_double(x), __logf(x));
MC_WIDE(log2, 1, mc_log<true>(x)) MC_HOT1(log2, mc_log<true>(x), __builtin_log2(x), __log2f(x));
MC_HOT1(sin, mc_sine<0>(x), __builtin_sin(x), __sinf(x));
MC_HOT1(cos, mc_sine<1>(x), __builtin_cos(x), __cosf(x));
MC_WIDE(tanh, 1, mc_tanh(x)) MC_TUNED1(tanh, mc_tanh(x), mc_tanh_double(x));
MC_FORMULA1(exp10, T(mc_math::pow(T(10), x)));
MC_FORMULA1(sinpi, T(mc_sinpi(x)));
MC_FORMULA1(cospi, T(mc_cospi(x)));
MC_FORMULA1(tanpi, T(mc_sinpi(x) / mc_cospi(x)));
MC_FORMULA2(divide, x / y);
MC_FORMULA2(powr, x < 0 ? (x - x) / (x - x) : mc_math::pow(x, y));
MC_FORMULA2(step, y < x ? T(0) : T(1));
MC_FORMULA3(mix, x + (y - x) * z);

// provides: pow
#if defined(MC_TARGET_CUDA)
MC_LIBM2(pow)
#else
MC_SCALAR2(pow, __builtin_constant_p(y) && y == 2 ? x * x : mc_pow(x, y), __builtin_pow(x, y))
MC_REAL2(pow)
#endif

// provides: rsqrt
#if defined(MC_TARGET_CUDA)
MC_LIBM1(rsqrt)
#else
MC_SCALAR1(rsqrt, 1 / __builtin_sqrtf(x), 1 / __builtin_sqrt(x))
MC_REAL1(rsqrt)
#endif

// provides: fmax fmin
#if defined(MC_TARGET_CUDA) || defined(__aarch64__)
MC_LIBM2(fmax)
MC_LIBM2(fmin)
#else
MC_SCALAR2(fmax, (x < y) | (x != x) ? y : x, (x < y) | (x != x) ? y : x)
MC_SCALAR2(fmin, (y < x) | (x != x) ? y : x, (y < x) | (x != x) ? y : x)
MC_WIDE(fmax, 2, mc_wide_larger(x, y))
MC_WIDE(fmin, 2, mc_wide_smaller(x, y))
MC_REAL2(fmax)
MC_REAL2(fmin)
#endif

// provides: fma
namespace mc_math {
MC_FN float fma(float x, float y, float z) { return MC_LIBM(fmaf)(x, y, z); }
MC_FN double fma(double x, double y, double z) { return MC_LIBM(fma)(x, y, z); }
template <class T, mc_if<mc_rank<T> == mc_half> = 0>
MC_FN T fma(T x, T y, T z) {
#if defined(MC_TARGET_CUDA)
  asm("fma.rn.f16 %0, %0, %1, %2;" : "+h"(x.bits) : "h"(y.bits), "h"(z.bits));
  return x;
#else
  return T(double(float(x) * float(y)) + double(float(z)));
#endif
}
}  // namespace mc_math
// Wide vectors have an instruction for it.
template <class A, class B, class C, class V = mc_any_number<A, B, C>,
          mc_if<(mc_lanes<V> > 4 && mc_rank<mc_element<V>> >= mc_float)> = 0>
MC_FN V fma(A a, B b, C c) {
  return V::mc_fma(V(a), V(b), V(c));
}
MC_REAL3(fma)

// provides: each
MC_FORMULA3(fmax3, mc_math::fmax(mc_math::fmax(x, y), z));
MC_FORMULA3(fmin3, mc_math::fmin(mc_math::fmin(x, y), z));
MC_FORMULA3(fmedian3, mc_math::fmax(mc_math::fmin(x, y), mc_math::fmin(mc_math::fmax(x, y), z)));
MC_FORMULA1(saturate, mc_math::fmin(mc_math::fmax(x, T(0)), T(1)));
MC_FORMULA1(sign, x > 0 ? T(1) : x < 0 ? T(-1) : x == x ? x : T(0));

// provides: smoothstep
template <class T>
MC_FN T mc_hermite(T t) {
  return t * t * (3 - 2 * t);
}
MC_FORMULA3(smoothstep, mc_hermite(mc_math::saturate((z - x) / (y - x))))

// provides: fract
namespace mc_math {
template <class T>
MC_FN T fract(T x) {
  const T below_one = mc_rank<T> == mc_half     ? T(0x1.ffcp-1f)
                      : mc_rank<T> == mc_double ? T(0x1.fffffffffffffp-1)
                                                : T(0x1.fffffep-1f);
  const T rest = T(x - floor(x));
  return rest > below_one ? below_one : rest;
}
}  // namespace mc_math
MC_REAL1(fract)

// provides: nextafter
namespace mc_math {
MC_FN float nextafter(float x, float y) { return MC_LIBM(nextafterf)(x, y); }
MC_FN double nextafter(double x, double y) { return MC_LIBM(nextafter)(x, y); }
template <class T, mc_if<mc_short_float<T>> = 0>
MC_FN T nextafter(T x, T y) {
  if (x != x || y != y) return x + y;
  if (x == y) return y;
  x.bits = x == 0 ? (y.bits & 0x8000) | 1 : x.bits + ((x < y) == (x > 0) ? 1 : -1);
  return x;
}
}  // namespace mc_math
MC_REAL2(nextafter)

// provides: ldexp
namespace mc_math {
MC_FN float ldexp(float x, int k) { return MC_LIBM(ldexpf)(x, k); }
MC_FN double ldexp(double x, int k) { return MC_LIBM(ldexp)(x, k); }
}  // namespace mc_math
template <class A, class K, class T = mc_real<A>>
MC_FN T ldexp(A x, K k) {
  return mc_map<T>([](auto v, int e) { return mc_math::ldexp(v, e); }, T(x), mc_with<T, int>(k));
}
MC_ALSO_FAST(ldexp)
namespace precise {
using metal::ldexp;
}

// provides: frexp
namespace mc_math {
MC_FN float frexp(float x, int& k) { return MC_LIBM(frexpf)(x, &k); }
MC_FN double frexp(double x, int& k) { return MC_LIBM(frexp)(x, &k); }
}  // namespace mc_math
template <class A, class T = mc_real<A>>
MC_FN T frexp(A x, mc_with<T, int>& exponent) {
  if constexpr (mc_lanes<T> == 1) {
    return T(mc_math::frexp(T(x), exponent));
  } else {
    T result;
    for (int i = 0; i < mc_lanes<T>; ++i) result[i] = mc_math::frexp(x[i], exponent[i]);
    return result;
  }
}
MC_ALSO_FAST(frexp)
namespace precise {
using metal::frexp;
}

// provides: ilogb
template <class A, class T = mc_real<A>>
MC_FN mc_with<T, int> ilogb(A x) {
  const auto of_lane = [](double v) {
    return v == 0 || v != v ? -2147483647 - 1 : MC_LIBM(ilogb)(v);
  };
  return mc_map<mc_with<T, int>>(of_lane, T(x));
}
namespace mc_math {}

// provides: modf
template <class A, class T>
MC_FN mc_real<T> modf(A x, T& whole) {
  whole = trunc(T(x));
  const auto rest = [](auto v, auto w) {
    return mc_math::copysign(v == w ? decltype(v)(0) : v - w, v);
  };
  return mc_map<T>(rest, T(x), whole);
}
MC_ALSO_FAST(modf)
namespace precise {
using metal::modf;
}

// provides: sincos
template <class A, class T>
MC_FN mc_real<T> sincos(A x, T& cosine) {
  cosine = cos(T(x));
  return sin(T(x));
}
MC_ALSO_FAST(sincos)
namespace precise {
using metal::sincos;
}
