// How a kernel reports an index out of range. The host raises it when it reads what the dispatch
// wrote. The host's side is core/status.h.
#pragma once

#include <metal_stdlib>

namespace metalcore {

/// Declare a parameter `device metalcore::Status& status`, and pass `STATUS` for it.
struct Status {
  metal::atomic_uint failed;
  uint axis;
  long index;
  long size;

  /// Only records it, for the first thread that calls. The caller must still avoid the access.
  METAL_FUNC void out_of_bounds(long bad_index, uint of_axis, long axis_size) device {
    // The load spares the bus an atomic write from each of many failing threads.
    if (metal::atomic_load_explicit(&failed, metal::memory_order_relaxed)) return;
    if (metal::atomic_exchange_explicit(&failed, 1u, metal::memory_order_relaxed)) return;
    axis = of_axis;
    index = bad_index;
    size = axis_size;
  }
};

}  // namespace metalcore
