// What the I/O Registry says about a GPU. The calls are public, but the keys are the kernel
// driver's own, so any of them may be missing. Both functions need an autorelease pool.
#pragma once

#include <cstdint>

#include "metalcore/types.h"

namespace metalcore::driver::metal {

/// macOS has no public source for a GPU's temperature.
Telemetry read_telemetry(std::uint64_t registry_id);

/// 0 if it is not known.
std::uint32_t core_count(std::uint64_t registry_id);

}  // namespace metalcore::driver::metal
