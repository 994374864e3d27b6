// One self-contained text, for a compiler that cannot search for includes.
#pragma once

#include <string>
#include <vector>

#include "msl/source.h"

namespace metalcore::msl {

struct Inlined {
  std::string text;  ///< Valid UTF-8 with no NUL, whatever the files held.
  std::vector<Dependency> dependencies;
};

/// Puts the defines on top, after `<metal_stdlib>` if the source includes it, and splices in the
/// user's and `<metalcore/...>` includes under `#line` directives. Conditionals, macros and Metal's
/// own headers are left for the compiler, and an include that cannot be resolved fails there, if
/// its branch is active. Throws CompileError.
Inlined inline_includes(const Source& source);

}  // namespace metalcore::msl
