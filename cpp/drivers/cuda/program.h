// A lowered kernel with its generated entry point, compiled in as many variants as launches need.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "drivers/cuda/compiler.h"
#include "drivers/cuda/cubin.h"
#include "msl/module.h"

namespace metalcore::driver::cuda {

struct Target {
  const Compiler& compiler;
  int architecture;  ///< 90 for sm_90.
  std::uint32_t max_threadgroup_memory;
  /// No extension of the language, and denormals flushed to zero.
  bool like_apple_gpu;
};

/// What a launch decides about the entry point.
struct Signature {
  /// For each of `Lowered::parameters`, the room for inline bytes; 0 for a buffer. Left empty, each
  /// parameter is passed in its likeliest way.
  std::vector<std::uint32_t> capacities;
  bool aliased = false;  ///< A buffer that is only read overlaps one that is written.
  bool folded = false;   ///< The grid and the threadgroup are launched flat.
  std::string formats;   ///< The macros for its textures.

  friend bool operator==(const Signature&, const Signature&) = default;
};

struct Binary {
  Cubin cubin;
  std::uint64_t threadgroup_variables;  ///< In bytes.
  bool variables_are_dynamic;           ///< They lie at the start of dynamic shared memory.

  std::vector<std::uint64_t> facts() const;
  std::vector<std::uint32_t> capacities() const;
};

class Program {
 public:
  Program(const Target& target, std::string kernel, msl::Lowered lowered, bool fast_math);

  const msl::Lowered& lowered() const { return lowered_; }
  const std::string& entry_name() const { return entry_name_; }

  /// A positive `threads` makes the compiler leave registers for that many. Goes through the disk
  /// cache. Throws CompileError.
  Binary build(const Signature& signature, std::uint32_t threads = 0) const;

 private:
  std::string entry_point(const Signature& signature, std::uint32_t threads) const;
  std::vector<std::string> options() const;

  const Target& target_;
  const std::string kernel_;
  const std::string entry_name_;
  const msl::Lowered lowered_;
  const bool fast_math_;
};

}  // namespace metalcore::driver::cuda
