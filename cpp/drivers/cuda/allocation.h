// Private storage is device memory. Shared storage is pinned host memory that kernels reach over
// the bus: coherent with no copies, and far slower.
#pragma once

#include "drivers/cuda/context.h"
#include "drivers/driver.h"

namespace metalcore::driver::cuda {

/// Null when memory has run out.
std::unique_ptr<Allocation> allocate(Context& context, std::uint64_t bytes, Storage storage);

/// For the driver's own needs. Throws OutOfMemoryError.
std::unique_ptr<Allocation> allocate_or_throw(Context& context, std::uint64_t bytes,
                                              Storage storage);

/// Pins host memory. Throws ValueError.
std::unique_ptr<Allocation> wrap(Context& context, std::byte* data, std::uint64_t bytes,
                                 bool writable);

inline Address address_of(const Binding& binding) {
  return binding.allocation->address + binding.offset;
}

}  // namespace metalcore::driver::cuda
