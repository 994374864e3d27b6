#pragma once

#include "drivers/cuda/compiler.h"
#include "drivers/driver.h"

namespace metalcore::driver::cuda {

/// The GPU with this CUDA ordinal. `start_api` has succeeded, and `compiler` outlives the device.
/// Capabilities are ten times the major number plus the minor.
constexpr int kNewestCapability = 120;

std::unique_ptr<Device> open_gpu(int ordinal, const Compiler& compiler, OpenOptions options);

/// Compiles and reflects as an H100 would, with no GPU; it refuses to allocate or run.
std::unique_ptr<Device> open_offline(int capability, const Compiler& compiler, OpenOptions options);

}  // namespace metalcore::driver::cuda
