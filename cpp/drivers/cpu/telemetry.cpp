#include "drivers/cpu/telemetry.h"

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

namespace metalcore::driver::cpu {
namespace {

std::optional<double> temperature() {
  std::optional<double> hottest;
  std::error_code error;
  for (std::filesystem::directory_iterator it("/sys/class/hwmon", error), end; it != end;
       it.increment(error)) {
    std::string name;
    std::ifstream(it->path() / "name") >> name;
    if (name != "coretemp" && name != "k10temp" && name != "zenpower" && name != "cpu_thermal") {
      continue;
    }
    if (double thousandths = 0; std::ifstream(it->path() / "temp1_input") >> thousandths) {
      hottest = std::max(hottest.value_or(thousandths / 1000), thousandths / 1000);
    }
  }
  return hottest;
}

}  // namespace

std::optional<Sensors::Ticks> Sensors::ticks() {
  std::ifstream file("/proc/stat");
  std::string label;
  std::uint64_t user, nice, system, idle, waiting, interrupts, soft_interrupts;
  if (!(file >> label >> user >> nice >> system >> idle >> waiting >> interrupts >>
        soft_interrupts)) {
    return std::nullopt;
  }
  const std::uint64_t busy = user + nice + system + interrupts + soft_interrupts;
  return Ticks{busy, busy + idle + waiting};
}

Telemetry Sensors::read() {
  const std::lock_guard lock(mutex_);
  if (!previous_ && (previous_ = ticks())) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  const std::optional<Ticks> now = ticks();
  if (now && previous_ && now->total > previous_->total) {
    utilization_ = std::min(1.0, static_cast<double>(now->busy - previous_->busy) /
                                     static_cast<double>(now->total - previous_->total));
    previous_ = now;
  }
  return {utilization_, temperature()};
}

}  // namespace metalcore::driver::cpu
