// The weight formats of GGUF files. FORMAT names the one that a kernel is built for.
//
// In a quantised format a weight is `scale * (code - zero) + least`, for a code of one byte.
//
//   size, bytes    of a block, in weights and in bytes
//   span           how many neighbours share a scale
//   runs, stride   the same bytes hold this many runs of weights, this far apart
//   codes<W>       a byte for each of sizeof(W) weights, from a column that is a multiple of that
//   affine         (scale, least) at a column
//
// A dense format's block is one weight.
#pragma once

#include <metalcore/llm/blocks.h>

#ifndef FORMAT
#define FORMAT Q4_0
#endif

namespace llm {

// Bit i of `bits` belongs to column i, and comes out as bit 4 of that column's byte.
template <typename W>
METAL_FUNC W fifth_bits(uint bits, uint column) {
  return ((W(bits) >> (Words<W>::offsets() + column) & 15u) * 0x02040810u) & 0x10101010u;
}

// Q4_0, Q4_1, Q5_0 and Q5_1: a scale, perhaps a least value, perhaps fifth bits, and nibbles.
template <uint Bits, bool HasLeast>
struct Small {
  enum : uint {
    dense = 0,
    has_least = HasLeast,
    zero = HasLeast ? 0 : 1 << (Bits - 1),
    size = 32,
    head = HasLeast ? 4 : 2,
    bytes = head + 4 * Bits,
    span = 32,
    runs = 2,
    stride = 16,
  };

  template <typename W>
  static METAL_FUNC W codes(Blocks blocks, uint block, uint column) {
    const W low = nibbles<W>(blocks.field<bytes, bytes - 16, 16>(block), column);
    if (Bits == 4) return low;
    return low |
           fifth_bits<W>(Words<uint>::load(blocks.field<bytes, head, 4>(block), REPACKED), column);
  }

  static METAL_FUNC float2 affine(Blocks blocks, uint block, uint) {
    const float2 pair = leading_halves<head / 2>(blocks.field<bytes, 0, head>(block));
    return float2(pair.x, HasLeast ? pair.y : 0.0f);
  }
};

using Q4_0 = Small<4, false>;
using Q4_1 = Small<4, true>;
using Q5_0 = Small<5, false>;
using Q5_1 = Small<5, true>;

struct Q8_0 {
  enum : uint {
    dense = 0,
    has_least = 0,
    zero = 128,
    size = 32,
    bytes = 34,
    span = 32,
    runs = 1,
    stride = 32
  };

  template <typename W>
  static METAL_FUNC W codes(Blocks blocks, uint block, uint column) {
    return Words<W>::load(blocks.field<bytes, 2, 32>(block) + column, REPACKED) ^ 0x80808080u;
  }

  static METAL_FUNC float2 affine(Blocks blocks, uint block, uint) {
    return float2(leading_halves<1>(blocks.field<bytes, 0, 2>(block)).x, 0.0f);
  }
};

// Q4_K and Q5_K: two factors, eight 6-bit scales and least values, perhaps fifth bits, and nibbles.
// Blocks are whole multiples of 16 bytes, so they are one field.
template <uint Bits>
struct Super {
  enum : uint {
    dense = 0,
    has_least = 1,
    zero = 0,
    size = 256,
    bytes = 16 + 32 * Bits,
    span = 32,
    runs = 2,
    stride = 32
  };

  template <typename W>
  static METAL_FUNC W codes(Blocks blocks, uint block, uint column) {
    device const uchar* const at = blocks.field<bytes, 0, bytes>(block) + (column & 31);
    const W low =
        Words<W>::load(at + (bytes - 128) + (column >> 6) * 32, true) >> (column >> 3 & 4) &
        0x0f0f0f0fu;
    if (Bits == 4) return low;
    return low | (Words<W>::load(at + 16, true) >> (column >> 5) & 0x01010101u) << 4;
  }

  static METAL_FUNC float2 affine(Blocks blocks, uint block, uint column) {
    const uint4 head = read<uint4>(blocks.field<bytes, 0, bytes>(block));
    const uint2 first = uint2(head.y, head.z);
    const uint2 last = (uint2(head.w, head.w >> 4) & 0x0f0f0f0fu) | (first >> 2 & 0x30303030u);
    const uint2 pair =
        (column & 128 ? last : first) >> (column >> 2 & 16) >> (column >> 2 & 8) & 63u;
#ifdef METALCORE_WIDE_VECTORS
    const float2 product =
        leading_halves<2>(blocks.field<bytes, 0, bytes>(block)) * float2(int2(pair));
#else
    const float2 product = float2(as_type<half2>(head.x)) * float2(pair);
#endif
    return float2(product.x, -product.y);
  }
};

using Q4_K = Super<4>;
using Q5_K = Super<5>;

struct Q6_K {
  enum : uint {
    dense = 0,
    has_least = 0,
    zero = 32,
    size = 256,
    bytes = 210,
    span = 16,
    runs = 4,
    stride = 32
  };

  template <typename W>
  static METAL_FUNC W codes(Blocks blocks, uint block, uint column) {
    device const uchar* const low =
        blocks.field<bytes, 0, 128>(block) + (column >> 7) * 64 + (column & 63);
    device const uchar* const high =
        blocks.field<bytes, 128, 64>(block) + (column >> 7) * 32 + (column & 31);
    return (Words<W>::load(low, REPACKED) >> (column >> 4 & 4) & 0x0f0f0f0fu) |
           (Words<W>::load(high, REPACKED) >> (column >> 4 & 6) & 0x03030303u) << 4;
  }

  static METAL_FUNC float2 affine(Blocks blocks, uint block, uint column) {
    device const uchar* const scales = blocks.field<bytes, 192, 16>(block);
    float scale = as_type<char>(scales[column >> 4]);
    if (REPACKED) {
      // One load then serves all four runs.
      const uint2 eight = read<uint2>(scales + (column >> 7) * 8);
      scale = as_type<int>((column & 64 ? eight.y : eight.x) << (24 - (column >> 1 & 24))) >> 24;
    }
    return float2(scale * float(read<half>(blocks.field<bytes, 208, 2>(block))), 0.0f);
  }
};

// Rows start on 8 bytes wherever more than one weight is loaded at a time.
template <typename T>
struct Dense {
  using Element = T;
  enum : uint { dense = 1, size = 1, bytes = sizeof(T) };

  // Eight weights.
  static METAL_FUNC void values(Blocks blocks, uint index, thread float4* out) {
    device const uchar* const at = blocks.data + ulong(index) * sizeof(T);
#ifdef METALCORE_WIDE_VECTORS
    *reinterpret_cast<thread vec<float, 8>*>(out) = vec<float, 8>(read<vec<T, 8>>(at));
    return;
#endif
#pragma unroll
    for (uint i = 0; i < sizeof(T) / 2; ++i) {
      const uint4 words = REPACKED ? read<uint4>(at + 16 * i)
                                   : uint4(read<uint2>(at + 16 * i), read<uint2>(at + 16 * i + 8));
      if (sizeof(T) == 4) {
        out[i] = as_type<float4>(words);
      } else if (is_same_v<T, half>) {
        out[0] = float4(as_type<half4>(uint2(words.x, words.y)));
        out[1] = float4(as_type<half4>(uint2(words.z, words.w)));
      } else {
        out[0] = as_type<float4>(
            uint4(words.x << 16, words.x & 0xffff0000u, words.y << 16, words.y & 0xffff0000u));
        out[1] = as_type<float4>(
            uint4(words.z << 16, words.z & 0xffff0000u, words.w << 16, words.w & 0xffff0000u));
      }
    }
  }
};

using F32 = Dense<float>;
using F16 = Dense<half>;
using BF16 = Dense<bfloat>;

// Weights as numbers, whatever their format.
template <typename F, bool IsDense = F::dense>
struct Decoder {
  static METAL_FUNC float4 of(uint codes, float2 affine) {
    // A byte under the exponent of 2^23 is that number plus the byte: quicker than converting it.
    const uint4 bytes = uint4(as_type<uchar4>(codes)) | 0x4b000000u;
    const float4 scaled = (as_type<float4>(bytes) - (8388608.0f + F::zero)) * affine.x;
    return F::has_least ? scaled + affine.y : scaled;
  }

  static METAL_FUNC float one(Blocks blocks, uint first_block, uint column) {
    const uint block = first_block + column / F::size, at = column % F::size;
    const uint code = F::template codes<uint>(blocks, block, at & ~3u) >> (at & 3) * 8 & 255;
    const float2 affine = F::affine(blocks, block, at);
    return (float(code) - float(F::zero)) * affine.x + affine.y;
  }

  static METAL_FUNC void eight(Blocks blocks, uint first_block, uint column, thread float4* out) {
    const uint block = first_block + column / F::size, at = column % F::size;
    const uint2 codes = F::template codes<uint2>(blocks, block, at);
    const float2 affine = F::affine(blocks, block, at);
    out[0] = of(codes.x, affine);
    out[1] = of(codes.y, affine);
  }
};

template <typename F>
struct Decoder<F, true> {
  static METAL_FUNC float one(Blocks blocks, uint first_block, uint column) {
    return float(
        reinterpret_cast<device const typename F::Element*>(blocks.data)[first_block + column]);
  }

  static METAL_FUNC void eight(Blocks blocks, uint first_block, uint column, thread float4* out) {
    F::values(blocks, first_block + column, out);
  }
};

using Format = FORMAT;

}  // namespace llm
