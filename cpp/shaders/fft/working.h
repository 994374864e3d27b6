// The numbers in which a butterfly is worked out.
//
// Where float64 is software, the points of one butterfly share an exponent, and are added and
// multiplied as integers. That is several times quicker, and rounds less beside the largest of
// them.
#pragma once

#include <metalcore/fft/pass.h>

template <typename T>
struct Working {
  using Number = T;
  using Point = metalcore::complex<T>;

  template <int Count>
  static METAL_FUNC Working of(thread const Point*) {
    return {};
  }
  static METAL_FUNC Point turn(Point w) { return w; }
  METAL_FUNC Point in(Point z) const thread { return z; }
  METAL_FUNC Point out(Point z) const thread { return z; }
};

#if METALCORE_SOFTWARE_FLOAT64
/// A point's part, or with 62 bits after the binary point a part of a root of one.
struct Fixed {
  long value;

  Fixed() thread = default;
  METAL_FUNC Fixed(long given) thread : value(given) {}

  /// x · 2^(1080 - field), for an x whose own exponent field is no greater.
  static METAL_FUNC Fixed of(f64 x, int field, int more = 0) {
    using namespace metalcore::ieee;
    const int own = metal::max(field_of(x.bits), 1);
    const ulong digits = magnitude(x.bits) - from_words(uint(own - 1) << 20, 0);
    const long size = long(digits << (5 + more) >> metal::min(field - own, 63));
    return long(x.bits) < 0 ? -size : size;
  }
};

METAL_FUNC Fixed operator+(Fixed a, Fixed b) { return a.value + b.value; }
METAL_FUNC Fixed operator-(Fixed a, Fixed b) { return a.value - b.value; }
METAL_FUNC Fixed operator-(Fixed a) { return -a.value; }

METAL_FUNC Fixed operator*(Fixed a, Fixed w) {
  const int low = int(a.value), high = int((a.value + 0x80000000l) >> 32);
  const int w_low = int(w.value), w_high = int((w.value + 0x80000000l) >> 32);
  return long(high) * w_high * 4 + ((long(high) * w_low + (long(low) * w_high + (1 << 29))) >> 30);
}
METAL_FUNC Fixed operator*(Fixed a, f64 w) { return a * Fixed::of(w, 1023, 5); }

template <>
struct Working<f64> {
  using Number = Fixed;
  using Point = metalcore::complex<Fixed>;

  int field;

  /// Leaves room for a butterfly of up to 16 points.
  template <int Count>
  static METAL_FUNC Working of(thread const metalcore::complex<f64>* points) {
    using metalcore::ieee::field_of;
    int field = 1;
#pragma unroll
    for (int q = 0; q < Count; ++q) {
      field = metal::max3(field, field_of(points[q].re.bits), field_of(points[q].im.bits));
    }
    return {field};
  }
  static METAL_FUNC Point turn(metalcore::complex<f64> w) {
    return Point(Fixed::of(w.re, 1023, 5), Fixed::of(w.im, 1023, 5));
  }
  METAL_FUNC Point in(metalcore::complex<f64> z) const thread {
    return Point(Fixed::of(z.re, field), Fixed::of(z.im, field));
  }
  METAL_FUNC metalcore::complex<f64> out(Point z) const thread {
    return metalcore::complex<f64>(part(z.re.value), part(z.im.value));
  }

 private:
  METAL_FUNC f64 part(long value) const thread {
    using namespace metalcore::ieee;
    const ulong digits = ulong(value < 0 ? -value : value);
    const int shift = metal::min(int(metal::clz(digits)) - 1, field + 4);
    const ulong head = from_words(value == 0 ? 0 : uint(field + 4 - shift) << 20, 0);
    const ulong size = head + nearest(digits << shift, 0);
    const ulong bits = metal::min(size, kInfinity) | (ulong(value) & kSign);
    return metalcore::f64_from_bits(bits | (field == 0x7ff ? kNan : 0));
  }
};
#endif
