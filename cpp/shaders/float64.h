// metalcore::f64, an IEEE 754 binary64 number of 8 bytes, for any device.
//
// It is `double` where the device has one and METALCORE_EMULATE_FLOAT64 is not defined. Otherwise
// it is a class with the same operators and conversions, and the same results bit for bit. Code
// that is to run on both casts explicitly from f64 to other types, and takes constants that are no
// float from f64_from_bits: MSL has no wider literal.
#pragma once

#include <metal_stdlib>

#if defined(METALCORE_NATIVE_DOUBLE) && !defined(METALCORE_EMULATE_FLOAT64)
#define METALCORE_SOFTWARE_FLOAT64 0

namespace metalcore {

using f64 = double;

inline f64 f64_from_bits(ulong bits) { return as_type<double>(bits); }
inline ulong bits_of(f64 value) { return as_type<ulong>(value); }

}  // namespace metalcore

#else
#define METALCORE_SOFTWARE_FLOAT64 1

#include <metalcore/float64/number.h>

namespace metalcore {

using f64 = software::Float64;

inline f64 f64_from_bits(ulong bits) { return software::from_bits(bits); }
inline ulong bits_of(f64 value) { return value.bits; }

}  // namespace metalcore

#endif
