#pragma once

#include <optional>
#include <vector>

#include "drivers/cpu/portable.h"
#include "program/manifest.h"

namespace metalcore::program {

/// A program's kernels on a device, each built when a plan first needs it.
class Kernels {
 public:
  /// Takes the file's built code, if this machine can run that.
  Kernels(Device device, const Manifest& manifest);
  /// Builds for a level of CPU, and keeps the code. Throws ValueError if this one is not of it.
  Kernels(Device device, const Manifest& manifest, const std::string& level);

  /// Builds those that these calls launch, in parallel. Throws CompileError.
  void build(std::span<const std::uint32_t> calls);
  const Kernel& operator[](std::size_t number) const { return *kernels_[number]; }
  const std::map<std::string, std::string>& libraries() const { return code_.libraries; }

 private:
  const Device device_;
  const Manifest& manifest_;
  std::map<std::string, std::string> defines_;
  driver::cpu::PortableCode code_;
  std::vector<std::optional<Kernel>> kernels_;
};

}  // namespace metalcore::program
