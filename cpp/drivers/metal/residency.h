#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>

#include "drivers/metal/metal_cpp.h"

namespace metalcore::driver::metal {

/// Keeps large buffers resident between command buffers, so that macOS does not unmap a model's
/// weights whenever the GPU pauses. It is only for speed: binding a buffer also makes it resident.
///
/// macOS lets go of even a residency set after about a second with no work, so a thread asks for
/// it again and again, until the device has been idle for some minutes.
class Residency {
 public:
  /// Holds at most `budget` bytes, and nothing if that is 0 or Metal will not make the set.
  Residency(MTL::Device& gpu, MTL::CommandQueue& queue, std::uint64_t budget);
  ~Residency();

  /// Whether it was taken. If so, it must be removed before it is released.
  bool add(MTL::Buffer& buffer, std::uint64_t bytes);
  void remove(MTL::Buffer& buffer, std::uint64_t bytes);
  /// Before each batch. Applies the additions so far.
  void use();

 private:
  void keep_alive();

  MTL::CommandQueue& queue_;
  Owned<MTL::ResidencySet> set_;
  std::mutex mutex_;  ///< A set is not thread-safe.
  std::uint64_t room_;
  std::uint64_t count_ = 0;
  bool changed_ = false;

  std::chrono::steady_clock::time_point used_;
  std::thread keeper_;
  std::condition_variable wake_;
  bool dormant_ = false;
  bool stopping_ = false;
};

}  // namespace metalcore::driver::metal
