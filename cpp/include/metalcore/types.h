// Plain values that every layer shares.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace metalcore {

/// The element type of a buffer, a parameter or a function constant.
enum class Scalar : std::uint8_t {
  untyped,  ///< Raw bytes, or a `void*` parameter.
  structure,
  boolean,
  int8,
  uint8,
  int16,
  uint16,
  int32,
  uint32,
  int64,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
};

/// NumPy's name for the type.
constexpr std::string_view name_of(Scalar scalar) {
  constexpr std::string_view names[] = {"untyped", "struct",  "bool",     "int8",    "uint8",
                                        "int16",   "uint16",  "int32",    "uint32",  "int64",
                                        "uint64",  "float16", "bfloat16", "float32", "float64"};
  return names[static_cast<int>(scalar)];
}

/// Bytes in one element; 0 for `untyped` and `structure`.
constexpr std::size_t size_of(Scalar scalar) {
  constexpr std::uint8_t sizes[] = {0, 0, 1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8};
  return sizes[static_cast<int>(scalar)];
}

struct Size3 {
  std::uint64_t x = 1, y = 1, z = 1;

  constexpr Size3() = default;
  constexpr Size3(std::uint64_t x, std::uint64_t y = 1, std::uint64_t z = 1) : x(x), y(y), z(z) {}
  friend constexpr bool operator==(const Size3&, const Size3&) = default;
};

enum class Storage : std::uint8_t {
  automatic,  ///< `shared` where memory is unified, else `private_`.
  shared,     ///< The host can address it.
  private_,   ///< Only the device can.
};

struct CompileOptions {
  std::map<std::string, std::string> defines;
  std::vector<std::filesystem::path> include_dirs;
  bool fast_math = false;
};

struct Limits {
  std::uint64_t max_buffer_size = 0;
  std::uint64_t recommended_memory = 0;  ///< The working set that the device serves well.
  std::uint32_t max_threads_per_threadgroup = 1024;  ///< A kernel's own limit may be lower.
  Size3 max_threadgroup_size{1024, 1024, 1024};
  std::uint32_t max_threadgroup_memory = 32768;
  std::uint32_t max_inline_bytes = 4096;  ///< Of one argument passed by value.
  std::uint32_t simd_width = 32;
  std::uint32_t compute_units = 0;  ///< Cores or multiprocessors; 0 where the platform hides it.
};

struct DeviceInfo {
  std::string id;  ///< Unique on this machine, and the same in every process.
  std::string name;
  std::string driver;
  std::uint32_t index = 0;  ///< Among the driver's devices.
  /// The DLPack device type under which other libraries can address private storage; 0 if none.
  std::int32_t dlpack_type = 0;
  bool host_addresses = false;  ///< Kernels can use any address of the host's as it is.
  Limits limits;
  /// What the device can do. docs/drivers.md defines each name.
  std::set<std::string, std::less<>> features;
};

/// Each figure is measured, or absent where the platform has no public source for it.
struct Telemetry {
  std::optional<double> utilization;  ///< 0 to 1.
  std::optional<double> temperature;  ///< Degrees Celsius.
};

}  // namespace metalcore
