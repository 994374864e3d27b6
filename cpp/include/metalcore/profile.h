#pragma once

#include <memory>
#include <string>
#include <vector>

#include "metalcore/types.h"

namespace metalcore {

namespace core {
struct Device;
}

/// One command's time on the device, in seconds on the device's clock.
struct ProfileRecord {
  std::string name;  ///< The kernel's, or `copy` or `fill`.
  double start;
  double duration;
  Size3 grid;
  Size3 threadgroup;
  bool emulates_float64;
};

/// Times every command that any thread queues on a device, from `Device::profile` until `end`.
class Profile {
 public:
  explicit Profile(std::shared_ptr<core::Device> device);
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;
  ~Profile();

  /// Waits for the commands and returns them in queue order.
  std::vector<ProfileRecord> end();

 private:
  std::shared_ptr<core::Device> device_;
  std::shared_ptr<std::vector<ProfileRecord>> records_;
};

}  // namespace metalcore
