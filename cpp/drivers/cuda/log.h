// os_log. Kernels append to one buffer on the device, and a batch that logs ends by copying it out.
//
// The buffer is 64-bit words: how many have been claimed, how many messages did not fit, and then
// the messages. Each is `format << 32 | argument count` and its arguments; all ones ends them
// early.
#pragma once

#include <mutex>

#include "drivers/cuda/allocation.h"

namespace metalcore::driver::cuda {

class Log {
 public:
  static constexpr std::uint64_t kWords = 1 << 17;

  explicit Log(Context& context) : context_(context) {}

  /// Points a newly loaded module at the buffer. Inside a scope.
  void attach(Module module, const std::vector<std::string>& formats);
  /// Queues a copy of the messages so far, and empties the buffer. Inside a scope.
  std::unique_ptr<Allocation> collect();
  /// Renders what `collect` returned, once the copy has finished.
  std::vector<std::string> read(std::unique_ptr<Allocation> copy);

 private:
  void clear();

  Context& context_;
  std::unique_ptr<Allocation> buffer_;
  std::mutex mutex_;
  std::vector<std::string> formats_;
  std::vector<std::unique_ptr<Allocation>> spare_copies_;
};

}  // namespace metalcore::driver::cuda
