// Kernels that are built for a whole family of processors, to be carried to another machine.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace metalcore::driver::cpu {

/// A source with this define is built for the level that it names.
inline constexpr const char* kLevelDefine = "METALCORE_CPU_LEVEL";

struct Level {
  std::string name;  ///< As `-march=` takes it.
  std::uint32_t vector_bytes;
};

/// Those that this processor runs, the best first.
const std::vector<Level>& levels();
/// Null if this processor does not run it.
const Level* find_level(std::string_view name);
/// The architecture and the system, such as `x86_64-linux`.
std::string platform();

/// Shared libraries by a hash of their text and options. While it is `current`, this thread's
/// builds for a level take from it, and add what they had to compile.
struct PortableCode {
  static thread_local PortableCode* current;

  std::mutex mutex;
  std::map<std::string, std::string> libraries;
};

}  // namespace metalcore::driver::cpu
