// Utilisation and temperature, from NVML.
#pragma once

#include <string>

#include "metalcore/types.h"

namespace metalcore::driver::cuda {

/// `uuid` is as nvidia-smi prints it. A figure that NVML cannot give is absent.
Telemetry read_telemetry(const std::string& uuid);

}  // namespace metalcore::driver::cuda
