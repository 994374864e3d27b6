// The weight formats of GGUF files. FORMAT names the one that a kernel is built for.
//
// In a quantised format a weight is `scale * (code - zero) + least`, for a code of one byte.
//
//   size, bytes    of a block, in weights and in bytes
//   span           how many neighbours share a scale
//   runs, stride   the same bytes hold this many runs of weights, this far apart
//   codes<W>       a byte for each of sizeof(W) weights, from a column that is a multiple of that
//   affine         (scale, least) at a column
//   affines        for a CPU, eight of the first block's at once; optional
//
// Where the file holds an index to one of sixteen codes, a format has `levels`, `indices<W>` and
// `scale`, from which `LookedUp` makes the rest.
//
// A dense format's block is one weight.
#pragma once

#include <metalcore/llm/blocks.h>

#ifndef FORMAT
#define FORMAT Q4_0
#endif

namespace llm {

#ifdef METALCORE_WIDE_VECTORS
using float8 = vec<float, 8>;
using int8 = vec<int, 8>;

struct Affines {
  float8 scales;
  float8 leasts;
};

// Each byte of two words, as the top of a lane.
METAL_FUNC int8 top_bytes(uint first, uint second) {
  const uint8 words = select(uint8(first), uint8(second), Words<uint8>::offsets() >= 16u);
  return as_type<int8>(words << uint8(24u, 16u, 8u, 0u, 24u, 16u, 8u, 0u));
}
#endif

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
    const float2 pair = halves<head / 2>(blocks.field<bytes, 0, head>(block));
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
    return float2(halves<1>(blocks.field<bytes, 0, 2>(block)).x, 0.0f);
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

  // A byte for each of four scales, and of four least values: the first ones or the last.
  static METAL_FUNC uint2 multiples(uint4 head, bool last) {
    const uint2 first = uint2(head.y, head.z);
    return last ? (uint2(head.w, head.w >> 4) & 0x0f0f0f0fu) | (first >> 2 & 0x30303030u) : first;
  }

  static METAL_FUNC float2 affine(Blocks blocks, uint block, uint column) {
    const uint4 head = read<uint4>(blocks.field<bytes, 0, bytes>(block));
    const uint2 pair =
        multiples(head, column & 128) >> (column >> 2 & 16) >> (column >> 2 & 8) & 63u;
#ifdef METALCORE_WIDE_VECTORS
    const float2 product = halves<2>(blocks.field<bytes, 0, bytes>(block)) * float2(int2(pair));
#else
    const float2 product = float2(as_type<half2>(head.x)) * float2(pair);
#endif
    return float2(product.x, -product.y);
  }

#ifdef METALCORE_WIDE_VECTORS
  static METAL_FUNC Affines affines(Blocks blocks, uint) {
    const uint8 shifts(0u, 8u, 16u, 24u, 2u, 10u, 18u, 26u),
        tops(63u, 63u, 63u, 63u, 48u, 48u, 48u, 48u);
    const uint8 lows = uint8(read<uint>(blocks.data + 12)) >> (shifts & 24u);
    const uint8 scales =
        (uint8(read<uint>(blocks.data + 4)) >> shifts & tops) | (lows & (tops ^ 63u));
    const uint8 leasts =
        (uint8(read<uint>(blocks.data + 8)) >> shifts & tops) | (lows >> 4 & (tops ^ 63u));
    const float2 factors = halves<2>(blocks.data);
    return {factors.x * float8(as_type<int8>(scales)), -factors.y * float8(as_type<int8>(leasts))};
  }
#endif
};

using Q4_K = Super<4>;
using Q5_K = Super<5>;

// Of 16 bytes, one for each 16 columns: that of `column`, as the top of a word.
METAL_FUNC uint byte_for(device const uchar* bytes, uint column) {
  if (!REPACKED) return uint(bytes[column >> 4]) << 24;
  // One load serves four runs.
  const uint2 eight = read<uint2>(bytes + (column >> 7) * 8);
  return (column & 64 ? eight.y : eight.x) << (24 - (column >> 1 & 24));
}

// Of 64 bytes, in which each 32 hold two bits for each of 128 columns. They come out at bit `To`.
template <typename W, int To = 0>
METAL_FUNC W bit_pairs(device const uchar* at, uint column) {
  at += (column >> 7) * 32 + (column & 31);
  const int down = int(column >> 4 & 6) - To;
  const W words = Words<W>::load(at, REPACKED);
  return (down < 0 ? words << uint(-down) : words >> uint(down)) & (0x03030303u << To);
}

// A 4-bit scale and least value for each 16 columns, pairs of bits, and two factors.
struct Q2_K {
  enum : uint {
    dense = 0,
    has_least = 1,
    zero = 0,
    size = 256,
    bytes = 84,
    span = 16,
    runs = 4,
    stride = 32
  };

  template <typename W>
  static METAL_FUNC W codes(Blocks blocks, uint block, uint column) {
    return bit_pairs<W>(blocks.field<bytes, 16, 64>(block), column);
  }

  static METAL_FUNC float2 affine(Blocks blocks, uint block, uint column) {
    const uint both = byte_for(blocks.field<bytes, 0, 16>(block), column);
    const float2 factors = halves<2, 12>(blocks.field<bytes, 80, 4>(block));
    return float2(factors.x * float(both >> 24 & 15), -factors.y * float(both >> 28));
  }
};

// Third bits, pairs of bits, sixteen 6-bit scales, and a factor.
struct Q3_K {
  enum : uint {
    dense = 0,
    has_least = 0,
    zero = 4,
    size = 256,
    bytes = 110,
    span = 16,
    runs = 4,
    stride = 32
  };

  template <typename W>
  static METAL_FUNC W codes(Blocks blocks, uint block, uint column) {
    const W high = Words<W>::load(blocks.field<bytes, 0, 32>(block) + (column & 31), REPACKED);
    return bit_pairs<W>(blocks.field<bytes, 32, 64>(block), column) |
           (high >> (column >> 5) & 0x01010101u) << 2;
  }

  static METAL_FUNC float2 affine(Blocks blocks, uint block, uint column) {
    device const uchar* const at = blocks.field<bytes, 96, 12>(block);
    const uint low = Words<uint>::load(at + (column >> 4 & 4), REPACKED) >> (column >> 5 & 4);
    const uint high = Words<uint>::load(at + 8, REPACKED) >> (column >> 5 & 6);
    const uint four = (low & 0x0f0f0f0fu) | (high & 0x03030303u) << 4;
    const float scale = int(four >> (column >> 1 & 24) & 63) - 32;
    return float2(scale * halves<1, 14>(blocks.field<bytes, 108, 2>(block)).x, 0.0f);
  }
};

// Nibbles, pairs of high bits, a scale for each 16 columns, and a factor.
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
    return (Words<W>::load(low, REPACKED) >> (column >> 4 & 4) & 0x0f0f0f0fu) |
           bit_pairs<W, 4>(blocks.field<bytes, 128, 64>(block), column);
  }

  static METAL_FUNC float2 affine(Blocks blocks, uint block, uint column) {
    const float scale = as_type<int>(byte_for(blocks.field<bytes, 192, 16>(block), column)) >> 24;
    return float2(scale * halves<1, 14>(blocks.field<bytes, 208, 2>(block)).x, 0.0f);
  }

#ifdef METALCORE_WIDE_VECTORS
  static METAL_FUNC Affines affines(Blocks blocks, uint part) {
    device const uchar* const at = blocks.data + 192 + 8 * part;
    const int8 scales = top_bytes(Words<uint>::load(at, false), Words<uint>::load(at + 4, false));
    return {halves<1, 14>(blocks.data + 208).x * float8(scales >> 24), float8(0.0f)};
  }
#endif
};

template <typename F>
struct LookedUp {
  enum : uint {
    dense = 0,
    has_least = 0,
    zero = F::zero,
    size = F::size,
    bytes = F::bytes,
    span = 32,
    runs = 2,
    stride = 16
  };

  template <typename W>
  static METAL_FUNC W codes(Blocks blocks, uint block, uint column) {
    return looked_up(F::levels(), F::template indices<W>(blocks, block, column));
  }

  static METAL_FUNC float2 affine(Blocks blocks, uint block, uint column) {
    return float2(F::scale(blocks, block, column), 0.0f);
  }
};

// The sixteen levels of IQ4_NL and IQ4_XS, from -127 to 113, plus 128.
METAL_FUNC uint4 uneven_levels() {
  return uint4(0x3f2d1801u, 0x766a5d4fu, 0xa6998d81u, 0xf1d9c5b5u);
}

// Q4_0 with those levels.
struct UnevenBlock {
  enum : uint { zero = 128, size = 32, bytes = 18 };

  static METAL_FUNC uint4 levels() { return uneven_levels(); }

  template <typename W>
  static METAL_FUNC W indices(Blocks blocks, uint block, uint column) {
    return Q4_0::codes<W>(blocks, block, column);
  }

  static METAL_FUNC float scale(Blocks blocks, uint block, uint column) {
    return Q4_0::affine(blocks, block, column).x;
  }
};
using IQ4_NL = LookedUp<UnevenBlock>;

// A factor, the high and the low bits of eight 6-bit scales, and nibbles that name those levels.
struct UnevenSuperblock {
  enum : uint { zero = 128, size = 256, bytes = 136 };

  static METAL_FUNC uint4 levels() { return uneven_levels(); }

  template <typename W>
  static METAL_FUNC W indices(Blocks blocks, uint block, uint column) {
    return nibbles<W>(blocks.field<bytes, 8, 128>(block) + (column >> 5) * 16, column);
  }

  static METAL_FUNC float scale(Blocks blocks, uint block, uint column) {
    device const uchar* const at = blocks.field<bytes, 0, 8>(block);
    const uint2 head = read<uint2>(at);
    const uint low = head.y >> (column >> 3 & 28) & 15, high = head.x >> (column >> 4 & 14) >> 16;
    return halves<1>(at).x * float(int(low | (high & 3) << 4) - 32);
  }
};
using IQ4_XS = LookedUp<UnevenSuperblock>;

// A power of two, and nibbles that are floats of a sign, two bits of exponent and one of fraction.
// A code is twice such a float, plus 12.
struct SmallFloatBlock {
  enum : uint { zero = 12, size = 32, bytes = 17 };

  static METAL_FUNC uint4 levels() {
    return uint4(0x0f0e0d0cu, 0x18141210u, 0x090a0b0cu, 0x00040608u);
  }

  template <typename W>
  static METAL_FUNC W indices(Blocks blocks, uint block, uint column) {
    return nibbles<W>(blocks.field<bytes, 1, 16>(block), column, true);
  }

  static METAL_FUNC float scale(Blocks blocks, uint block, uint) {
    const uint power = *blocks.field<bytes, 0, 1>(block);
    return as_type<float>(power < 2 ? 0x00200000u << power : (power - 1) << 23);
  }
};
using MXFP4 = LookedUp<SmallFloatBlock>;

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

  // The bits of eight halves, worked out two at a time. A byte under the exponent of 2^10 is that
  // number plus the byte.
  static METAL_FUNC uint4 halves_of(uint2 codes, half2 affine) {
    uint4 bits;
#pragma unroll
    for (uint i = 0; i < 4; ++i) {
#ifdef METALCORE_INTEGER_DOT
      constexpr uint one = 0x3c003c00, minus_offset = (0xe400 + F::zero) * 0x10001u;
      const uint pair = fma_halves(interleave_bytes(codes[i / 2], i % 2, 0x64), one, minus_offset);
      bits[i] = fma_halves(pair, as_type<uint>(half2(affine.x)),
                           F::has_least ? as_type<uint>(half2(affine.y)) : 0u);
#else
      const uchar4 bytes = as_type<uchar4>(codes[i / 2]);
      const uchar4 spread(bytes[i % 2 * 2], 0x64, bytes[i % 2 * 2 + 1], 0x64);
      const half2 pair = as_type<half2>(spread) - half(1024 + F::zero);
      bits[i] = as_type<uint>(F::has_least ? fma(pair, half2(affine.x), half2(affine.y))
                                           : pair * affine.x);
#endif
    }
    return bits;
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
