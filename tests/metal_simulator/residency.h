#pragma once

#include <atomic>
#include <chrono>
#include <map>

#include "metal.h"

namespace simulator {

struct ResidencySet : Object {
  using Buffers = std::map<Buffer*, Ref<Buffer>>;

  /// Makes it resident, which it ceases to be after a second with no use and no request.
  void use();

  Buffers pending;
  Buffers committed;  ///< Still alive after their removal, until the next commit.
  std::atomic<bool> in_use = false;
  std::atomic<UInteger> bytes = 0;
  std::atomic<std::chrono::steady_clock::time_point> used = std::chrono::steady_clock::now();
};

/// The bytes in all residency sets as last committed.
UInteger resident_bytes();
/// The bytes that had to be made resident again after a pause.
UInteger remapped_bytes();

void define_residency(Define<Device>& device);

}  // namespace simulator
