#include "drivers/cpu/device.h"

namespace metalcore::driver {

const Driver& cpu_driver() {
  static constexpr Driver driver{
      .name = "cpu",
      .count = [](std::string&) -> std::size_t { return 1; },
      .open = [](std::size_t, OpenOptions options) -> std::unique_ptr<Device> {
        return std::make_unique<cpu::Device>(options);
      },
  };
  return driver;
}

}  // namespace metalcore::driver
