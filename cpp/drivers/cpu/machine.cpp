#include "drivers/cpu/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>
#include <vector>

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#else
#include <sys/sysctl.h>
#endif

namespace metalcore::driver::cpu {
namespace {

namespace fs = std::filesystem;

constexpr long kMaxCores = 1024;

/// The process's cgroup and those above it: a limit on any of them applies.
std::vector<fs::path> cgroups() {
  std::vector<fs::path> folders{"/sys/fs/cgroup"};
  std::ifstream file("/proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with("0::/")) continue;
    for (const fs::path& part : fs::path(line.substr(4))) folders.push_back(folders.back() / part);
  }
  return folders;
}

}  // namespace

std::uint32_t usable_cores() {
  if (const char* text = std::getenv("METALCORE_CPU_THREADS"); text && std::atol(text) > 0) {
    return static_cast<std::uint32_t>(std::min(std::atol(text), kMaxCores));
  }
  long cores = std::thread::hardware_concurrency();
#ifdef __linux__
  if (cpu_set_t set; sched_getaffinity(0, sizeof(set), &set) == 0) cores = CPU_COUNT(&set);
#endif
  const auto limit = [&](long quota, long period) {
    if (quota > 0 && period > 0) cores = std::min(cores, (quota + period - 1) / period);
  };
  for (const fs::path& folder : cgroups()) {
    long quota = 0, period = 0;
    std::ifstream(folder / "cpu.max") >> quota >> period;
    limit(quota, period);
  }
  long quota = 0, period = 0;
  std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
  std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  limit(quota, period);
  return static_cast<std::uint32_t>(std::clamp(cores, 1L, kMaxCores));
}

std::uint64_t usable_memory() {
  auto bytes = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  const auto limit = [&](const fs::path& file) {
    if (std::uint64_t most = 0; std::ifstream(file) >> most) bytes = std::min(bytes, most);
  };
  for (const fs::path& folder : cgroups()) limit(folder / "memory.max");
  limit("/sys/fs/cgroup/memory/memory.limit_in_bytes");
  return bytes;
}

#ifdef __x86_64__

std::string processor_name() {
  unsigned words[13] = {};
  for (unsigned i = 0; i < 3; ++i) {
    unsigned* part = words + 4 * i;
    __get_cpuid(0x80000002 + i, part, part + 1, part + 2, part + 3);
  }
  const std::string name(reinterpret_cast<const char*>(words));
  const std::size_t first = name.find_first_not_of(' ');
  if (first == std::string::npos) return "x86-64 CPU";
  return name.substr(first, name.find_last_not_of(' ') + 1 - first);
}

std::string processor_signature() {
  constexpr unsigned kLeaves[][2] = {{0, 0}, {1, 0}, {7, 0}, {7, 1}, {0x80000001, 0}};
  std::string signature = std::to_string(vector_bytes());
  for (const auto& [leaf, subleaf] : kLeaves) {
    unsigned a = 0, b = 0, c = 0, d = 0;
    __get_cpuid_count(leaf, subleaf, &a, &b, &c, &d);
    if (leaf == 1) b = 0;  // The number of the core that asked.
    for (unsigned word : {a, b, c, d}) signature.append(" ").append(std::to_string(word));
  }
  return signature;
}

std::uint32_t vector_bytes() {
  return __builtin_cpu_supports("avx512f") ? 64 : __builtin_cpu_supports("avx2") ? 32 : 16;
}

#else

#ifdef __linux__

std::string processor_name() { return "arm64 CPU"; }

std::string processor_signature() {
  std::string model;
  std::ifstream("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1") >> model;
  return model + " " + std::to_string(getauxval(AT_HWCAP)) + " " +
         std::to_string(getauxval(AT_HWCAP2));
}

#else

std::string processor_name() {
  char name[128] = {};
  std::size_t size = sizeof(name) - 1;
  return sysctlbyname("machdep.cpu.brand_string", name, &size, nullptr, 0) ? "arm64 CPU" : name;
}

std::string processor_signature() { return processor_name(); }

#endif

std::uint32_t vector_bytes() { return 16; }

#endif

}  // namespace metalcore::driver::cpu
