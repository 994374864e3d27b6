#include "drivers/cpu/allocation.h"

#include <algorithm>
#include <bit>
#include <new>
#include <vector>

#include "drivers/cpu/mapping.h"

namespace metalcore::driver::cpu {
namespace {

constexpr std::uint64_t kAlignment = 256;
constexpr std::uint64_t kMaxCellBytes = 128 << 10;
constexpr std::uint64_t kSlabBytes = 1 << 20;
constexpr std::uint64_t kMaxIsolated = 8192;
/// Shaders that read a little past a buffer's end work on a GPU, so they must not fault here.
constexpr std::uint64_t kSlack = 4096;

void describe(Allocation& allocation, std::byte* data, std::uint64_t bytes, bool zeroed) {
  allocation.host = data;
  allocation.address = reinterpret_cast<std::uint64_t>(data);
  allocation.size = bytes;
  allocation.zeroed = zeroed;
}

}  // namespace

struct Heap::Slab {
  explicit Slab(std::uint64_t cell) : cell_bytes(cell) { returned.reserve(kSlabBytes / cell); }
  bool full() const { return returned.empty() && untouched == kSlabBytes; }
  bool empty() const { return returned.size() * cell_bytes == untouched; }

  const Mapping mapping{kSlabBytes + kSlack, Mapping::Use::dense};
  const std::uint64_t cell_bytes;
  std::uint64_t untouched = 0;  ///< The offset from which cells have never been used.
  std::vector<std::byte*> returned;
};

class Heap::Cell final : public Allocation {
 public:
  /// With the heap locked.
  Cell(Heap& heap, std::shared_ptr<Slab> slab, std::uint64_t bytes)
      : heap_(heap), slab_(std::move(slab)) {
    if (slab_->returned.empty()) {
      describe(*this, slab_->mapping.data() + slab_->untouched, bytes, false);
      slab_->untouched += slab_->cell_bytes;
    } else {
      describe(*this, slab_->returned.back(), bytes, false);
      slab_->returned.pop_back();
    }
    if (slab_->full()) heap_.with_room_[slab_->cell_bytes].erase(slab_);
  }

  ~Cell() override {
    const std::lock_guard lock(heap_.mutex_);
    auto& slabs = heap_.with_room_[slab_->cell_bytes];
    slab_->returned.push_back(reinterpret_cast<std::byte*>(address));
    slabs.insert(slab_);
    if (slab_->empty() && slabs.size() > 1) slabs.erase(slab_);
  }

 private:
  Heap& heap_;
  const std::shared_ptr<Slab> slab_;
};

class Heap::Whole final : public Allocation {
 public:
  /// With the heap locked.
  Whole(Heap& heap, std::uint64_t bytes)
      : heap_(heap), mapping_(bytes + kSlack + kMaxShift, Mapping::Use::dense) {
    // Arrays that start alike within a page, or a huge one, would compete for the same cache sets.
    const std::uint64_t shift = heap_.wholes_made_++ * kShiftStep % kMaxShift;
    ++heap_.whole_count_;
    describe(*this, mapping_.data() + shift, bytes, true);
  }

  ~Whole() override {
    const std::lock_guard lock(heap_.mutex_);
    --heap_.whole_count_;
  }

 private:
  static constexpr std::uint64_t kMaxShift = 32 << 10, kShiftStep = 19 * kAlignment;

  Heap& heap_;
  const Mapping mapping_;
};

std::unique_ptr<Allocation> Heap::allocate(std::uint64_t bytes) try {
  const std::lock_guard lock(mutex_);
  if (bytes > kMaxCellBytes || (isolate_ && whole_count_ < kMaxIsolated)) {
    return std::make_unique<Whole>(*this, bytes);
  }
  const std::uint64_t cell_bytes = std::bit_ceil(std::max(bytes, kAlignment));
  auto& slabs = with_room_[cell_bytes];
  if (slabs.empty()) slabs.insert(std::make_shared<Slab>(cell_bytes));
  return std::make_unique<Cell>(*this, *slabs.begin(), bytes);
} catch (const std::bad_alloc&) {
  return nullptr;
}

}  // namespace metalcore::driver::cpu
