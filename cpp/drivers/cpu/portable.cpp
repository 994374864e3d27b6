#include "drivers/cpu/portable.h"

#include <algorithm>

namespace metalcore::driver::cpu {

thread_local PortableCode* PortableCode::current = nullptr;

const std::vector<Level>& levels() {
  static const std::vector<Level> supported = [] {
    std::vector<Level> found;
#ifdef __x86_64__
    const bool v3 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2");
    const bool v4 = v3 && __builtin_cpu_supports("avx512bw") &&
                    __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    if (v4) found.push_back({"x86-64-v4", 64});
    if (v3) found.push_back({"x86-64-v3", 32});
    found.push_back({"x86-64", 16});
#elif defined(__APPLE__)
    found.push_back({"armv8.4-a+fp16", 16});
#else
    found.push_back({"armv8-a", 16});
#endif
    return found;
  }();
  return supported;
}

const Level* find_level(std::string_view name) {
  const auto found = std::ranges::find(levels(), name, &Level::name);
  return found == levels().end() ? nullptr : &*found;
}

std::string platform() {
#ifdef __x86_64__
  const std::string architecture = "x86_64";
#else
  const std::string architecture = "arm64";
#endif
#ifdef __APPLE__
  return architecture + "-macos";
#else
  return architecture + "-linux";
#endif
}

}  // namespace metalcore::driver::cpu
