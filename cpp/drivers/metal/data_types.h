// Between Metal's data types and ours.
#pragma once

#include <cstdint>
#include <string>

#include "drivers/metal/metal_cpp.h"
#include "metalcore/types.h"

namespace metalcore::driver::metal {

struct Element {
  Scalar scalar = Scalar::untyped;
  std::uint32_t lanes = 1;
};

/// Untyped for anything but a scalar, a vector or a matrix.
Element element_of(MTL::DataType type);

/// What a buffer parameter points to, looking through arrays and the standard library's wrappers.
Element element_of(const MTL::BufferBinding& binding);

Element element_of(MTL::PointerType& pointer);

/// The one member of `atomic<T>` or `array<T, N>`; null for any other struct, or for null.
MTL::StructMember* wrapped_by(MTL::StructType* structure);

/// `DataTypeNone` for anything but a scalar or a vector that Metal has.
MTL::DataType data_type_of(Element element);

/// The scalar or vector that a declared type such as `constant uint2&` names; else untyped.
Element element_named_in(const std::string& type);

/// MSL's name for it, such as `float4`; `void` where that cannot be told.
std::string spelling_of(Element element);

}  // namespace metalcore::driver::metal
