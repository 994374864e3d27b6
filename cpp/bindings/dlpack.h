#pragma once

#include <cstdint>

namespace metalcore::bindings {

/// DLPack's `DLTensor`.
struct Tensor {
  void* data;
  std::int32_t device_type, device_id;
  std::int32_t ndim;
  std::uint8_t code, bits;
  std::uint16_t lanes;
  std::int64_t *shape, *strides;
  std::uint64_t byte_offset;
};

}  // namespace metalcore::bindings
