#pragma once

#include <atomic>
#include <map>

#include "metal.h"

namespace simulator {

struct ResidencySet : Object {
  using Buffers = std::map<Buffer*, Ref<Buffer>>;

  Buffers pending;
  Buffers committed;  ///< Still alive after their removal, until the next commit.
  std::atomic<bool> in_use = false;
};

/// The bytes in all residency sets as last committed.
UInteger resident_bytes();

void define_residency(Define<Device>& device);

}  // namespace simulator
