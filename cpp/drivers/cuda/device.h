#pragma once

#include "drivers/cuda/compiler.h"
#include "drivers/driver.h"

namespace metalcore::driver::cuda {

/// The GPU with this CUDA ordinal. `start_api` has succeeded, and `compiler` outlives the device.
std::unique_ptr<Device> open_gpu(int ordinal, const Compiler& compiler);

/// Compiles and reflects as an H100 would, with no GPU; it refuses to allocate or run.
std::unique_ptr<Device> open_offline(const Compiler& compiler);

}  // namespace metalcore::driver::cuda
