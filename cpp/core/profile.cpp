#include "metalcore/profile.h"

#include <utility>

#include "core/device.h"

namespace metalcore {

Profile::Profile(std::shared_ptr<core::Device> device)
    : device_(std::move(device)), records_(std::make_shared<std::vector<ProfileRecord>>()) {
  device_->require_usable();
  device_->queue.start_timing(records_);
}

Profile::~Profile() {
  if (records_ && device_->usable()) device_->queue.stop_timing(records_);
}

std::vector<ProfileRecord> Profile::end() {
  device_->require_usable();
  if (!records_) throw Error("profile: expected a running profile, got one that has ended");
  const auto records = std::exchange(records_, nullptr);
  device_->queue.wait(device_->queue.stop_timing(records));
  device_->queue.report();
  return std::move(*records);
}

}  // namespace metalcore
