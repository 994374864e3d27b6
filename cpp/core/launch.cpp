#include "core/launch.h"

#include <algorithm>

#include "core/text.h"
#include "metalcore/error.h"

namespace metalcore::core {
namespace {

constexpr std::uint64_t kMaxAxis = 0xffffffff;  // Positions are `uint`s.
constexpr std::uint64_t kMaxThreads = std::uint64_t{1} << 48;
constexpr double kMaxWork = 1e30;
constexpr std::uint64_t kDefaultThreads = 256;

bool within(const Size3& size, const Size3& limit) {
  return size.x <= limit.x && size.y <= limit.y && size.z <= limit.z;
}

/// Wide in x, since neighbours in x usually touch neighbouring memory.
Size3 default_threadgroup(const Size3& grid, const KernelInfo& kernel, const Limits& limits) {
  const std::uint64_t budget =
      std::min<std::uint64_t>(kDefaultThreads, kernel.max_threads_per_threadgroup);
  if (grid.y == 1 && grid.z == 1) return std::min(grid.x, budget);
  Size3 size(std::min({grid.x, budget, std::uint64_t{64}}));
  size.y = std::min(grid.y, budget / size.x);
  size.z = std::min({grid.z, budget / (size.x * size.y), limits.max_threadgroup_size.z});
  size.x = std::min(grid.x, budget / (size.x * size.y * size.z) * size.x);
  return size;
}

void check_threadgroup(const Size3& size, const KernelInfo& kernel, const Limits& limits) {
  const std::uint64_t most = kernel.max_threads_per_threadgroup;
  if (!within(size, {most, most, most}) || size.x * size.y * size.z - 1 >= most) {
    fail<ValueError>("kernel '", kernel.name, "': expected a threadgroup of 1 to ", most,
                     " threads, this kernel's limit, got ", size);
  }
  if (!within(size, limits.max_threadgroup_size)) {
    fail<ValueError>("kernel '", kernel.name, "': expected a threadgroup of at most ",
                     limits.max_threadgroup_size, ", got ", size);
  }
}

void check_grid(const Size3& grid, const KernelInfo& kernel) {
  if (!within(grid, {kMaxAxis, kMaxAxis, kMaxAxis}) ||
      static_cast<double>(grid.x * grid.y) * static_cast<double>(grid.z) > kMaxThreads) {
    fail<ValueError>("kernel '", kernel.name,
                     "': expected a grid of under 2^32 threads on each axis and at most 2^48 in "
                     "all, got ",
                     grid);
  }
}

}  // namespace

bool shape(driver::Command& command, const Launch& launch, const KernelInfo& kernel,
           const Limits& limits) {
  if (launch.grid.has_value() + launch.groups.has_value() + (launch.indirect != nullptr) != 1) {
    fail<TypeError>("kernel '", kernel.name,
                    "': expected one of grid (threads) and groups (threadgroups), got ",
                    launch.grid || launch.groups ? "both" : "neither");
  }
  if (launch.threadgroup) {
    check_threadgroup(command.threadgroup = *launch.threadgroup, kernel, limits);
  } else if (!launch.grid) {
    fail<TypeError>("kernel '", kernel.name,
                    "': expected a threadgroup size with groups, got none");
  }

  if (!(launch.estimated_work >= 0)) {
    fail<ValueError>("kernel '", kernel.name, "': expected estimated_work of at least 0, got ",
                     launch.estimated_work);
  }
  command.estimated_work = static_cast<float>(std::min(launch.estimated_work, kMaxWork));

  if ((command.indirect = launch.indirect)) return true;
  Size3& grid = command.grid = launch.grid ? *launch.grid : *launch.groups;
  check_grid(grid, kernel);
  if (launch.groups) {
    const Size3& size = command.threadgroup;
    check_grid(grid = {grid.x * size.x, grid.y * size.y, grid.z * size.z}, kernel);
  }
  if (grid.x == 0 || grid.y == 0 || grid.z == 0) return false;
  if (!launch.threadgroup) command.threadgroup = default_threadgroup(grid, kernel, limits);
  return true;
}

void check_threadgroup_memory(const Launch& launch, const KernelInfo& kernel,
                              const Limits& limits) {
  const auto given = launch.threadgroup_memory;
  const std::uint64_t limit = limits.max_threadgroup_memory;
  std::uint64_t total = kernel.static_threadgroup_memory;
  for (const std::uint64_t bytes : given) total += (std::min(bytes, kMaxThreads) + 15) / 16 * 16;
  if (total > limit) {
    fail<ValueError>("kernel '", kernel.name, "': expected at most ", limit,
                     " bytes of threadgroup memory, got ", total, ", of which it declares ",
                     kernel.static_threadgroup_memory);
  }

  std::uint64_t claimed = kernel.static_threadgroup_memory;
  for (const Parameter& parameter : kernel.parameters) {
    if (parameter.space != AddressSpace::threadgroup) continue;
    if (parameter.index >= given.size()) {
      fail<TypeError>("kernel '", kernel.name,
                      "': expected threadgroup_memory to give the bytes of '", parameter.name,
                      "' (threadgroup ", parameter.index, "), got ", given.size(), " sizes");
    }
    claimed += threadgroup_bytes(launch, parameter);
  }
  if (claimed != total) {
    fail<ValueError>("kernel '", kernel.name,
                     "': expected threadgroup_memory only for its [[threadgroup(n)]] parameters, "
                     "got ",
                     total - claimed, " bytes for an n that it does not have");
  }
}

}  // namespace metalcore::core
