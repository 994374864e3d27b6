#pragma once

#include <nanobind/nanobind.h>

namespace metalcore::graph {

/// Adds `Memo`, a function of arrays that is traced once for each signature.
void bind_memo(nanobind::module_& module);
void forget_recipes();

}  // namespace metalcore::graph
