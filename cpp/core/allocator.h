#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <queue>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/block.h"
#include "core/queue.h"
#include "metalcore/device.h"

namespace metalcore::core {

/// Pools blocks in size buckets: powers of two up to 1 MiB, then eight to each doubling.
class Allocator {
 public:
  struct Settings {
    std::uint64_t limit;
    std::uint64_t cache_limit;
    /// With more than this dropped but still in use, a miss waits for the device instead of
    /// growing.
    std::uint64_t pending_budget;
  };

  Allocator(driver::Device& device, Queue& queue, const Settings& settings)
      : device_(device), queue_(queue), settings_(settings) {}

  /// Returns a block of at least `bytes`. Throws OutOfMemoryError, after waiting for the device and
  /// emptying the cache. A `texture` is never pooled.
  Block* acquire(std::uint64_t bytes, Storage storage, bool pooled,
                 const TextureInfo* texture = nullptr);
  /// Memory that the device can address, with hazards of its own.
  Block* borrow(std::span<std::byte> memory, std::shared_ptr<void> owner, bool writable);
  Block* wrap(std::span<std::byte> memory, std::shared_ptr<void> owner, bool writable,
              Storage storage);
  /// The block returns to its bucket once the device has finished every command that names it.
  void release(Block* block);

  /// Takes back released blocks that the device has finished with.
  void collect();
  void trim();
  void set_limit(std::uint64_t bytes);
  void set_cache_limit(std::uint64_t bytes);
  MemoryStats stats();

 private:
  /// Blocks to destroy. Declared before the lock is taken, so that the driver's `free` and a
  /// wrapped block's owner run outside it.
  using Doomed = std::vector<std::unique_ptr<Block>>;
  using Pending = std::pair<std::uint64_t, Block*>;

  std::deque<Block*>& bucket_of(Storage storage, int bucket);
  Block* take_cached(std::uint64_t bytes, Storage storage);
  Block* allocate(std::uint64_t bytes, Storage storage, int bucket, const TextureInfo* texture);
  Block* overlapping(std::span<std::byte> memory) const;
  Block* adopt(std::unique_ptr<Block> block);
  void recycle(Block* block, Doomed& doomed);
  void recycle_finished(Doomed& doomed);
  void shrink_cache(std::uint64_t target, Doomed& doomed);
  /// The most that may be cached if `extra` more bytes become active.
  std::uint64_t cache_room(std::uint64_t extra) const;
  void destroy(Block* block, Doomed& doomed);

  driver::Device& device_;
  Queue& queue_;

  std::mutex mutex_;
  Settings settings_;
  std::unordered_map<Block*, std::unique_ptr<Block>> blocks_;
  /// Shared, then private. Each bucket is oldest first.
  std::array<std::vector<std::deque<Block*>>, 2> buckets_;
  /// Released blocks by the last batch that names them, soonest first.
  std::priority_queue<Pending, std::vector<Pending>, std::greater<>> pending_;
  std::uint64_t pending_bytes_ = 0;
  std::uint64_t active_ = 0, cached_ = 0, peak_ = 0, hits_ = 0, misses_ = 0, clock_ = 0;
};

}  // namespace metalcore::core
