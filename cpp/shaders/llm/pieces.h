// One GPU thread's share of a row: `Size` weights, which the format stores close together, and
// their dot product with as many inputs.
#pragma once

#include <metalcore/llm/formats.h>

namespace llm {

// What a thread keeps of its weights, and how four of them become floats. `levels` is 16 floats.
template <typename F>
struct Kept {
  static METAL_FUNC void prepare(threadgroup float*, uint) {}

  template <typename W>
  static METAL_FUNC W load(Blocks blocks, uint block, uint column) {
    return F::template codes<W>(blocks, block, column);
  }

  static METAL_FUNC float4 floats(uint codes, threadgroup const float*) {
    return float4(as_type<uchar4>(codes));
  }
};

// Weights as they lie in a file always take the path that an Apple GPU does.
#if defined(METALCORE_INTEGER_DOT) && REPACKED

// Inputs rounded to 16 bits of their largest, so that one instruction multiplies two of them.
template <uint Quads>
struct Factors {
  using Sum = int;

  uint2 pairs[Quads];
  float unit;

  explicit Factors(const thread float4* values) thread {
    float most = 1e-30f;
#pragma unroll
    for (uint i = 0; i < 4 * Quads; ++i) most = max(most, abs(values[i / 4][i % 4]));
    // The power of two below it has an inverse that needs no division.
    const uint power = as_type<uint>(most) & 0x7f800000;
    unit = as_type<float>(power) * (1.0f / 16380);
    const float inverse = as_type<float>(0x7f000000 - power) * 16380;
#pragma unroll
    for (uint i = 0; i < Quads; ++i) {
      const uint4 bits = as_type<uint4>(values[i] * inverse + 12582912.0f);
      pairs[i] = uint2((bits.x & 0xffff) | bits.y << 16, (bits.z & 0xffff) | bits.w << 16);
    }
  }

  template <typename F>
  int add_dot(int sum, uint quad, uint codes, threadgroup const float*) const thread {
    return dot_bytes(codes, pairs[quad], sum);
  }
};

#else

// With no instruction that looks up bytes, a table in threadgroup memory is the quickest way.
template <typename F>
struct Kept<LookedUp<F> > {
  static METAL_FUNC void prepare(threadgroup float* levels, uint rank) {
    if (rank < 16) levels[rank] = float(F::levels()[rank / 4] >> rank % 4 * 8 & 255);
    threadgroup_barrier(mem_flags::mem_threadgroup);
  }

  template <typename W>
  static METAL_FUNC W load(Blocks blocks, uint block, uint column) {
    return F::template indices<W>(blocks, block, column);
  }

  static METAL_FUNC float4 floats(uint indices, threadgroup const float* levels) {
    const uchar4 at = as_type<uchar4>(indices);
    return float4(levels[at.x], levels[at.y], levels[at.z], levels[at.w]);
  }
};

template <uint Quads>
struct Factors {
  using Sum = float;

  float4 quads[Quads];
  float unit;

  explicit Factors(const thread float4* values) thread : unit(1) {
#pragma unroll
    for (uint i = 0; i < Quads; ++i) quads[i] = values[i];
  }

  template <typename F>
  float add_dot(float sum, uint quad, uint kept, threadgroup const float* levels) const thread {
    const float4 w = Kept<F>::floats(kept, levels), v = quads[quad];
    return sum + w.x * v.x + w.y * v.y + w.z * v.z + w.w * v.w;
  }
};

#endif

template <uint Count>
struct WordsOf {
  using type = vec<uint, Count>;
  static METAL_FUNC uint at(type words, uint i) { return words[i]; }
};
template <>
struct WordsOf<1> {
  using type = uint;
  static METAL_FUNC uint at(uint word, uint) { return word; }
};

template <typename F, uint Size, bool IsDense = F::dense>
struct Piece {
  enum : uint {
    quads = Size / 4,
    length = Size / F::runs,          // Of a run.
    neighbours = F::stride / length,  // Pieces whose runs interleave.
    scales = uint(F::stride) >= uint(F::span) ? uint(F::runs) : 1u,
  };
  using Run = WordsOf<length / 4>;

  struct Input {
    Factors<quads> factors;
    float totals[scales];

    explicit Input(const thread float4* values) thread : factors(values) {
#pragma unroll
      for (uint i = 0; i < quads; ++i) {
        const float total = (values[i].x + values[i].y) + (values[i].z + values[i].w);
        const uint s = i / (quads / scales);
        totals[s] = i % (quads / scales) == 0 ? total : totals[s] + total;
      }
    }
  };

  typename Run::type codes[F::runs];
  float2 affines[scales];

  // Where a piece's quad starts in its row.
  static METAL_FUNC uint column(uint index, uint quad) {
    return index / neighbours * (F::runs * F::stride) | index % neighbours * length |
           quad * 4 / length * F::stride | quad * 4 % length;
  }

  void load(Blocks blocks, uint first_block, uint index) thread {
    const uint block = first_block + index / (F::size / Size);
#pragma unroll
    for (uint run = 0; run < F::runs; ++run) {
      const uint at = column(index, run * length / 4) % F::size;
      codes[run] = Kept<F>::template load<typename Run::type>(blocks, block, at);
      if (run < scales) affines[run] = F::affine(blocks, block, at);
    }
  }

  float dot(const thread Input& input, float sum, threadgroup const float* levels) const thread {
#pragma unroll
    for (uint s = 0; s < scales; ++s) {
      typename Factors<quads>::Sum part = 0;
#pragma unroll
      for (uint i = s * quads / scales; i < (s + 1) * quads / scales; ++i) {
        const uint kept = Run::at(codes[i * 4 / length], i % (length / 4));
        part = input.factors.template add_dot<F>(part, i, kept, levels);
      }
      if (F::has_least) {
        sum += affines[s].x * (float(part) * input.factors.unit) + affines[s].y * input.totals[s];
      } else {
        sum +=
            affines[s].x * fma(float(part), input.factors.unit, -float(F::zero) * input.totals[s]);
      }
    }
    return sum;
  }
};

template <typename F, uint Size>
struct Piece<F, Size, true> {
  static_assert(Size == 8, "dense weights are loaded eight at a time");

  enum : uint { length = Size, neighbours = 4 };

  struct Input {
    float4 low, high;

    explicit Input(const thread float4* values) thread : low(values[0]), high(values[1]) {}
  };

  float4 weights[2];

  static METAL_FUNC uint column(uint index, uint quad) { return index * Size + quad * 4; }

  void load(Blocks blocks, uint first_block, uint index) thread {
    F::values(blocks, first_block + index * Size, weights);
  }

  float dot(const thread Input& input, float sum, threadgroup const float*) const thread {
    return sum + metal::dot(weights[0], input.low) + metal::dot(weights[1], input.high);
  }
};

}  // namespace llm
