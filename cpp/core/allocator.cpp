#include "core/allocator.h"

#include <algorithm>
#include <bit>

#include "core/host.h"
#include "core/text.h"

namespace metalcore::core {
namespace {

constexpr int kSmallestShift = 8;  // 256 bytes
constexpr int kFineShift = 20;     // 1 MiB
constexpr int kCoarseBuckets = kFineShift - kSmallestShift;
constexpr int kStepsShift = 3;
constexpr int kSteps = 1 << kStepsShift;
constexpr int kMostWaits = 64;

/// The first bucket whose blocks hold `bytes`.
int bucket_for(std::uint64_t bytes) {
  if (bytes <= 1u << kSmallestShift) return 0;
  const int shift = std::bit_width(bytes - 1) - 1;  // 2^shift < bytes <= 2^(shift + 1)
  if (shift < kFineShift) return shift + 1 - kSmallestShift;
  const int step = static_cast<int>((bytes - 1) >> (shift - kStepsShift)) - kSteps + 1;
  return kCoarseBuckets + (shift - kFineShift) * kSteps + step;
}

std::uint64_t bucket_size(int bucket) {
  if (bucket <= kCoarseBuckets) return std::uint64_t{1} << (bucket + kSmallestShift);
  const int fine = bucket - kCoarseBuckets;
  return static_cast<std::uint64_t>(kSteps + fine % kSteps)
         << (kFineShift + fine / kSteps - kStepsShift);
}

/// A device that has addresses shares one address space with the host.
std::byte* start_of(const Block& block) {
  const driver::Allocation& memory = *block.allocation;
  return (memory.host ? memory.host : reinterpret_cast<std::byte*>(memory.address)) + block.origin;
}

std::unique_ptr<driver::Allocation> device_memory(std::span<std::byte> memory) {
  auto allocation = std::make_unique<driver::Allocation>();
  allocation->address = reinterpret_cast<std::uintptr_t>(memory.data());
  allocation->size = memory.size();
  return allocation;
}

}  // namespace

std::deque<Block*>& Allocator::bucket_of(Storage storage, int bucket) {
  auto& buckets = buckets_[storage == Storage::private_];
  if (static_cast<std::size_t>(bucket) >= buckets.size()) buckets.resize(bucket + 1);
  return buckets[bucket];
}

Block* Allocator::take_cached(std::uint64_t bytes, Storage storage) {
  int bucket = bucket_for(bytes);
  do {
    if (auto& blocks = bucket_of(storage, bucket); !blocks.empty()) {
      Block* block = blocks.back();
      blocks.pop_back();
      cached_ -= block->size;
      active_ += block->size;
      peak_ = std::max(peak_, active_);
      ++hits_;
      return block;
    }
  } while (bucket_size(++bucket) < bytes + bytes / 4);
  return nullptr;
}

Block* Allocator::acquire(std::uint64_t bytes, Storage storage, bool pooled,
                          const TextureInfo* texture) {
  const std::uint64_t largest = device_.info.limits.max_buffer_size;
  if (bytes > largest) {
    fail<OutOfMemoryError>("buffer: expected at most ", largest, " bytes, the largest buffer on ",
                           device_.info.name, ", got ", bytes);
  }
  bytes = std::max<std::uint64_t>(bytes, 1);

  for (bool polled = false; pooled; polled = true) {
    std::uint64_t oldest = 0;
    {
      Doomed doomed;
      const std::lock_guard lock(mutex_);
      recycle_finished(doomed);
      if (Block* block = take_cached(bytes, storage)) return block;
      if (pending_.empty()) break;
      if (polled && pending_bytes_ <= std::max(settings_.pending_budget, 3 * bytes)) break;
      if (polled) oldest = pending_.top().first;
    }
    queue_.wait(oldest);
    queue_.poll();
  }

  int bucket = pooled ? bucket_for(bytes) : Block::kUnpooled;
  if (pooled && bucket_size(bucket) > largest) bucket = Block::kUnpooled;
  if (Block* block = allocate(bytes, storage, bucket, texture)) return block;
  // While one thread waits, others may queue more work on memory that they then drop.
  for (int waits = 0; waits < kMostWaits; ++waits) {
    queue_.wait(queue_.newest());
    trim();
    if (Block* block = allocate(bytes, storage, bucket, texture)) return block;
    const std::lock_guard lock(mutex_);
    if (pending_.empty()) break;
  }
  if (bucket != Block::kUnpooled && bucket_size(bucket) != bytes) {
    if (Block* block = allocate(bytes, storage, Block::kUnpooled, texture)) return block;
  }

  const MemoryStats now = stats();
  fail<OutOfMemoryError>("buffer: cannot allocate ", bytes, " bytes on ", device_.info.name, ": ",
                         now.active, " are in use, and ",
                         now.active + bytes > now.limit ? text("the memory limit is ", now.limit)
                                                        : "the device has no more");
}

Block* Allocator::allocate(std::uint64_t bytes, Storage storage, int bucket,
                           const TextureInfo* texture) {
  const std::uint64_t size = bucket == Block::kUnpooled ? bytes : bucket_size(bucket);
  {
    Doomed doomed;
    const std::lock_guard lock(mutex_);
    recycle_finished(doomed);
    if (active_ + size > settings_.limit) return nullptr;
    shrink_cache(cache_room(size), doomed);
    active_ += size;  // Reserved, so that threads cannot pass the limit together.
  }
  auto block = std::make_unique<Block>();
  try {
    const Blocking blocking;
    block->allocation =
        texture ? device_.allocate_texture(*texture) : device_.allocate(size, storage);
  } catch (...) {
    const std::lock_guard lock(mutex_);
    active_ -= size;
    throw;
  }

  const std::lock_guard lock(mutex_);
  if (!block->allocation) {
    active_ -= size;
    return nullptr;
  }
  block->usage = std::make_shared<Usage>();
  block->size = size;
  block->bucket = bucket;
  block->storage = storage;
  block->zeroed = block->allocation->zeroed;
  peak_ = std::max(peak_, active_);
  ++misses_;
  return adopt(std::move(block));
}

Block* Allocator::adopt(std::unique_ptr<Block> block) {
  Block* const address = block.get();
  blocks_.emplace(address, std::move(block));
  return address;
}

/// Prefers a block that holds all of `memory`, and then a writable one.
Block* Allocator::overlapping(std::span<std::byte> memory) const {
  Block* found = nullptr;
  int best = -1;
  const std::byte* const end = memory.data() + memory.size();
  for (const auto& [block, _] : blocks_) {
    if (!block->allocation->host) continue;
    const std::byte* const start = start_of(*block);
    if (start >= end || memory.data() >= start + block->size) continue;
    const int merit = 2 * (start <= memory.data() && end <= start + block->size) + block->writable;
    if (merit > best) found = block, best = merit;
  }
  return found;
}

Block* Allocator::wrap(std::span<std::byte> memory, std::shared_ptr<void> owner, bool writable,
                       Storage storage) {
  auto block = std::make_unique<Block>(Block{.owner = owner,
                                             .size = memory.size(),
                                             .storage = storage,
                                             .wrapped = true,
                                             .writable = writable});

  // Two allocations over the same bytes would hide their hazards, from us and from the device.
  for (bool waited = false;; waited = true) {
    std::unique_lock lock(mutex_);
    const Block* other = overlapping(memory);
    if (!other) {
      block->allocation = storage == Storage::shared
                              ? device_.wrap(memory.data(), memory.size(), writable)
                              : device_memory(memory);
      block->usage = std::make_shared<Usage>();
    } else if (start_of(*other) <= memory.data() &&
               memory.data() + memory.size() <= start_of(*other) + other->size &&
               (other->writable || !writable)) {
      block->allocation = other->allocation;
      block->usage = other->usage;
      block->owner =
          std::make_shared<std::array<std::shared_ptr<void>, 2>>(std::array{owner, other->owner});
    } else if (waited) {
      throw ValueError(
          "wrap: expected memory inside or apart from what is already wrapped, got a range that "
          "overlaps a live buffer. Wrap the whole array once and slice the buffer.");
    } else {
      lock.unlock();
      queue_.wait(queue_.newest());
      collect();
      continue;
    }
    block->origin = static_cast<std::uint64_t>(memory.data() - start_of(*block));
    return adopt(std::move(block));
  }
}

Block* Allocator::borrow(std::span<std::byte> memory, std::shared_ptr<void> owner, bool writable) {
  auto block = std::make_unique<Block>(Block{.owner = std::move(owner),
                                             .allocation = device_memory(memory),
                                             .usage = std::make_shared<Usage>(),
                                             .size = memory.size(),
                                             .storage = Storage::private_,
                                             .wrapped = true,
                                             .writable = writable});
  Doomed doomed;
  const std::lock_guard lock(mutex_);
  recycle_finished(doomed);
  return adopt(std::move(block));
}

void Allocator::release(Block* block) {
  const std::uint64_t last_use = block->usage->last_use.load(std::memory_order_relaxed);
  Doomed doomed;
  const std::lock_guard lock(mutex_);
  if (last_use <= queue_.completed()) return recycle(block, doomed);
  pending_.emplace(last_use, block);
  if (!block->wrapped) pending_bytes_ += block->size;
}

void Allocator::recycle(Block* block, Doomed& doomed) {
  if (!block->wrapped) active_ -= block->size;
  if (block->bucket == Block::kUnpooled || block->size > cache_room(0)) {
    return destroy(block, doomed);
  }
  queue_.faults.clear(*block->usage);
  block->zeroed = false;
  block->freed_at = ++clock_;
  bucket_of(block->storage, block->bucket).push_back(block);
  cached_ += block->size;
  shrink_cache(cache_room(0), doomed);
}

void Allocator::recycle_finished(Doomed& doomed) {
  while (!pending_.empty() && pending_.top().first <= queue_.completed()) {
    Block* const block = pending_.top().second;
    pending_.pop();
    if (!block->wrapped) pending_bytes_ -= block->size;
    recycle(block, doomed);
  }
}

std::uint64_t Allocator::cache_room(std::uint64_t extra) const {
  return std::min(settings_.cache_limit,
                  settings_.limit - std::min(settings_.limit, active_ + extra));
}

void Allocator::shrink_cache(std::uint64_t target, Doomed& doomed) {
  while (cached_ > target) {
    std::deque<Block*>* oldest = nullptr;
    for (auto& buckets : buckets_) {
      for (auto& blocks : buckets) {
        if (blocks.empty()) continue;
        if (!oldest || blocks.front()->freed_at < oldest->front()->freed_at) oldest = &blocks;
      }
    }
    cached_ -= oldest->front()->size;
    destroy(oldest->front(), doomed);
    oldest->pop_front();
  }
}

void Allocator::destroy(Block* block, Doomed& doomed) {
  doomed.push_back(std::move(blocks_.extract(block).mapped()));
}

void Allocator::collect() {
  Doomed doomed;
  const std::lock_guard lock(mutex_);
  recycle_finished(doomed);
  shrink_cache(cache_room(0), doomed);
}

void Allocator::trim() {
  queue_.poll();
  Doomed doomed;
  const std::lock_guard lock(mutex_);
  recycle_finished(doomed);
  shrink_cache(0, doomed);
}

void Allocator::set_limit(std::uint64_t bytes) {
  {
    const std::lock_guard lock(mutex_);
    settings_.limit = bytes;
  }
  collect();
}

void Allocator::set_cache_limit(std::uint64_t bytes) {
  {
    const std::lock_guard lock(mutex_);
    settings_.cache_limit = bytes;
  }
  collect();
}

MemoryStats Allocator::stats() {
  queue_.poll();
  collect();
  const std::lock_guard lock(mutex_);
  return {active_,
          cached_,
          peak_,
          settings_.limit,
          settings_.cache_limit,
          device_.info.limits.recommended_memory,
          hits_,
          misses_};
}

}  // namespace metalcore::core
