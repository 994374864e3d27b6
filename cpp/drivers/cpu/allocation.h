#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "drivers/driver.h"

namespace metalcore::driver::cpu {

/// Buffer memory, kept apart from the process's own. A process may have only so many mappings, so
/// small buffers share slabs.
class Heap {
 public:
  /// With `isolate`, small buffers too get a mapping of their own, up to a number that is safe.
  explicit Heap(bool isolate) : isolate_(isolate) {}

  /// Null when memory has run out.
  std::unique_ptr<Allocation> allocate(std::uint64_t bytes);

 private:
  struct Slab;
  class Cell;
  class Whole;

  const bool isolate_;
  std::mutex mutex_;
  std::uint64_t whole_count_ = 0, wholes_made_ = 0;
  std::map<std::uint64_t, std::set<std::shared_ptr<Slab>>> with_room_;  ///< By cell size.
};

}  // namespace metalcore::driver::cpu
