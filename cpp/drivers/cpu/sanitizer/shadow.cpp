#include "drivers/cpu/sanitizer/shadow.h"

#include <sys/mman.h>

#include "metalcore/types.h"

namespace metalcore::driver::cpu {
namespace {

constexpr std::uint64_t kLeastCapacity = 16 << 20;
constexpr std::uint64_t kMostCapacityKept = 256 << 20;

}  // namespace

std::uint64_t Shadow::begin(std::uint64_t bytes, int stamp_bits) {
  const std::uint64_t count = std::uint64_t{1} << stamp_bits;
  std::uint64_t first = round_up(next_stamp_, count);
  if (!mapping_ || bytes > capacity_ || (first + count) >> kStampBits) {
    capacity_ = round_up(bytes + 1, kLeastCapacity);
    mapping_.emplace((capacity_ / 4 + capacity_ / 2 + capacity_) * sizeof(Cell),
                     Mapping::Use::sparse);
#ifdef MADV_HUGEPAGE
    // The cells of whole words are mostly used in order.
    if (capacity_ <= kMostCapacityKept)
      madvise(mapping_->data(), capacity_ / 4 * sizeof(Cell), MADV_HUGEPAGE);
#endif
    first = count;
  }
  next_stamp_ = first + count;
  return first;
}

void Shadow::end() {
  if (capacity_ > kMostCapacityKept) mapping_.reset();
}

std::byte* Shadow::inline_slot(std::uint64_t index) {
  while (inline_slots_.size() <= index) {
    inline_slots_.emplace_back(Limits{}.max_inline_bytes, Mapping::Use::sparse);
  }
  return inline_slots_[index].data();
}

Cells Shadow::cover(std::uint64_t& offset, std::uint64_t start, std::uint64_t size) const {
  offset = round_up(offset, 4);
  Cell* const cells = reinterpret_cast<Cell*>(mapping_->data());
  const Cells result{start / 4 * 4,
                     {cells + offset / 4, cells + capacity_ / 4 + offset / 2,
                      cells + capacity_ / 4 + capacity_ / 2 + offset}};
  offset += round_up(start % 4 + size, 4);
  return result;
}

}  // namespace metalcore::driver::cpu
