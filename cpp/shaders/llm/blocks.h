// Where the bytes of a weight matrix lie. Blocks are numbered along each row, and row after row.
//
// By default they are as in a GGUF file. With REPACKED, the matrix starts on 16 bytes and each
// field of a block is gathered into a plane of its own, so that wide loads are aligned: the field
// at byte `offset` of a block has its plane at `offset * plane`, where `plane` is the number of
// blocks rounded up to 8.
#pragma once

#include <metal_stdlib>
using namespace metal;

#ifndef REPACKED
#define REPACKED 0
#endif

namespace llm {

struct Blocks {
  device const uchar* data;
  uint plane;

  // The `Size` bytes at `Offset` of a block of `Bytes`.
  template <uint Bytes, uint Offset, uint Size>
  device const uchar* field(uint block) const thread {
    return REPACKED ? data + ulong(Offset) * plane + ulong(block) * Size
                    : data + ulong(block) * Bytes + Offset;
  }
};

METAL_FUNC Blocks blocks_of(device const uchar* data, uint count) {
  return {data, (count + 7) & ~7u};
}

template <typename T>
METAL_FUNC T read(device const uchar* at) {
  return *reinterpret_cast<device const T*>(at);
}

// The `Count` halves, one or two, that start a block of at least 16 bytes. A CPU converts one half
// in software, but eight in an instruction.
template <uint Count>
METAL_FUNC float2 leading_halves(device const uchar* at) {
#ifdef METALCORE_WIDE_VECTORS
  if (!REPACKED) {
    const vec<float, 8> wide(read<vec<half, 8>>(at));
    return float2(wide[0], wide[1]);
  }
#endif
  if (Count == 1) return float2(float(read<half>(at)));
  return float2(REPACKED ? read<half2>(at) : half2(read<packed_half2>(at)));
}

// Runs of 4, 8, 16 or 32 bytes as words. Unless `aligned` they need only start on 2 bytes.
template <typename W>
struct Words;

template <>
struct Words<uint> {
  static METAL_FUNC uint offsets() { return 0; }
  static METAL_FUNC uint load(device const uchar* at, bool aligned) {
    return aligned ? read<uint>(at) : as_type<uint>(ushort2(read<packed_ushort2>(at)));
  }
};

template <>
struct Words<uint2> {
  static METAL_FUNC uint2 offsets() { return uint2(0, 4); }
  static METAL_FUNC uint2 load(device const uchar* at, bool aligned) {
    return aligned ? read<uint2>(at) : as_type<uint2>(ushort4(read<packed_ushort4>(at)));
  }
};

template <>
struct Words<uint4> {
  static METAL_FUNC uint4 offsets() { return uint4(0, 4, 8, 12); }
  static METAL_FUNC uint4 load(device const uchar* at, bool aligned) {
    return aligned ? read<uint4>(at)
                   : uint4(Words<uint2>::load(at, false), Words<uint2>::load(at + 8, false));
  }
};

// Of 16 bytes whose low halves are columns 0 to 15 and whose high halves are 16 to 31.
template <typename W>
METAL_FUNC W nibbles(device const uchar* at, uint column) {
  return Words<W>::load(at + (column & 15), REPACKED) >> (column >> 2 & 4) & 0x0f0f0f0fu;
}

#ifdef METALCORE_WIDE_VECTORS
using uint8 = vec<uint, 8>;

template <>
struct Words<uint8> {
  static METAL_FUNC uint8 offsets() { return uint8(0u, 4u, 8u, 12u, 16u, 20u, 24u, 28u); }
  static METAL_FUNC uint8 load(device const uchar* at, bool) {
    return as_type<uint8>(read<vec<ushort, 16>>(at));
  }
};

template <>
METAL_FUNC uint8 nibbles<uint8>(device const uchar* at, uint) {
  const uint8 shifts(0u, 0u, 0u, 0u, 4u, 4u, 4u, 4u);
  return repeat_bytes(at) >> shifts & 0x0f0f0f0fu;
}
#endif

}  // namespace llm
