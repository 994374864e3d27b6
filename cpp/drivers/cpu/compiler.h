// The machine's C++ compiler.
#pragma once

#include <string>

#include "drivers/cpu/portable.h"

namespace metalcore::driver::cpu {

struct BuildOptions {
  bool fast_math = false;
  bool contract = false;         ///< `a * b + c` may be fused.
  bool sanitize = false;         ///< Every access calls a hook that the text must define.
  bool many_cases = false;       ///< It has a long `switch`.
  const Level* level = nullptr;  ///< With none, it is built for this processor alone.
};

struct Binary {
  std::string library;  ///< The bytes of a shared library.
  std::string symbols;  ///< With `sanitize`, an object file that holds the library's DWARF 4.
};

/// Builds `text`, unless it is in the disk cache, in which case no process is started. Throws
/// CompileError, about `kernel`.
Binary build(const std::string& kernel, const std::string& text, BuildOptions options);

}  // namespace metalcore::driver::cpu
