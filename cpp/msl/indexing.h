// Which buffers every thread of a kernel is certain to index by its position in the grid.
#pragma once

#include <map>

#include "msl/outline.h"

namespace metalcore::msl {

/// The axis of that position, by the name of the parameter. In any doubt a buffer is left out.
std::map<std::string_view, int> indexed_by_position(const Syntax& s, const Outline& outline,
                                                    const Declaration& kernel);

}  // namespace metalcore::msl
