#include "drivers/metal/residency.h"

#include <utility>

namespace metalcore::driver::metal {
namespace {

// Each removal commits the whole set, which smaller buffers would not repay.
constexpr std::uint64_t kSmallestResident = 256 << 10;

}  // namespace

Residency::Residency(MTL::Device& gpu, MTL::CommandQueue& queue, std::uint64_t budget)
    : queue_(queue), room_(budget) {
  if (budget == 0) return;
  NS::Error* error = nullptr;
  set_ = own(gpu.newResidencySet(create<MTL::ResidencySetDescriptor>().get(), &error));
  if (!set_) return;
  set_->requestResidency();
  queue_.addResidencySet(set_.get());
}

Residency::~Residency() {
  if (!set_) return;
  const AutoreleasePool pool;
  queue_.removeResidencySet(set_.get());
  set_->endResidency();
}

bool Residency::add(MTL::Buffer& buffer, std::uint64_t bytes) {
  if (!set_ || bytes < kSmallestResident) return false;
  const std::lock_guard lock(mutex_);
  if (bytes > room_) return false;
  room_ -= bytes;
  set_->addAllocation(&buffer);
  changed_ = true;
  return true;
}

void Residency::remove(MTL::Buffer& buffer, std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  room_ += bytes;
  set_->removeAllocation(&buffer);
  set_->commit();  // Until then the set would keep the memory.
  changed_ = false;
}

void Residency::commit() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(changed_, false)) set_->commit();
}

}  // namespace metalcore::driver::metal
