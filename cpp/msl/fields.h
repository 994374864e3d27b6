// Textures, samplers and argument buffers among a kernel's parameters, as far as tokens tell.
#pragma once

#include "msl/rewrite.h"

namespace metalcore::msl {

/// `texture` or `sampler` if the type in `declaration` is one, or an array of them.
std::optional<AddressSpace> handle_in(const Lowering& lowering, Range declaration);

/// The members of the struct that `declaration` names, with their own in turn, if it holds a
/// pointer, a texture or a sampler; else none. Each has its name, type and any address space.
std::vector<Parameter> fields_of(Lowering& lowering, Range declaration);

/// The declaration without its name, attributes and value, such as `device const float*`.
std::string type_in(const Syntax& s, Range declaration, Index name);

}  // namespace metalcore::msl
