#pragma once

#include <cstdint>
#include <mutex>

#include "drivers/metal/metal_cpp.h"

namespace metalcore::driver::metal {

/// Keeps large buffers resident between command buffers, so that macOS does not unmap a model's
/// weights whenever the GPU pauses. It is only for speed: binding a buffer also makes it resident.
class Residency {
 public:
  /// Holds at most `budget` bytes, and nothing if that is 0 or Metal will not make the set.
  Residency(MTL::Device& gpu, MTL::CommandQueue& queue, std::uint64_t budget);
  ~Residency();

  /// Whether it was taken. If so, it must be removed before it is released.
  bool add(MTL::Buffer& buffer, std::uint64_t bytes);
  void remove(MTL::Buffer& buffer, std::uint64_t bytes);
  /// Applies the additions so far.
  void commit();

 private:
  MTL::CommandQueue& queue_;
  Owned<MTL::ResidencySet> set_;
  std::mutex mutex_;  ///< A set is not thread-safe.
  std::uint64_t room_;
  bool changed_ = false;
};

}  // namespace metalcore::driver::metal
