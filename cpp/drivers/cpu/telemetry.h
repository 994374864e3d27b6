#pragma once

#include <cstdint>
#include <mutex>
#include <optional>

#include "metalcore/types.h"

namespace metalcore::driver::cpu {

/// Reads the whole machine's load and the processor's temperature, where the system has them.
class Sensors {
 public:
  /// Utilization is over the time since the previous reading; the first one watches for 50 ms.
  Telemetry read();

 private:
  struct Ticks {
    std::uint64_t busy = 0;
    std::uint64_t total = 0;
  };
  static std::optional<Ticks> ticks();

  std::mutex mutex_;
  std::optional<Ticks> previous_;
  std::optional<double> utilization_;
};

}  // namespace metalcore::driver::cpu
