// Quantised weights times inputs rounded to 8 bits, on a CPU's integer dot products. See product.h
// for the parameters; kNorm is done by `round_inputs`.
//
// Rounded inputs are [tokens / lanes, columns / 32, 11, lanes] words. For 32 columns of one token
// the 11 are: 8 of signed bytes, their unit as a float, and the float sum of each 16.
#pragma once

#include <metalcore/llm/product.h>

using llm::Format;
using llm::uint8;
using float8 = vec<float, 8>;
using int8 = vec<int, 8>;

enum : uint { kWords = 11, kUnit = 8, kTotals = 9, kChunks = Format::size / 32 };

// Tokens past the end repeat the last. Grid: (tokens / lanes), rounded up.
kernel void round_inputs(device const float* x, device const float* norm, device uint* out,
                         constant uint& columns, constant uint& tokens, constant uint& lanes,
                         constant uint& steps, constant float& eps,
                         uint tile [[thread_position_in_grid]]) {
  for (uint lane = 0; lane < lanes; ++lane) {
    device const float* const row = x + ulong(min(tile * lanes + lane, tokens - 1)) * columns;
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
      uint most_bits = as_type<uint>(1e-30f);
#pragma unroll
      for (uint i = 0; i < 32; i += 8) {
        float8 part = llm::load<8>(row + column + i);
        if (steps & llm::kNorm) part *= llm::load<8>(norm + column + i);
        *reinterpret_cast<thread float8*>(values + i) = part;
      }
      for (uint i = 0; i < 32; ++i)
        most_bits = max(most_bits, as_type<uint>(values[i]) & 0x7fffffff);
      const float most = as_type<float>(most_bits), inverse = 127 / most;
      uint8 codes;
      thread uchar* const bytes = reinterpret_cast<thread uchar*>(&codes);
      // The sum has the nearest integer in its low bits.
      for (uint i = 0; i < 32; ++i)
        bytes[i] = uchar(as_type<uint>(values[i] * inverse + 12582912.0f));
#pragma unroll
      for (uint i = 0; i < 8; ++i) words[i * lanes] = codes[i];
      const int8 fours = dot_bytes<1>(uint8(0x01010101u), codes, int8(0));
      const float low = float(fours[0] + fours[1] + fours[2] + fours[3]);
      const float high = float(fours[4] + fours[5] + fours[6] + fours[7]);
      const float unit = most * scale * (1.0f / 127);
      words[kUnit * lanes] = as_type<uint>(unit);
      words[kTotals * lanes] = as_type<uint>(low * unit);
      words[(kTotals + 1) * lanes] = as_type<uint>(high * unit);
    }
  }
}

// Inputs have 1 lane. A thread takes 4 rows and one token. Grid: (tokens, strips).
kernel void integer_matvec(LLM_PRODUCT(uint), uint2 position [[thread_position_in_grid]]) {
  constexpr uint count = 4;
  const llm::Strip<count> strip(first, second, third, rows, columns, steps, position.y);
  x += ulong(position.x) * (columns / 32) * kWords;
  const uint ahead = max(count * strip.per_row * Format::bytes, 4096u);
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
      const uint8 input = *reinterpret_cast<device const uint8*>(x);
      const float unit = as_type<float>(x[kUnit]);
      const float total = as_type<float>(x[kTotals]) + as_type<float>(x[kTotals + 1]);
      int8 start(0);
      if (Format::zero)
        start = -dot_bytes<Format::bits>(uint8(Format::zero * 0x01010101u), input, start);
#pragma unroll
      for (uint r = 0; r < count; ++r) {
        if (chunk % 2 == 0) prefetch(lines[r].data + ahead + chunk * Format::bytes / kChunks);
        const uint8 codes = Format::codes<uint8>(lines[r], 0, 32 * chunk);
        const float2 affine = Format::affine(lines[r], 0, 32 * chunk);
        float8 scale(affine.x * unit);
        if (Format::span == 16) {
          const float next = Format::affine(lines[r], 0, 32 * chunk + 16).x * unit;
          scale = select(scale, float8(next), llm::Words<uint8>::offsets() >= 16u);
        }
        parts[r] += float8(dot_bytes<Format::bits>(codes, input, start)) * scale;
        if (Format::has_least) leasts[r] += affine.y * total;
      }
    }
#pragma unroll
    for (uint r = 0; r < count; ++r) lines[r].data += Format::bytes;
  }
  float sums[count];
#pragma unroll
  for (uint r = 0; r < count; ++r) sums[r] = llm::Across<8>::sum(parts[r]) + leasts[r];
  for (uint r = 0; r < strip.results; ++r) {
    const float value = steps & llm::kGate ? llm::silu(sums[r]) * sums[r + count / 2] : sums[r];
    llm::store(value, bias, out + ulong(position.x) * stride, strip.origin + r, steps);
  }
}

// Inputs have 16 lanes and are padded to 32 tokens. A thread decodes 6 rows, of at most 65,536
// columns, and then applies them to every token. Grid: (strips).
kernel void integer_matmul(LLM_PRODUCT(uint), uint index [[thread_position_in_grid]]) {
  constexpr uint count = 6, lanes = llm::kLanes, across = lanes / 8, scales = 32 / Format::span;
  using Floats = vec<float, lanes>;
  using Ints = vec<int, lanes>;
  using Uints = vec<uint, lanes>;
  struct Chunk {
    uint8 codes[count];
    float2 affines[count][scales];
  };

  const llm::Strip<count> strip(first, second, third, rows, columns, steps, index);
  const uint chunks = columns / 32;
  Chunk decoded[65536 / 32];
  for (uint r = 0; r < count; ++r) {
    const llm::Blocks line = {strip.blocks(r).data + ulong(strip.first_block(r)) * Format::bytes,
                              0};
    for (uint block = 0; block < strip.per_row; ++block) {
      prefetch(line.data + (block + count * strip.per_row) * Format::bytes);
#pragma unroll
      for (uint chunk = 0; chunk < kChunks; ++chunk) {
        thread Chunk& to = decoded[block * kChunks + chunk];
        to.codes[r] = Format::codes<uint8>(line, block, 32 * chunk);
#pragma unroll
        for (uint s = 0; s < scales; ++s) {
          const float2 affine = Format::affine(line, block, 32 * chunk + 16 * s);
          to.affines[r][s] = float2(affine.x, affine.y - affine.x * float(Format::zero));
        }
      }
    }
  }

  const ulong tile_words = ulong(chunks) * kWords * 16;
  for (uint token = 0; token < tokens; token += across * lanes) {
    Floats sums[count * across];
#pragma unroll
    for (uint i = 0; i < count * across; ++i) sums[i] = Floats(0.0f);
    device const uint* words = x + token / 16 * tile_words + token % 16;
    for (uint chunk = 0; chunk < chunks; ++chunk, words += kWords * 16) {
      const thread Chunk& from = decoded[chunk];
#pragma unroll
      for (uint s = 0; s < scales; ++s) {
        Ints dots[count * across];
#pragma unroll
        for (uint i = 0; i < count * across; ++i) dots[i] = Ints(0);
#pragma unroll
        for (uint k = s * 8 / scales; k < (s + 1) * 8 / scales; ++k) {
          Uints inputs[across];
#pragma unroll
          for (uint t = 0; t < across; ++t)
            inputs[t] = *reinterpret_cast<device const Uints*>(words + t * tile_words + k * 16);
#pragma unroll
          for (uint r = 0; r < count; ++r) {
            const Uints codes(reinterpret_cast<const thread uint*>(&from.codes[r])[k]);
#pragma unroll
            for (uint t = 0; t < across; ++t) {
              dots[r * across + t] =
                  dot_bytes<Format::bits>(codes, inputs[t], dots[r * across + t]);
            }
          }
        }
#pragma unroll
        for (uint t = 0; t < across; ++t) {
          device const float* const floats =
              reinterpret_cast<device const float*>(words + t * tile_words);
          const Floats unit = llm::load<lanes>(floats + kUnit * 16);
          Floats total = llm::load<lanes>(floats + (kTotals + s) * 16);
          if (scales == 1) total += llm::load<lanes>(floats + (kTotals + 1) * 16);
#pragma unroll
          for (uint r = 0; r < count; ++r) {
            thread Floats& sum = sums[r * across + t];
            sum = fma(total, Floats(from.affines[r][s].y), sum);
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
    for (uint t = 0; t < min(across * lanes, tokens - token); ++t) {
      device float* const row = out + ulong(token + t) * stride;
#pragma unroll
      for (uint r = 0; r < count; ++r) {
        if (r < strip.results)
          llm::store(values[r * across * lanes + t], bias, row, strip.origin + r, steps);
      }
    }
  }
}
