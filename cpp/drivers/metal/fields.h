// The layout of an argument buffer, from Metal's reflection.
#pragma once

#include <vector>

#include "drivers/metal/metal_cpp.h"
#include "metalcore/reflection.h"

namespace metalcore::driver::metal {

/// What a texture, a sampler or a pointer takes up in one.
inline constexpr std::uint64_t kHandleBytes = 8;

/// None unless the struct, which may be null, holds a pointer, a texture or a sampler. Throws
/// CompileError for a member that we cannot bind.
std::vector<Parameter> fields_of(MTL::StructType* structure, std::uint64_t size);

/// Sets all but the name and the index. Throws CompileError.
void describe_texture(Parameter& parameter, MTL::TextureType type, MTL::DataType channel,
                      MTL::BindingAccess access, bool depth);

}  // namespace metalcore::driver::metal
