#include "metalcore/completion.h"

#include "core/device.h"

namespace metalcore {

Completion Device::completion() const {
  flush();
  return {device_, device_->queue.newest()};
}

bool Completion::done() const {
  device_->require_usable();
  device_->queue.poll();
  return device_->queue.completed() >= batch_;
}

void Completion::wait() const {
  device_->require_usable();
  device_->queue.wait(batch_);
  device_->queue.report();
}

}  // namespace metalcore
