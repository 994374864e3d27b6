// Quantised weights times inputs rounded to 16 bits, on a CPU's integer dot products. See product.h
// for the parameters; kNorm is done by `round_inputs`. Eight bits would be quicker in prefill, but
// a few large activations then leave too little for their neighbours, and perplexity rises.
//
// Rounded inputs come in tiles of `lanes` tokens, with a word for each lane in every place. For n
// chunks of 32 columns, a tile has 16 n places of shorts, a chunk's even columns and then its odd
// ones; and as floats, the n chunks' units, their n sums, and the 2 n sums of their halves.
#pragma once

#include <metalcore/llm/product.h>

using llm::float8;
using llm::Format;
using llm::int8;
using llm::uint8;

// In multiples of n places.
enum : uint { kUnits = 16, kTotals = Format::span == 16 ? 18 : 17, kWords = 20 };
enum : uint { kChunks = Format::size / 32, kScales = 32 / Format::span };

// 32 columns as shorts, in the order of rounded inputs.
struct Shorts {
  uint8 even, odd;
};

METAL_FUNC Shorts shorts_of(uint8 bytes) {
  return {bytes & 0x00ff00ffu, as_type<uint8>(as_type<vec<ushort, 16>>(bytes) >> 8)};
}

// The largest magnitude of 32 numbers, in every lane. As bits, a NaN is the largest.
METAL_FUNC float8 largest_of(const thread float8* values) {
  int8 bits(as_type<int>(1e-30f));
#pragma unroll
  for (uint i = 0; i < 4; ++i) bits = max(bits, as_type<int8>(values[i]) & 0x7fffffff);
  float8 most = as_type<float8>(bits);
  most = as_type<float8>(
      max(bits, as_type<int8>(shuffle_vectors<4, 5, 6, 7, 0, 1, 2, 3>(most, most))));
  most = as_type<float8>(
      max(as_type<int8>(most), as_type<int8>(shuffle_vectors<2, 3, 0, 1, 6, 7, 4, 5>(most, most))));
  return as_type<float8>(
      max(as_type<int8>(most), as_type<int8>(shuffle_vectors<1, 0, 3, 2, 5, 4, 7, 6>(most, most))));
}

// The low halves of the bits of 32 floats, where vector i has columns from 4 i and from 16 + 4 i.
METAL_FUNC Shorts low_halves(const thread float8* values) {
  const float8 a = shuffle_vectors<0, 8, 1, 9, 4, 12, 5, 13>(values[0], values[1]);
  const float8 b = shuffle_vectors<2, 10, 3, 11, 6, 14, 7, 15>(values[0], values[1]);
  const float8 c = shuffle_vectors<0, 8, 1, 9, 4, 12, 5, 13>(values[2], values[3]);
  const float8 d = shuffle_vectors<2, 10, 3, 11, 6, 14, 7, 15>(values[2], values[3]);
  return {(as_type<uint8>(shuffle_vectors<0, 1, 8, 9, 4, 5, 12, 13>(a, c)) & 0xffffu) |
              as_type<uint8>(shuffle_vectors<0, 1, 8, 9, 4, 5, 12, 13>(b, d)) << 16,
          (as_type<uint8>(shuffle_vectors<2, 3, 10, 11, 6, 7, 14, 15>(a, c)) & 0xffffu) |
              as_type<uint8>(shuffle_vectors<2, 3, 10, 11, 6, 7, 14, 15>(b, d)) << 16};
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
    const uint chunks = columns / 32;
    device uint* const words = out + ulong(tile) * chunks * kWords * lanes + lane;
    for (uint chunk = 0, column = 0; chunk < chunks; ++chunk, column += 32) {
      float8 values[4], rounded[4];
#pragma unroll
      for (uint i = 0; i < 4; ++i) {
        values[i] = llm::load<8>(row + column + 8 * i);
        if (steps & llm::kNorm) values[i] *= llm::load<8>(norm + column + 8 * i);
      }
      // Such a sum has the nearest integer in its low bits.
      const float8 most = largest_of(values), inverse = 32767.0f / most, shift(12582912.0f);
#pragma unroll
      for (uint i = 0; i < 2; ++i) {
        const float8 low = values[i] * inverse + shift, high = values[i + 2] * inverse + shift;
        rounded[2 * i] = shuffle_vectors<0, 1, 2, 3, 8, 9, 10, 11>(low, high);
        rounded[2 * i + 1] = shuffle_vectors<4, 5, 6, 7, 12, 13, 14, 15>(low, high);
      }
      const Shorts shorts = low_halves(rounded);
      if (lanes == 1) {
        *reinterpret_cast<device Shorts*>(words + 16 * chunk) = shorts;
      } else {
#pragma unroll
        for (uint i = 0; i < 16; ++i)
          words[(16 * ulong(chunk) + i) * lanes] = i < 8 ? shorts.even[i % 8] : shorts.odd[i % 8];
      }
      float8 totals(0.0f);
#pragma unroll
      for (uint i = 0; i < 4; ++i) totals += rounded[i] - shift;
      totals += shuffle_vectors<2, 3, 0, 1, 6, 7, 4, 5>(totals, totals);
      totals += shuffle_vectors<1, 0, 3, 2, 5, 4, 7, 6>(totals, totals);
      const float unit = most[0] * scale * (1.0f / 32767);
      const float low = totals[0] * unit, high = totals[4] * unit;
      words[(kUnits * chunks + chunk) * lanes] = as_type<uint>(unit);
      words[(17 * chunks + chunk) * lanes] = as_type<uint>(low + high);
      words[(18 * chunks + 2 * chunk) * lanes] = as_type<uint>(low);
      words[(18 * chunks + 2 * chunk + 1) * lanes] = as_type<uint>(high);
    }
  }
}

// Eight neighbours among the affines of a block of 256: the first, or with spans of 16 the next.
template <typename F, bool AtOnce = is_same_v<F, llm::Q4_K> || is_same_v<F, llm::Q5_K> ||
                                    is_same_v<F, llm::Q6_K>>
struct Eight {
  static METAL_FUNC llm::Affines affines(llm::Blocks block, uint part) {
    float scales[8], leasts[8];
#pragma unroll
    for (uint i = 0; i < 8; ++i) {
      const float2 affine = F::affine(block, 0, (8 * part + i) * F::span);
      scales[i] = affine.x, leasts[i] = affine.y;
    }
    return {*reinterpret_cast<thread float8*>(scales), *reinterpret_cast<thread float8*>(leasts)};
  }
};

template <typename F>
struct Eight<F, true> {
  static METAL_FUNC llm::Affines affines(llm::Blocks block, uint part) {
    return F::affines(block, part);
  }
};

METAL_FUNC float8 dots_of(llm::Blocks block, uint column, device const uint8* x) {
  const Shorts codes = shorts_of(Format::codes<uint8>(block, 0, column));
  return float8(dot_shorts(codes.odd, x[1], dot_shorts(codes.even, x[0])));
}

// What a weight of code 0 is.
template <typename T>
METAL_FUNC T at_zero(T scale, T least) {
  return Format::has_least ? least : scale * -float(Format::zero);
}

// For blocks of 32. Four rows go side by side, to share each chunk of the input. Gives parts of
// their sums.
METAL_FUNC void sum_small_blocks(const thread llm::Blocks* lines, device const float* x,
                                 uint chunks, ulong lead, bool gated, thread float8* parts) {
  // Each matrix is fetched in order, since only then does the hardware run further ahead.
  const ulong step = (gated ? 2 : 4) * Format::bytes;
  device const uchar* const ahead[2] = {lines[0].data + lead,
                                        (gated ? lines[2].data : lines[0].data + step / 2) + lead};
#pragma unroll
  for (uint r = 0; r < 4; ++r) parts[r] = float8(0.0f);
  for (ulong chunk = 0; chunk < chunks; ++chunk) {
    device const uint8* const input = reinterpret_cast<device const uint8*>(x) + 2 * chunk;
    const float8 unit(x[kUnits * chunks + chunk]);
    const uint8 minus_zero((0x10000u - Format::zero) % 0x10000u * 0x10001u);
    const int8 start = Format::has_least
                           ? int8(0)
                           : dot_shorts(minus_zero, input[1], dot_shorts(minus_zero, input[0]));
#pragma unroll
    for (uint at = 0; at < 2 * Format::bytes; at += 64)
      prefetch(ahead[0] + chunk * step + at), prefetch(ahead[1] + chunk * step + at);
#pragma unroll
    for (uint r = 0; r < 4; ++r) {
      const llm::Blocks block = {lines[r].data + chunk * Format::bytes, 0};
      const float2 affine = Format::affine(block, 0, 0);
      const Shorts codes = shorts_of(Format::codes<uint8>(block, 0, 0));
      const int8 dots = dot_shorts(codes.odd, input[1], dot_shorts(codes.even, input[0], start));
      parts[r] += float8(dots) * (float8(affine.x) * unit);
      if (Format::has_least) parts[r] += float8(affine.y) * (x[kTotals * chunks + chunk] / 8);
    }
  }
}

// For blocks of 256, and two neighbouring rows. Their scales are worked out first, so that the
// inner loop only loads them.
METAL_FUNC void sum_large_blocks(const thread llm::Blocks* lines, device const float* x,
                                 uint chunks, ulong lead, thread float8* parts) {
  float8 scales[65536 / 256][2][kScales], sums[2] = {float8(0.0f), float8(0.0f)};
  const ulong blocks = chunks / 8;
  for (ulong block = 0; block < blocks; ++block) {
    const float8 unit = llm::load<8>(x + kUnits * chunks + 8 * block);
#pragma unroll
    for (uint s = 0; s < kScales; ++s) {
      const float8 total = llm::load<8>(x + kTotals * chunks + 8 * (kScales * block + s));
      const float8 twice = s ? shuffle_vectors<4, 4, 5, 5, 6, 6, 7, 7>(unit, unit)
                             : shuffle_vectors<0, 0, 1, 1, 2, 2, 3, 3>(unit, unit);
#pragma unroll
      for (uint r = 0; r < 2; ++r) {
        const llm::Affines affines =
            Eight<Format>::affines({lines[r].data + block * Format::bytes, 0}, s);
        sums[r] += at_zero(affines.scales, affines.leasts) * total;
        scales[block][r][s] = affines.scales * (kScales == 1 ? unit : twice);
      }
    }
  }
  device const uint8* input = reinterpret_cast<device const uint8*>(x);
  for (ulong block = 0; block < blocks; ++block) {
#pragma unroll
    for (uint at = 0; at < 2 * Format::bytes; at += 64)
      prefetch(lines[0].data + lead + 2 * block * Format::bytes + at);
#pragma unroll
    for (uint chunk = 0; chunk < 8; ++chunk, input += 2) {
#pragma unroll
      for (uint r = 0; r < 2; ++r) {
        const thread float* const each =
            reinterpret_cast<const thread float*>(scales[block][r]) + kScales * chunk;
        float8 scale(each[0]);
        if (kScales > 1)
          scale = shuffle_vectors<0, 1, 2, 3, 12, 13, 14, 15>(scale, float8(each[1]));
        sums[r] += dots_of({lines[r].data + block * Format::bytes, 0}, 32 * chunk, input) * scale;
      }
    }
  }
  parts[0] = sums[0], parts[1] = sums[1];
}

// The sum of each of four vectors.
METAL_FUNC void sum_four(const thread float8* parts, thread float* sums) {
  float8 pairs[2];
#pragma unroll
  for (uint i = 0; i < 2; ++i) {
    const float8 a = parts[2 * i], b = parts[2 * i + 1];
    pairs[i] = shuffle_vectors<0, 8, 1, 9, 4, 12, 5, 13>(a, b) +
               shuffle_vectors<2, 10, 3, 11, 6, 14, 7, 15>(a, b);
  }
  const float8 halves = shuffle_vectors<0, 1, 8, 9, 4, 5, 12, 13>(pairs[0], pairs[1]) +
                        shuffle_vectors<2, 3, 10, 11, 6, 7, 14, 15>(pairs[0], pairs[1]);
  const float8 whole = halves + shuffle_vectors<4, 5, 6, 7, 0, 1, 2, 3>(halves, halves);
#pragma unroll
  for (uint r = 0; r < 4; ++r) sums[r] = whole[r];
}

// Inputs have 1 lane. A thread takes 4 rows, of at most 65,536 columns, and one token.
// Grid: (tokens, strips).
kernel void integer_matvec(LLM_PRODUCT(uint), uint2 position [[thread_position_in_grid]]) {
  constexpr uint count = 4;
  const llm::Route route(routes, rows, position.x);
  const llm::Strip<count> strip(first, second, rows, columns, steps, position.y, route.expert);
  const uint chunks = columns / 32, lead = max(count * strip.per_row * Format::bytes, 4096u);
  device const float* const input =
      reinterpret_cast<device const float*>(x + ulong(route.input) * chunks * kWords);
  llm::Blocks lines[count];
#pragma unroll
  for (uint r = 0; r < count; ++r)
    lines[r] = {strip.blocks(r).data + ulong(strip.first_block(r)) * Format::bytes, 0};
  float8 parts[count];
  if (kChunks == 1) {
    sum_small_blocks(lines, input, chunks, lead, steps & llm::kGate, parts);
  } else {
#pragma unroll 1
    for (uint r = 0; r < count; r += 2) sum_large_blocks(lines + r, input, chunks, lead, parts + r);
  }
  float sums[count];
  sum_four(parts, sums);
  strip.store(LLM_RESULTS, long(position.x) * stride, sums, steps);
}

// Inputs have 16 lanes. A thread takes 12 rows, of at most 65,536 columns. It decodes as many as
// its registers have sums for, and applies those to every token. With experts, `routes` holds
// `tokens / 16` tiles of 16 places, as in routes.metal, and the inputs are in that order. Grid:
// (strips, experts or 1).
kernel void integer_matmul(LLM_PRODUCT(uint), uint2 position [[thread_position_in_grid]]) {
  constexpr uint lanes = llm::kLanes, across = 16 / lanes, count = 12 / across;
  constexpr uint scales = kScales;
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
        const llm::Blocks at = {line.data + block * Format::bytes, 0};
        thread Chunk* const to = decoded + block * kChunks;
#pragma unroll
        for (uint chunk = 0; chunk < kChunks; ++chunk) {
          const Shorts codes = shorts_of(Format::codes<uint8>(at, 0, 32 * chunk));
          to[chunk].codes[r][0] = as_type<vec<short, 16>>(codes.even) - short(Format::zero);
          to[chunk].codes[r][1] = as_type<vec<short, 16>>(codes.odd) - short(Format::zero);
        }
        if (kChunks == 1) to->affines[r][0] = Format::affine(at, 0, 0);
#pragma unroll
        for (uint part = 0; part < kChunks / 8 * scales; ++part) {
          const llm::Affines eight = Eight<Format>::affines(at, part);
#pragma unroll
          for (uint i = 0; i < 8; ++i) {
            thread float2& affine = to[(8 * part + i) / scales].affines[r][i % scales];
            affine.x = eight.scales[i];
            if (Format::has_least) affine.y = eight.leasts[i];
          }
        }
      }
    }

    for (uint at = tile; at < end; ++at) {
      Floats sums[count * across];
#pragma unroll
      for (uint i = 0; i < count * across; ++i) sums[i] = Floats(0.0f);
      device const uint* words = x + at * tile_words;
      for (uint chunk = 0; chunk < chunks; ++chunk, words += 16 * 16) {
        const thread Chunk& from = decoded[chunk];
#pragma unroll
        for (uint s = 0; s < scales; ++s) {
          Ints dots[count * across];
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
                thread Ints& dot = dots[r * across + t];
                dot = i ? dot_shorts(codes, inputs[t], dot) : dot_shorts(codes, inputs[t]);
              }
            }
          }
#pragma unroll
          for (uint t = 0; t < across; ++t) {
            device const float* const floats =
                reinterpret_cast<device const float*>(x + at * tile_words + t * lanes);
            const Floats unit = llm::load<lanes>(floats + (kUnits * chunks + chunk) * 16);
            const Floats total =
                llm::load<lanes>(floats + (kTotals * chunks + scales * chunk + s) * 16);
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
