#include "core/values.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "core/text.h"
#include "metalcore/error.h"

namespace metalcore::core {
namespace {

using Kind = Argument::Kind;

template <class T>
Conversion store(T value, std::byte* out) {
  std::memcpy(out, &value, sizeof value);
  return Conversion::done;
}

template <class T>
Conversion to_integer(const Argument& number, std::byte* out) {
  if (number.kind == Kind::real) return Conversion::wrong_kind;
  const bool negative = number.kind == Kind::integer && number.integer < 0;
  if (!(negative ? std::in_range<T>(number.integer) : std::in_range<T>(number.natural))) {
    return Conversion::out_of_range;
  }
  return store(static_cast<T>(number.natural), out);
}

/// A 16-bit IEEE-style float with `fraction` stored bits, rounded once, from the double.
Conversion to_float16(double value, int fraction, std::byte* out) {
  const int bias = (1 << (14 - fraction)) - 1;
  const int infinity = (2 * bias + 1) << fraction;
  int bits = infinity;
  if (std::isnan(value)) {
    bits |= 1 << (fraction - 1);
  } else if (std::isfinite(value)) {
    const int exponent = value == 0 ? 1 - bias : std::max(std::ilogb(value), 1 - bias);
    // The significand's leading one, and any carry from rounding, add into the exponent field.
    const double significand = std::nearbyint(std::ldexp(std::fabs(value), fraction - exponent));
    bits = ((exponent + bias - 1) << fraction) + static_cast<int>(significand);
    if (bits >= infinity) return Conversion::out_of_range;
  }
  return store(static_cast<std::uint16_t>(bits | std::signbit(value) << 15), out);
}

double real_of(const Argument& number) {
  if (number.kind == Kind::real) return number.real;
  if (number.kind == Kind::integer) return static_cast<double>(number.integer);
  return static_cast<double>(number.natural);
}

}  // namespace

Conversion convert(const Argument& number, Scalar scalar, std::byte* out) {
  if (number.kind < Kind::boolean || number.kind > Kind::real) return Conversion::wrong_kind;
  switch (scalar) {
    case Scalar::boolean:
      if (number.kind == Kind::real) return Conversion::wrong_kind;
      return number.natural > 1 ? Conversion::out_of_range : store(number.natural != 0, out);
    case Scalar::int8:
      return to_integer<std::int8_t>(number, out);
    case Scalar::uint8:
      return to_integer<std::uint8_t>(number, out);
    case Scalar::int16:
      return to_integer<std::int16_t>(number, out);
    case Scalar::uint16:
      return to_integer<std::uint16_t>(number, out);
    case Scalar::int32:
      return to_integer<std::int32_t>(number, out);
    case Scalar::uint32:
      return to_integer<std::uint32_t>(number, out);
    case Scalar::int64:
      return to_integer<std::int64_t>(number, out);
    case Scalar::uint64:
      return to_integer<std::uint64_t>(number, out);
    case Scalar::float16:
      return to_float16(real_of(number), 10, out);
    case Scalar::bfloat16:
      return to_float16(real_of(number), 7, out);
    case Scalar::float32: {
      const double value = real_of(number);
      const auto narrow = static_cast<float>(value);
      return std::isinf(narrow) && !std::isinf(value) ? Conversion::out_of_range
                                                      : store(narrow, out);
    }
    case Scalar::float64:
      return store(real_of(number), out);
    default:
      return Conversion::wrong_kind;
  }
}

std::string describe(const Argument& argument) {
  switch (argument.kind) {
    case Kind::buffer:
      return "a buffer";
    case Kind::status:
      return "STATUS";
    case Kind::texture:
      return "a texture";
    case Kind::sampler:
      return "a sampler";
    case Kind::none:
      return "None";
    case Kind::boolean:
      return argument.natural ? "true" : "false";
    case Kind::integer:
      return text(argument.integer);
    case Kind::natural:
      return text(argument.natural);
    case Kind::real:
      return text("the float ", argument.real);
    case Kind::bytes:
      return text(argument.count, " bytes");
    default:
      return text("a sequence of ", argument.count);
  }
}

void refuse(Conversion result, const std::string& context, const Argument& number, Scalar scalar) {
  if (result == Conversion::out_of_range) {
    fail<ValueError>(context, ": expected a value that fits ", scalar, ", got ", describe(number));
  }
  fail<TypeError>(context, ": expected ", scalar, ", got ", describe(number));
}

}  // namespace metalcore::core
