// The class that stands in for `double`. Copies are trivial, so they work between address spaces;
// what takes the object by reference is declared once for each space.
#pragma once

#include <metalcore/float64/arithmetic.h>

namespace metalcore {
namespace software {

/// `Conversion<Scalar>::from(bits)` is defined for the scalar types.
template <typename Scalar>
struct Conversion {};

#define METALCORE_CONVERSION(Scalar, expression)          \
  template <>                                             \
  struct Conversion<Scalar> {                             \
    using type = Scalar;                                  \
    static Scalar from(ulong bits) { return expression; } \
  }
METALCORE_CONVERSION(bool, ieee::magnitude(bits) != 0);
METALCORE_CONVERSION(char, char(ieee::to_signed(bits)));
METALCORE_CONVERSION(signed char, char(ieee::to_signed(bits)));
METALCORE_CONVERSION(uchar, uchar(ieee::to_signed(bits)));
METALCORE_CONVERSION(short, short(ieee::to_signed(bits)));
METALCORE_CONVERSION(ushort, ushort(ieee::to_signed(bits)));
METALCORE_CONVERSION(int, int(ieee::to_signed(bits)));
METALCORE_CONVERSION(uint, uint(ieee::to_signed(bits)));
METALCORE_CONVERSION(long, ieee::to_signed(bits));
METALCORE_CONVERSION(ulong, ieee::to_unsigned(bits));
METALCORE_CONVERSION(float,
                     as_type<float>(uint(ieee::convert<ieee::Binary32, ieee::Binary64>(bits))));
METALCORE_CONVERSION(half,
                     as_type<half>(ushort(ieee::convert<ieee::Binary16, ieee::Binary64>(bits))));
#ifdef __HAVE_BFLOAT__
METALCORE_CONVERSION(bfloat,
                     as_type<bfloat>(ushort(ieee::convert<ieee::Brain16, ieee::Binary64>(bits))));
#endif
#undef METALCORE_CONVERSION

struct Float64 {
  ulong bits;

  Float64() thread = default;
  Float64() threadgroup = default;
  Float64(int value) thread : bits(ieee::from_signed(value)) {}
  Float64(uint value) thread : bits(ieee::from_unsigned(value)) {}
  Float64(long value) thread : bits(ieee::from_signed(value)) {}
  Float64(ulong value) thread : bits(ieee::from_unsigned(value)) {}
  Float64(float value) thread
      : bits(ieee::convert<ieee::Binary64, ieee::Binary32>(as_type<uint>(value))) {}
  Float64(half value) thread
      : bits(ieee::convert<ieee::Binary64, ieee::Binary16>(as_type<ushort>(value))) {}
#ifdef __HAVE_BFLOAT__
  Float64(bfloat value) thread
      : bits(ieee::convert<ieee::Binary64, ieee::Brain16>(as_type<ushort>(value))) {}
#endif

#define METALCORE_CAST_IN(space)                                           \
  template <typename Scalar, typename = typename Conversion<Scalar>::type> \
  explicit operator Scalar() const space {                                 \
    return Conversion<Scalar>::from(bits);                                 \
  }
  METALCORE_CAST_IN(thread)
  METALCORE_CAST_IN(threadgroup)
  METALCORE_CAST_IN(device)
  METALCORE_CAST_IN(constant)
#undef METALCORE_CAST_IN
};

inline Float64 from_bits(ulong bits) {
  Float64 number;
  number.bits = bits;
  return number;
}

inline Float64 operator+(Float64 a) { return a; }
inline Float64 operator-(Float64 a) { return from_bits(a.bits ^ ieee::kSign); }
inline bool operator!(Float64 a) { return ieee::magnitude(a.bits) == 0; }

inline Float64 operator+(Float64 a, Float64 b) { return from_bits(ieee::add(a.bits, b.bits)); }
inline Float64 operator-(Float64 a, Float64 b) { return a + -b; }
inline Float64 operator*(Float64 a, Float64 b) { return from_bits(ieee::multiply(a.bits, b.bits)); }
inline Float64 operator/(Float64 a, Float64 b) { return from_bits(ieee::divide(a.bits, b.bits)); }

inline bool operator==(Float64 a, Float64 b) { return ieee::equal(a.bits, b.bits); }
inline bool operator!=(Float64 a, Float64 b) { return !(a == b); }
inline bool operator<(Float64 a, Float64 b) { return ieee::less(a.bits, b.bits); }
inline bool operator<=(Float64 a, Float64 b) { return ieee::less_equal(a.bits, b.bits); }
inline bool operator>(Float64 a, Float64 b) { return b < a; }
inline bool operator>=(Float64 a, Float64 b) { return b <= a; }

#define METALCORE_ASSIGN_IN(space)                                                    \
  inline space Float64& operator+=(space Float64& a, Float64 b) { return a = a + b; } \
  inline space Float64& operator-=(space Float64& a, Float64 b) { return a = a - b; } \
  inline space Float64& operator*=(space Float64& a, Float64 b) { return a = a * b; } \
  inline space Float64& operator/=(space Float64& a, Float64 b) { return a = a / b; }
METALCORE_ASSIGN_IN(thread)
METALCORE_ASSIGN_IN(threadgroup)
METALCORE_ASSIGN_IN(device)
#undef METALCORE_ASSIGN_IN

}  // namespace software
}  // namespace metalcore
