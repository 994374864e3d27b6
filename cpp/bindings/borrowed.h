// Other libraries' tensors as the arguments of one kernel call, by DLPack's C exchange API.
#pragma once

#include <optional>

#include "bindings/bindings.h"
#include "metalcore/device.h"

namespace metalcore::bindings {

class BorrowedTensors {
 public:
  explicit BorrowedTensors(const Kernel& kernel) : kernel_(kernel) {}

  /// False for anything but a dense tensor of real numbers that the device can use where it lies.
  bool read(PyObject* object, Argument& argument);

  /// Dispatches after the work that the library has queued, and before any that it will.
  void dispatch(std::span<const Argument> arguments, const Launch& launch) const {
    if (buffers_.empty()) return kernel_.dispatch(arguments, launch);
    dispatch_in_order(arguments, launch);
  }

 private:
  void dispatch_in_order(std::span<const Argument> arguments, const Launch& launch) const;

  const Kernel& kernel_;
  std::vector<Buffer> buffers_;
  std::optional<std::uintptr_t> stream_;  ///< None for the host's memory.
};

}  // namespace metalcore::bindings
