// Arguments that are or hold handles: textures, samplers and argument buffers.
#pragma once

#include "core/arguments.h"

namespace metalcore::core {

/// Like `bind_argument`, for parameter number `owner`, which `holds_handles`. What the handles name
/// is added to `resources`.
Operand bind_handles(Device& device, const Site& site, std::size_t owner, const Argument& argument,
                     std::vector<std::byte>& bytes, Resources& resources);

}  // namespace metalcore::core
