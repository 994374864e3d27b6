// Quantised weights times inputs rounded to 16 bits, on a CPU's integer dot products. See product.h
// for the parameters; kNorm is done by `round_inputs`. Eight bits would be quicker in prefill, but
// a few large activations then leave too little for their neighbours, and perplexity rises.
//
// Rounded inputs are [tokens / lanes, columns / 32, 20, lanes] words. For 32 columns of one token
// the 20 are: the even columns and then the odd ones as shorts; and as floats their unit, their
// sum, and the sum of each half.
#pragma once

#include <metalcore/llm/product.h>

using llm::Format;
using llm::uint8;
using float8 = vec<float, 8>;
using int8 = vec<int, 8>;

enum : uint { kWords = 20, kUnit = 16, kTotal = 17, kHalfTotals = 18, kChunks = Format::size / 32 };

// 32 columns as shorts, in the order of rounded inputs.
struct Shorts {
  uint8 even, odd;
};

METAL_FUNC Shorts shorts_of(uint8 bytes) {
  return {bytes & 0x00ff00ffu, as_type<uint8>(as_type<vec<ushort, 16>>(bytes) >> 8)};
}

METAL_FUNC int8 add_dot(int8 sum, Shorts a, Shorts b) {
  return dot_shorts(a.odd, b.odd, dot_shorts(a.even, b.even, sum));
}

// Tokens past the end repeat the last. If `share` is not 0, token t is row `p / share` of x, for
// the t-th place p in `groups`: see routes.metal. Grid: (tokens / lanes), rounded up.
kernel void round_inputs(device const float* x, device const float* norm, device const uint* groups,
                         device uint* out, constant uint& columns, constant uint& tokens,
                         constant uint& share, constant uint& lanes, constant uint& steps,
                         constant float& eps, uint tile [[thread_position_in_grid]]) {
  if (share && groups[tile * (1 + lanes)] == ~0u) return;
  for (uint lane = 0; lane < lanes; ++lane) {
    const uint token = share ? groups[tile * (1 + lanes) + 1 + lane] / share : tile * lanes + lane;
    device const float* const row = x + ulong(min(token, tokens - 1)) * columns;
    float scale = 1;
    if (steps & llm::kNorm) {
      vec<float, 16> squares(0.0f);
      for (uint i = 0; i < columns; i += 16)
        squares += llm::load<16>(row + i) * llm::load<16>(row + i);
      scale = rsqrt(llm::Across<16>::sum(squares) / float(columns) + eps);
    }
    device uint* words = out + ulong(tile) * (columns / 32) * kWords * lanes + lane;
    for (uint column = 0; column < columns; column += 32, words += kWords * lanes) {
      // Plain loops over integers, which compilers vectorise. As bits, a NaN is the largest.
      float values[32];
      float8 totals[2] = {float8(0.0f), float8(0.0f)};
      uint most_bits = as_type<uint>(1e-30f);
#pragma unroll
      for (uint i = 0; i < 32; i += 8) {
        float8 part = llm::load<8>(row + column + i);
        if (steps & llm::kNorm) part *= llm::load<8>(norm + column + i);
        *reinterpret_cast<thread float8*>(values + i) = part;
        totals[i / 16] += part;
      }
      for (uint i = 0; i < 32; ++i)
        most_bits = max(most_bits, as_type<uint>(values[i]) & 0x7fffffff);
      const float most = as_type<float>(most_bits), inverse = 32767 / most;
      // Such a sum has the nearest integer in its low bits.
      uint bits[32];
      for (uint i = 0; i < 32; ++i) bits[i] = as_type<uint>(values[i] * inverse + 12582912.0f);
      ushort shorts[32];
      for (uint i = 0; i < 16; ++i) shorts[i] = bits[2 * i], shorts[16 + i] = bits[2 * i + 1];
#pragma unroll
      for (uint i = 0; i < 16; ++i)
        words[i * lanes] = reinterpret_cast<const thread uint*>(shorts)[i];
      words[kUnit * lanes] = as_type<uint>(most * scale * (1.0f / 32767));
      const float low = llm::Across<8>::sum(totals[0]) * scale;
      const float high = llm::Across<8>::sum(totals[1]) * scale;
      words[kTotal * lanes] = as_type<uint>(low + high);
      words[kHalfTotals * lanes] = as_type<uint>(low);
      words[(kHalfTotals + 1) * lanes] = as_type<uint>(high);
    }
  }
}

// Inputs have 1 lane. A thread takes 4 rows and one token. Grid: (tokens, strips).
kernel void integer_matvec(LLM_PRODUCT(uint), uint2 position [[thread_position_in_grid]]) {
  constexpr uint count = 4;
  const llm::Route route(routes, rows, position.x);
  const llm::Strip<count> strip(first, second, rows, columns, steps, position.y, route.expert);
  x += ulong(route.input) * (columns / 32) * kWords;
  const uint lead = max(count * strip.per_row * Format::bytes, 4096u);
  llm::Blocks lines[count];
  float8 parts[count];
  float leasts[count] = {};
#pragma unroll
  for (uint r = 0; r < count; ++r) {
    lines[r] = {strip.blocks(r).data + ulong(strip.first_block(r)) * Format::bytes, 0};
    parts[r] = float8(0.0f);
  }
  for (uint block = 0; block < strip.per_row; ++block) {
#pragma unroll
    for (uint chunk = 0; chunk < kChunks; ++chunk, x += kWords) {
      device const uint8* const halves = reinterpret_cast<device const uint8*>(x);
      const Shorts input = {halves[0], halves[1]};
      const float unit = as_type<float>(x[kUnit]);
      const float total = as_type<float>(x[Format::span == 16 ? kHalfTotals : kTotal]);
      int8 start(0);
      if (Format::zero)
        start = -add_dot(start, shorts_of(uint8(Format::zero * 0x01010101u)), input);
#pragma unroll
      for (uint r = 0; r < count; ++r) {
        if (chunk % 2 == 0) prefetch(lines[r].data + lead + chunk * Format::bytes / kChunks);
        const uint8 codes = Format::codes<uint8>(lines[r], 0, 32 * chunk);
        const float2 affine = Format::affine(lines[r], 0, 32 * chunk);
        float8 scale(affine.x * unit);
        if (Format::span == 16) {
          const float2 next = Format::affine(lines[r], 0, 32 * chunk + 16);
          scale = select(scale, float8(next.x * unit), llm::Words<uint8>::offsets() >= 16u);
          if (Format::has_least) leasts[r] += next.y * as_type<float>(x[kHalfTotals + 1]);
        }
        parts[r] += float8(add_dot(start, shorts_of(codes), input)) * scale;
        if (Format::has_least) leasts[r] += affine.y * total;
      }
    }
#pragma unroll
    for (uint r = 0; r < count; ++r) lines[r].data += Format::bytes;
  }
  float sums[count];
#pragma unroll
  for (uint r = 0; r < count; ++r) sums[r] = llm::Across<8>::sum(parts[r]) + leasts[r];
  strip.store(LLM_RESULTS, long(position.x) * stride, sums, steps);
}

// Inputs have 16 lanes. A thread takes 12 rows, of at most 65,536 columns. It decodes as many as
// its registers have sums for, and applies those to every token. With experts, `routes` holds
// `tokens / 16` tiles of 16 places, as in routes.metal, and the inputs are in that order. Grid:
// (strips, experts or 1).
kernel void integer_matmul(LLM_PRODUCT(uint), uint2 position [[thread_position_in_grid]]) {
  constexpr uint lanes = llm::kLanes, across = 16 / lanes, count = 12 / across;
  constexpr uint scales = 32 / Format::span;
  using Floats = vec<float, lanes>;
  using Ints = vec<int, lanes>;
  using Uints = vec<uint, lanes>;
  struct Chunk {
    vec<short, 16> codes[count][2];
    float2 affines[count][scales];
  };

  uint tile = 0, end = (tokens + 15) / 16;
  if (rows.y) {
    while (tile < end && routes[17 * tile] < position.y) ++tile;
    while (end > tile && routes[17 * (end - 1)] > position.y) --end;
    if (tile == end) return;
  }

  const uint chunks = columns / 32;
  const ulong tile_words = ulong(chunks) * kWords * 16;
  Chunk decoded[65536 / 32];
  for (uint part = 0; part < across; ++part) {
    const uint index = position.x * across + part;
    if (index * (steps & llm::kGate ? count / 2 : count) >= rows.x) return;
    const llm::Strip<count> strip(first, second, rows, columns, steps, index, position.y);
    for (uint r = 0; r < count; ++r) {
      const llm::Blocks line = {strip.blocks(r).data + ulong(strip.first_block(r)) * Format::bytes,
                                0};
      for (uint block = 0; block < strip.per_row; ++block) {
        prefetch(line.data + (block + count * strip.per_row) * Format::bytes);
#pragma unroll
        for (uint chunk = 0; chunk < kChunks; ++chunk) {
          thread Chunk& to = decoded[block * kChunks + chunk];
          const Shorts codes = shorts_of(Format::codes<uint8>(line, block, 32 * chunk));
          to.codes[r][0] = as_type<vec<short, 16>>(codes.even) - short(Format::zero);
          to.codes[r][1] = as_type<vec<short, 16>>(codes.odd) - short(Format::zero);
#pragma unroll
          for (uint s = 0; s < scales; ++s)
            to.affines[r][s] = Format::affine(line, block, 32 * chunk + 16 * s);
        }
      }
    }

    for (uint at = tile; at < end; ++at) {
      Floats sums[count * across];
#pragma unroll
      for (uint i = 0; i < count * across; ++i) sums[i] = Floats(0.0f);
      device const uint* words = x + at * tile_words;
      for (uint chunk = 0; chunk < chunks; ++chunk, words += kWords * 16) {
        const thread Chunk& from = decoded[chunk];
#pragma unroll
        for (uint s = 0; s < scales; ++s) {
          Ints dots[count * across];
#pragma unroll
          for (uint i = 0; i < count * across; ++i) dots[i] = Ints(0);
#pragma unroll
          for (uint i = 0; i < 16 / scales; ++i) {
            const uint k = i % 2 * 8 + s * 4 + i / 2;
            Uints inputs[across];
#pragma unroll
            for (uint t = 0; t < across; ++t)
              inputs[t] = *reinterpret_cast<device const Uints*>(words + t * lanes + k * 16);
#pragma unroll
            for (uint r = 0; r < count; ++r) {
              const Uints codes(reinterpret_cast<const thread uint*>(from.codes[r])[k]);
#pragma unroll
              for (uint t = 0; t < across; ++t) {
                dots[r * across + t] = dot_shorts(codes, inputs[t], dots[r * across + t]);
              }
            }
          }
#pragma unroll
          for (uint t = 0; t < across; ++t) {
            device const float* const floats =
                reinterpret_cast<device const float*>(words + t * lanes);
            const Floats unit = llm::load<lanes>(floats + kUnit * 16);
            const Floats total =
                llm::load<lanes>(floats + (scales > 1 ? kHalfTotals + s : kTotal) * 16);
#pragma unroll
            for (uint r = 0; r < count; ++r) {
              thread Floats& sum = sums[r * across + t];
              if (Format::has_least) sum = fma(total, Floats(from.affines[r][s].y), sum);
              sum = fma(Floats(dots[r * across + t]) * unit, Floats(from.affines[r][s].x), sum);
            }
          }
        }
      }

      Floats results[count * across];
#pragma unroll
      for (uint i = 0; i < count * across; ++i) results[i] = sums[i];
      if (steps & llm::kGate) {
        for (uint i = 0; i < count / 2 * across; ++i)
          results[i] = llm::silu(results[i]) * results[i + count / 2 * across];
      }
      const thread float* const values = reinterpret_cast<const thread float*>(results);
      for (uint t = 0; t < min(16u, tokens - 16 * at); ++t) {
        const uint token = rows.y ? routes[17 * at + 1 + t] : 16 * at + t;
        for (uint r = 0; r < strip.results && token != ~0u; ++r) {
          const uint column = strip.origin + r;
          llm::store_result(LLM_RESULTS, long(token) * stride + column, column, values[r * 16 + t]);
        }
      }
    }
  }
}
