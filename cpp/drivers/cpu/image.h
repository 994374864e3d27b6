#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "drivers/cpu/kernel/abi.h"

namespace metalcore::driver::cpu {

/// A compiled kernel, loaded from bytes: what runs is what the cache's checksum covered, and no
/// later change to a file can reach it.
class Image {
 public:
  /// Throws CompileError, about `kernel`.
  Image(const std::string& kernel, std::string_view library, const std::string& undefined);
  ~Image();
  Image(const Image&) = delete;
  Image& operator=(const Image&) = delete;

  mc_abi::Program& program() const { return *program_; }
  /// Where address 0 of the object file lies.
  std::uint64_t base() const { return base_; }

 private:
  void* handle_;
  mc_abi::Program* program_;
  std::uint64_t base_ = 0;
};

}  // namespace metalcore::driver::cpu
