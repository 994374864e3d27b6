#include "drivers/cuda/telemetry.h"

#include "drivers/cuda/shared_library.h"

namespace metalcore::driver::cuda {
namespace {

constexpr int kDieSensor = 0;

struct Nvml {
  using Gpu = struct GpuObject*;
  struct Percentages {
    unsigned gpu, memory;
  };

  Nvml() {
    SharedLibrary library("libnvidia-ml.so.1");
    int (*start)();
    library.bind(start, "nvmlInit_v2");
    library.bind(find, "nvmlDeviceGetHandleByUUID");
    usable = library.problem().empty() && start() == 0;
    library.bind(utilization, "nvmlDeviceGetUtilizationRates");
    library.bind(temperature, "nvmlDeviceGetTemperature");
  }

  bool usable;
  int (*find)(const char*, Gpu*);
  int (*utilization)(Gpu, Percentages*);
  int (*temperature)(Gpu, int, unsigned*);
};

}  // namespace

Telemetry read_telemetry(const std::string& uuid) {
  static const Nvml nvml;
  Telemetry telemetry;
  Nvml::Gpu gpu;
  if (!nvml.usable || nvml.find(uuid.c_str(), &gpu) != 0) return telemetry;
  if (Nvml::Percentages busy; nvml.utilization && nvml.utilization(gpu, &busy) == 0) {
    telemetry.utilization = busy.gpu / 100.0;
  }
  if (unsigned degrees; nvml.temperature && nvml.temperature(gpu, kDieSensor, &degrees) == 0) {
    telemetry.temperature = degrees;
  }
  return telemetry;
}

}  // namespace metalcore::driver::cuda
