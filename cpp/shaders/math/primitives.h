// The real functions that MSL has, for float and f64: the device's own, or their software forms.
#pragma once

#include <metalcore/float64.h>

#if METALCORE_SOFTWARE_FLOAT64
#include <metalcore/float64/exponential.h>
#include <metalcore/float64/trigonometric.h>
#endif

namespace metalcore {
namespace math {

#if METALCORE_SOFTWARE_FLOAT64
#define METALCORE_IN_F64(name, ...) f64_from_bits(ieee::name(__VA_ARGS__))
#define METALCORE_OPERAND(x) bits_of(x)
#else
#define METALCORE_IN_F64(name, ...) metal::name(__VA_ARGS__)
#define METALCORE_OPERAND(x) x
#endif

#define METALCORE_UNARY_AS(name, theirs)                           \
  inline float name(float x) { return metal::precise::theirs(x); } \
  inline f64 name(f64 x) { return METALCORE_IN_F64(theirs, METALCORE_OPERAND(x)); }
#define METALCORE_UNARY(name) METALCORE_UNARY_AS(name, name)
#define METALCORE_BINARY(name)                                                 \
  inline float name(float x, float y) { return metal::precise::name(x, y); }   \
  inline f64 name(f64 x, f64 y) {                                              \
    return METALCORE_IN_F64(name, METALCORE_OPERAND(x), METALCORE_OPERAND(y)); \
  }

METALCORE_UNARY(sqrt)
METALCORE_UNARY(exp)
METALCORE_UNARY(exp2)
METALCORE_UNARY(log)
METALCORE_UNARY(log2)
METALCORE_UNARY(log10)
METALCORE_UNARY(sin)
METALCORE_UNARY(cos)
METALCORE_UNARY(tan)
METALCORE_UNARY(asin)
METALCORE_UNARY(acos)
METALCORE_UNARY(atan)
METALCORE_UNARY(sinh)
METALCORE_UNARY(cosh)
METALCORE_UNARY(tanh)
METALCORE_UNARY(asinh)
METALCORE_UNARY(acosh)
METALCORE_UNARY(atanh)
METALCORE_UNARY(floor)
METALCORE_UNARY(ceil)
METALCORE_UNARY(trunc)
METALCORE_UNARY_AS(round, rint)
METALCORE_BINARY(atan2)
METALCORE_BINARY(pow)
METALCORE_BINARY(fmod)

inline float fma(float x, float y, float z) { return metal::fma(x, y, z); }
inline f64 fma(f64 x, f64 y, f64 z) {
  return METALCORE_IN_F64(fma, METALCORE_OPERAND(x), METALCORE_OPERAND(y), METALCORE_OPERAND(z));
}

#undef METALCORE_BINARY
#undef METALCORE_UNARY
#undef METALCORE_UNARY_AS
#undef METALCORE_OPERAND
#undef METALCORE_IN_F64

}  // namespace math
}  // namespace metalcore
