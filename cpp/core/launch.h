// Checks a launch's sizes against the limits of its kernel and device.
#pragma once

#include "drivers/commands.h"
#include "metalcore/kernel.h"

namespace metalcore::core {

/// Sets the command's grid and threadgroup. False if the grid is empty.
bool shape(driver::Command& command, const Launch& launch, const KernelInfo& kernel,
           const Limits& limits);

void check_threadgroup_memory(const Launch& launch, const KernelInfo& kernel, const Limits& limits);

/// The bytes for a threadgroup parameter of a launch that passed the check, rounded up to 16.
inline std::uint64_t threadgroup_bytes(const Launch& launch, const Parameter& parameter) {
  return (launch.threadgroup_memory[parameter.index] + 15) & ~std::uint64_t{15};
}

}  // namespace metalcore::core
