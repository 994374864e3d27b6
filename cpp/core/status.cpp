#include "core/status.h"

#include <new>

#include "core/text.h"

namespace metalcore::core {
namespace {

constexpr std::uint64_t kStatusPage = 16 << 10, kStatusPitch = 32;
static_assert(sizeof(Status) <= kStatusPitch);

}  // namespace

StatusPool::Held StatusPool::take() {
  std::unique_lock lock(mutex_);
  if (free_.empty()) grow();
  Slot* const taken = free_.back();
  free_.pop_back();
  lock.unlock();
  return {taken, [this](Slot* slot) {
            const std::lock_guard lock(mutex_);
            free_.push_back(slot);
          }};
}

void StatusPool::grow() {
  auto memory = device_.allocate(kStatusPage, Storage::shared);
  if (!memory) {
    fail<OutOfMemoryError>("dispatch: cannot allocate ", kStatusPage, " bytes for its status on ",
                           device_.info.name);
  }
  Page& page = pages_.emplace_back(Page{std::move(memory)});
  for (std::uint64_t at = 0; at < kStatusPage; at += kStatusPitch) {
    page.slots.push_back(
        {{page.memory.get(), at, sizeof(Status)}, new (page.memory->host + at) Status{}});
  }
  for (Slot& slot : page.slots) free_.push_back(&slot);
}

}  // namespace metalcore::core
