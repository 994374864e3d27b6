// Where the bytes of a weight matrix lie. Blocks are numbered along each row, and row after row.
//
// By default they are as in a GGUF file. With REPACKED, the matrix starts on 16 bytes and each
// field of a block is gathered into a plane of its own, so that wide loads are aligned: the field
// at byte `offset` of a block has its plane at `offset * plane`, where `plane` is the number of
// blocks rounded up to 16.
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
  uint lead;  // If not 0, each field is also prefetched for the block that lies this far on.

  // The `Size` bytes at `Offset` of a block of `Bytes`.
  template <uint Bytes, uint Offset, uint Size>
  device const uchar* field(uint block) const thread {
    device const uchar* const at = REPACKED ? data + ulong(Offset) * plane + ulong(block) * Size
                                            : data + ulong(block) * Bytes + Offset;
#ifdef METALCORE_INTEGER_DOT
    if (lead) prefetch(at + lead * (REPACKED ? Size : Bytes));
#endif
    return at;
  }
};

METAL_FUNC Blocks blocks_of(device const uchar* data, uint count) {
  return {data, (count + 15) & ~15u};
}

template <typename T>
METAL_FUNC T read(device const uchar* at) {
  return *reinterpret_cast<device const T*>(at);
}

// `Count` halves, one or two, that lie `Before` bytes into 16 bytes of their block. A CPU converts
// one half in software, but eight in an instruction.
template <uint Count, uint Before = 0>
METAL_FUNC float2 halves(device const uchar* at) {
#ifdef METALCORE_WIDE_VECTORS
  if (!REPACKED) {
    const vec<float, 8> wide(read<vec<half, 8>>(at - Before));
    return float2(wide[Before / 2], wide[Before / 2 + Count - 1]);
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

// The same from any byte.
template <typename W>
METAL_FUNC W load_anywhere(device const uchar* at) {
  W words;
#pragma unroll
  for (uint i = 0; i < sizeof(W); ++i) reinterpret_cast<thread uchar*>(&words)[i] = at[i];
  return words;
}

// Of 16 bytes whose low halves are columns 0 to 15 and whose high halves are 16 to 31.
template <typename W>
METAL_FUNC W nibbles(device const uchar* at, uint column, bool odd = false) {
  at += column & 15;
  const W both = odd && !REPACKED ? load_anywhere<W>(at) : Words<W>::load(at, REPACKED);
  return both >> (column >> 2 & 4) & 0x0f0f0f0fu;
}

// For each byte of `indices`, all below 16, that byte of `table`.
template <typename W>
METAL_FUNC W looked_up(uint4 table, W indices) {
#if defined(METALCORE_WIDE_VECTORS) || defined(METALCORE_INTEGER_DOT)
  return lookup_bytes(table, indices);
#else
  // A tree of choices, made for all bytes at once. The table is known, so its leaves are sums.
  W chosen[8];
  const W odd = indices & 0x01010101u;
#pragma unroll
  for (uint i = 0; i < 8; ++i) {
    const uint pair = table[i / 2] >> i % 2 * 16, first = pair & 255, second = pair >> 8 & 255;
    chosen[i] = odd * (second - first) + first * 0x01010101u;
  }
#pragma unroll
  for (uint bit = 1; bit < 4; ++bit) {
    const W set = (indices >> bit & 0x01010101u) * 255u;
#pragma unroll
    for (uint i = 0; i < 4; ++i) {
      if (i < 8u >> bit) chosen[i] = (chosen[2 * i] & ~set) | (chosen[2 * i + 1] & set);
    }
  }
  return chosen[0];
#endif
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
METAL_FUNC uint8 nibbles<uint8>(device const uchar* at, uint, bool) {
  const uint8 shifts(0u, 0u, 0u, 0u, 4u, 4u, 4u, 4u);
  return repeat_bytes(at) >> shifts & 0x0f0f0f0fu;
}
#endif

}  // namespace llm
