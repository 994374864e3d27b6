#pragma once

#include <cstdint>
#include <memory>

namespace metalcore {

namespace core {
struct Device;
}

/// The end of the work that a device had been given at some moment.
class Completion {
 public:
  Completion(std::shared_ptr<core::Device> device, std::uint64_t batch)
      : device_(std::move(device)), batch_(batch) {}

  /// Does not block.
  bool done() const;
  /// Waits for no later work. Throws as `Device::synchronize` does.
  void wait() const;

 private:
  std::shared_ptr<core::Device> device_;
  std::uint64_t batch_;
};

}  // namespace metalcore
