// NVRTC: CUDA C++ in, a cubin out.
#pragma once

#include <optional>
#include <span>
#include <string>

namespace metalcore::driver::cuda {

class Compiler {
 public:
  struct Output {
    std::string cubin;  ///< Empty on failure.
    std::string log;
  };

  /// Looks at $METALCORE_NVRTC, then on the loader's path, then in the toolkit's usual places, for
  /// an NVRTC whose cubins a driver for CUDA `newest_major` can load.
  static std::optional<Compiler> find(int newest_major, std::string& why_none);

  /// Differs between releases.
  const std::string& identity() const { return identity_; }

  Output compile(const std::string& source, std::span<const std::string> options) const;

 private:
  using Program = struct ProgramObject*;

  /// Returns what is wrong with the library at `path`, or nothing.
  std::string load(const std::string& path, int newest_major);

  int (*create_)(Program*, const char*, const char*, int, const char* const*, const char* const*);
  int (*destroy_)(Program*);
  int (*compile_)(Program, int, const char* const*);
  int (*log_size_)(Program, std::size_t*);
  int (*log_)(Program, char*);
  int (*cubin_size_)(Program, std::size_t*);
  int (*cubin_)(Program, char*);
  const char* (*error_text_)(int);
  int version_ = 0;  ///< 1209 for 12.9.
  std::string identity_;
};

}  // namespace metalcore::driver::cuda
