// The arguments of bytes.metal, for both the shader and the Metal driver.
#pragma once

enum : unsigned int { kBytesPerThread = 16 };

struct ByteRange {
  unsigned int source_start;  // Past the offset at which the buffer is bound.
  unsigned int destination_start;
  unsigned int size;
  unsigned int fill_byte;
};
