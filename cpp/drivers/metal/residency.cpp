#include "drivers/metal/residency.h"

#include <utility>

namespace metalcore::driver::metal {
namespace {

// Each removal commits the whole set, which smaller buffers would not repay.
constexpr std::uint64_t kSmallestResident = 256 << 10;
constexpr std::chrono::milliseconds kBeat{250};
constexpr std::chrono::minutes kLongestIdle{3};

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
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  if (keeper_.joinable()) keeper_.join();
  const AutoreleasePool pool;
  queue_.removeResidencySet(set_.get());
  set_->endResidency();
}

bool Residency::add(MTL::Buffer& buffer, std::uint64_t bytes) {
  if (!set_ || bytes < kSmallestResident) return false;
  const std::lock_guard lock(mutex_);
  if (bytes > room_) return false;
  room_ -= bytes;
  ++count_;
  set_->addAllocation(&buffer);
  changed_ = true;
  return true;
}

void Residency::remove(MTL::Buffer& buffer, std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  room_ += bytes;
  --count_;
  set_->removeAllocation(&buffer);
  set_->commit();  // Until then the set would keep the memory.
  changed_ = false;
}

void Residency::use() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(changed_, false)) set_->commit();
  if (count_ == 0) return;
  used_ = std::chrono::steady_clock::now();
  if (!keeper_.joinable()) keeper_ = std::thread(&Residency::keep_alive, this);
  if (std::exchange(dormant_, false)) wake_.notify_one();
}

void Residency::keep_alive() {
  std::unique_lock lock(mutex_);
  while (!wake_.wait_for(lock, kBeat, [this] { return stopping_; })) {
    if (count_ == 0 || std::chrono::steady_clock::now() - used_ > kLongestIdle) {
      dormant_ = true;
      wake_.wait(lock, [this] { return stopping_ || !dormant_; });
    } else {
      const AutoreleasePool pool;
      set_->requestResidency();
    }
  }
}

}  // namespace metalcore::driver::metal
