// Copies and fills of byte ranges that a blit cannot do, because on macOS a blit's offsets and size
// must be multiples of 4. One thread for each kBytesPerThread bytes, in whole threadgroups.
#include <metal_stdlib>

#include <metalcore/transfer/byte_range.h>
using namespace metal;

kernel void copy_bytes(device const uchar* source [[buffer(0)]],
                       device uchar* destination [[buffer(1)]],
                       constant ByteRange& range [[buffer(2)]],
                       uint position [[thread_position_in_grid]]) {
  const uint begin = position * kBytesPerThread;
  for (uint i = begin; i < begin + kBytesPerThread && i < range.size; ++i) {
    destination[range.destination_start + i] = source[range.source_start + i];
  }
}

kernel void fill_bytes(device uchar* destination [[buffer(1)]],
                       constant ByteRange& range [[buffer(2)]],
                       uint position [[thread_position_in_grid]]) {
  const uint begin = position * kBytesPerThread;
  for (uint i = begin; i < begin + kBytesPerThread && i < range.size; ++i) {
    destination[range.destination_start + i] = uchar(range.fill_byte);
  }
}
