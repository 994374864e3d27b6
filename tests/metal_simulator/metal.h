// The simulated Metal objects that more than one file knows.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "drivers/driver.h"
#include "foundation.h"

namespace simulator {

namespace driver = metalcore::driver;

constexpr UInteger kSlots = 31;
constexpr UInteger kMaxThreadgroupMemory = 32768;

/// The CPU driver's device, which holds the memory and runs the kernels.
driver::Device& processor();

struct Device : Object {};

struct Buffer : Object {
  std::unique_ptr<driver::Allocation> memory;
  bool shared = false;
  bool tracked = false;
  std::string label;
};

struct LogState : Object {
  std::vector<Ref<Block>> handlers;
};

struct PipelineState : Object {
  std::unique_ptr<driver::Pipeline> kernel;
  std::vector<bool> used;  ///< For each of its parameters.
  UInteger max_threads = 0;
  bool logging = false;
  std::string label;
};

/// Whether a capture is under way.
bool capturing();
/// Adds a line to its trace.
void capture(const std::string& event);

// Each adds its own methods to the device, too.
void define_compiler(Define<Device>& device);
void define_commands(Define<Device>& device);
void define_reflection();
void define_capture();
void define_registry();

constexpr UInteger kRegistryId = 4294968000;

}  // namespace simulator
