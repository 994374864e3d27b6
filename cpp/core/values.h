// Numbers to the bytes of a declared type.
#pragma once

#include <cstddef>
#include <string>

#include "metalcore/kernel.h"

namespace metalcore::core {

enum class Conversion { done, wrong_kind, out_of_range };

/// Writes `size_of(scalar)` bytes. Floating-point values round to nearest; a finite one that would
/// become infinite is out of range.
Conversion convert(const Argument& number, Scalar scalar, std::byte* out);

/// For messages: `2.5`, `a buffer`, `12 bytes`.
std::string describe(const Argument& argument);

/// Throws for a failed conversion. `context` names what was being given a value.
[[noreturn]] void refuse(Conversion result, const std::string& context, const Argument& number,
                         Scalar scalar);

}  // namespace metalcore::core
