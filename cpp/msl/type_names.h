// The names of Metal's built-in types, which follow patterns: `packed_half3`, `float4x2`.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "metalcore/types.h"

namespace metalcore::msl {

struct BuiltinType {
  Scalar scalar = Scalar::untyped;
  std::uint32_t lanes = 1;  ///< As reflection counts them.
  /// What the name stands for in the standard library; empty for a keyword, half and bfloat.
  std::string definition;
  bool global = false;  ///< Visible without `using namespace metal`.
};

std::optional<BuiltinType> builtin_type(std::string_view name);

}  // namespace metalcore::msl
