// A driver that takes every liberty that the interface allows: it runs batches later, on another
// thread, shuffles commands that no barrier separates, and hands out dirty memory.
#pragma once

#include <atomic>
#include <memory>

#include "metalcore/device.h"

/// Its one kernel, `mix(device const uint* x, device uint* y, constant uint& a)`, does
/// `y[i] = y[i] * a + x[i]`, and fails if `a` is 0.
struct LateDevice {
  struct Controls {
    std::atomic<bool> paused{false};
    std::atomic<std::uint64_t> capacity{std::uint64_t{1} << 32};
    std::atomic<std::uint64_t> allocated{0};
    std::atomic<int> pipelines{0}, in_flight{0}, most_in_flight{0}, commands_run{0};
  };

  LateDevice();
  LateDevice(const LateDevice&) = delete;
  ~LateDevice() { controls->paused = false; }

  std::shared_ptr<Controls> controls = std::make_shared<Controls>();
  metalcore::Device device;
  metalcore::Kernel mix;
};
