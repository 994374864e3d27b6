// Memory in which a dispatch reports an index out of range. The kernel's side is shaders/status.h.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "drivers/driver.h"

namespace metalcore::core {

struct Status {
  std::uint32_t failed;
  std::uint32_t axis;
  std::int64_t index;
  std::int64_t size;
};

/// Hands out statuses in shared storage, so that looking at one takes no command.
class StatusPool {
 public:
  struct Slot {
    driver::Binding binding;
    Status* status;
  };
  /// Its status is clear when it is taken, and must be when it is dropped.
  using Held = std::shared_ptr<Slot>;

  explicit StatusPool(driver::Device& device) : device_(device) {}

  /// Throws OutOfMemoryError.
  Held take();

 private:
  struct Page {
    std::unique_ptr<driver::Allocation> memory;
    std::vector<Slot> slots;
  };

  void grow();

  driver::Device& device_;
  std::mutex mutex_;
  std::vector<Page> pages_;
  std::vector<Slot*> free_;
};

}  // namespace metalcore::core
