#pragma once

#include <functional>
#include <map>

#include "drivers/cpu/compiler.h"
#include "drivers/cpu/image.h"
#include "drivers/driver.h"
#include "msl/module.h"

namespace metalcore::driver::cpu {

class Pipeline final : public driver::Pipeline {
 public:
  /// `binary` is `lowered`, compiled. Throws CompileError.
  Pipeline(const std::string& kernel, const msl::Lowered& lowered, Binary binary);

  /// The same kernel for the formats of these textures, compiled if need be. Only the queue's
  /// thread calls it. Throws CompileError.
  const Pipeline& for_resources(std::span<const Binding> resources) const;

  /// For a kernel with textures: makes it anew after the given macros.
  std::function<std::unique_ptr<Pipeline>(const std::string&)> rebuild;
  const Image image;
  const std::size_t slot_count;      ///< Pointers that the kernel takes.
  std::vector<std::uint32_t> slots;  ///< Which of them each of `info.parameters` is.
  /// An object file with the debug information of a sanitized kernel; else empty.
  const std::string symbols;
  /// What threadgroup variables and parameters start on a multiple of.
  const std::uint64_t spacing;
  std::uint64_t variable_bytes = 0;  ///< Where the threadgroup variables end.
  const std::vector<std::string> log_formats;
  /// What a thread has lately cost; negative before the first run. Only the queue's thread uses it.
  mutable double nanoseconds_per_thread = -1;

 private:
  mutable std::map<std::string, std::unique_ptr<Pipeline>> variants_;
};

}  // namespace metalcore::driver::cpu
