#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/hazards.h"
#include "drivers/driver.h"

namespace metalcore::core {

struct Fault;

/// Bytes that a failed command should have written, or that were computed from such.
struct Mark {
  std::uint64_t begin, end;
  std::shared_ptr<Fault> fault;
};

/// What the queue knows of an allocation. Batches are numbered from 1, in order.
struct Usage {
  std::atomic<std::uint64_t> last_use{0};
  std::atomic<std::uint64_t> last_write{0};
  Accesses accesses;                ///< Guarded by the queue's lock.
  std::vector<Mark> marks;          ///< Apart from each other. Guarded by the lock of `Faults`.
  std::atomic<bool> marked{false};  ///< Whether there are any.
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
