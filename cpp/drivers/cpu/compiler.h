// The machine's C++ compiler.
#pragma once

#include <string>

namespace metalcore::driver::cpu {

struct BuildOptions {
  bool fast_math = false;
  bool contract = false;  ///< `a * b + c` may be fused.
};

/// The bytes of a shared library built from `text`, out of the disk cache if they are there, in
/// which case no process is started. Throws CompileError, about `kernel`.
std::string build_library(const std::string& kernel, const std::string& text, BuildOptions options);

}  // namespace metalcore::driver::cpu
