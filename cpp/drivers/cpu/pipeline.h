#pragma once

#include "drivers/cpu/compiler.h"
#include "drivers/cpu/image.h"
#include "drivers/driver.h"
#include "msl/module.h"

namespace metalcore::driver::cpu {

class Pipeline final : public driver::Pipeline {
 public:
  /// `binary` is `lowered`, compiled. Throws CompileError.
  Pipeline(const std::string& kernel, const msl::Lowered& lowered, Binary binary);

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
};

}  // namespace metalcore::driver::cpu
