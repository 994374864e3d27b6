#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "core/hazards.h"
#include "drivers/driver.h"

namespace metalcore::core {

/// What the queue knows of an allocation. Batches are numbered from 1, in order.
struct Usage {
  std::atomic<std::uint64_t> last_use{0};
  std::atomic<std::uint64_t> last_write{0};
  Accesses accesses;  ///< Guarded by the queue's lock.
};

/// The allocator's unit. Wrapped blocks over the same memory share an allocation and its usage.
struct Block {
  static constexpr int kUnpooled = -1;

  std::shared_ptr<void> owner;  ///< Of wrapped memory. First, so that it outlives the allocation.
  std::shared_ptr<driver::Allocation> allocation;
  std::shared_ptr<Usage> usage;
  std::uint64_t origin = 0;  ///< Where the block starts in its allocation.
  std::uint64_t size = 0;
  std::uint64_t freed_at = 0;  ///< Orders the cache for eviction.
  int bucket = kUnpooled;
  Storage storage = Storage::shared;
  bool wrapped = false;
  bool writable = true;
  bool zeroed = false;  ///< Fresh from the driver and known to be zero.
};

}  // namespace metalcore::core
