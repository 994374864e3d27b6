// Weights times one vector or a few, on a GPU. See product.h for the parameters.
//
// A threadgroup of up to 8 SIMD groups takes a strip of ROWS rows and BATCH tokens; ROWS * BATCH is
// a power of two up to 32. Its threads share out the columns in pieces of PIECE, so that each loads
// and prepares its part of x once for all the rows. `columns` is a multiple of PIECE. With
// experts, BATCH is 1. Threadgroups: (strips, tokens / BATCH).
// check: FORMAT=Q4_0 ROWS=8 BATCH=1 PIECE=16 REPACKED=1
// check: FORMAT=Q5_K ROWS=8 BATCH=4 PIECE=16
// check: FORMAT=MXFP4 ROWS=8 BATCH=1 PIECE=16
// check: FORMAT=F16 ROWS=4 BATCH=1 PIECE=8
#pragma METAL fp contract(fast)

#include <metalcore/llm/pieces.h>
#include <metalcore/llm/product.h>

// Adds each of `Count` values over the SIMD group, in a shuffle each: lanes swap half of them at
// every step. Lane i ends with the sum of value i % Count.
template <uint Count>
METAL_FUNC float sum_each(thread float* values, uint lane) {
#pragma unroll
  for (uint bit = Count / 2; bit > 0; bit /= 2) {
    const bool upper = lane & bit;
#pragma unroll
    for (uint i = 0; i < Count / 2; ++i) {
      if (i >= bit) continue;
      const float kept = upper ? values[i + bit] : values[i],
                  sent = upper ? values[i] : values[i + bit];
      values[i] = kept + simd_shuffle_xor(sent, ushort(bit));
    }
  }
#pragma unroll
  for (uint bit = Count; bit < 32; bit *= 2) values[0] += simd_shuffle_xor(values[0], ushort(bit));
  return values[0];
}

// Swaps each values[i] with values[i ^ order].
template <uint Count>
METAL_FUNC void reorder(thread float4* values, uint order) {
#pragma unroll
  for (uint bit = 1; bit < Count; bit *= 2) {
#pragma unroll
    for (uint i = 0; i < Count; ++i) {
      if (i & bit) continue;
      const float4 low = values[i], high = values[i | bit];
      values[i] = select(low, high, bool4(bool(order & bit)));
      values[i | bit] = select(high, low, bool4(bool(order & bit)));
    }
  }
}

// The last threadgroups start to fetch the next product's weights, so that memory is busy between
// kernels too. `later` of the `groups` start after this one.
METAL_FUNC void fetch_ahead(device const uchar* ahead, uint kibibytes, uint later, uint groups,
                            uint rank, uint threads) {
#ifdef METALCORE_INTEGER_DOT
  constexpr uint line = 64;
  const uint helpers = min(groups, 512u);
  if (later >= helpers) return;
  for (uint at = later * threads + rank; at < kibibytes * (1024 / line); at += helpers * threads)
    prefetch(ahead + at * line);
#endif
}

[[max_total_threads_per_threadgroup(256)]] kernel void matvec(
    LLM_PRODUCT(float), uint2 group [[threadgroup_position_in_grid]],
    uint2 size [[dispatch_threads_per_threadgroup]], uint2 groups [[threadgroups_per_grid]],
    uint rank [[thread_index_in_threadgroup]]) {
  using Piece = llm::Piece<llm::Format, PIECE>;
  const uint first_token = group.y * BATCH;
  const llm::Route route(routes, rows, first_token);
  const llm::Strip<ROWS> strip(first, second, rows, columns, steps, group.x, route.expert);
  threadgroup float levels[16];
  llm::Kept<llm::Format>::prepare(levels, rank);

  float sums[BATCH * ROWS] = {}, squares[BATCH] = {};
  for (uint index = rank; index < columns / PIECE; index += size.x) {
    Piece pieces[ROWS];
#pragma unroll
    for (uint r = 0; r < ROWS; ++r) pieces[r].load(strip.blocks(r), strip.first_block(r), index);
#pragma unroll
    for (uint t = 0; t < BATCH; ++t) {
      device const float* const vector = x + ulong(min(route.input + t, tokens - 1)) * columns;
      // Neighbouring lanes take their quads in different orders, to keep to different cache banks.
      const uint order = index / Piece::neighbours % (Piece::length / 4);
      float4 values[PIECE / 4], gains[PIECE / 4];
#pragma unroll
      for (uint i = 0; i < PIECE / 4; ++i) {
        const uint column = Piece::column(index, i ^ order);
        values[i] = *reinterpret_cast<device const float4*>(vector + column);
        if (steps & llm::kNorm) gains[i] = *reinterpret_cast<device const float4*>(norm + column);
      }
      // Keep this a branch. Without one, NVIDIA's assembler moves each load down to its use.
      if (steps & llm::kNorm) {
#pragma unroll
        for (uint i = 0; i < PIECE / 4; ++i) {
          squares[t] += dot(values[i], values[i]);
          values[i] *= gains[i];
        }
      }
      reorder<PIECE / 4>(values, order);
      const Piece::Input input(values);
#pragma unroll
      for (uint r = 0; r < ROWS; ++r)
        sums[t * ROWS + r] = pieces[r].dot(input, sums[t * ROWS + r], levels);
    }
  }

  fetch_ahead(ahead, steps / llm::kAhead, groups.x * (groups.y - group.y) - group.x - 1,
              groups.x * groups.y, rank, size.x);

  threadgroup float partial_sums[8][BATCH * ROWS];
  threadgroup float partial_squares[8][BATCH];
  const uint lane = rank % 32;
  const float sum = sum_each<BATCH * ROWS>(sums, lane);
  if (lane < BATCH * ROWS) partial_sums[rank / 32][lane] = sum;
  if (steps & llm::kNorm) {
    const float square = sum_each<BATCH>(squares, lane);
    if (lane < BATCH) partial_squares[rank / 32][lane] = square;
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);

  const uint token = rank / ROWS, row = rank % ROWS;
  if (token >= BATCH || first_token + token >= tokens || row >= strip.results) return;
  float value = 0, other = 0, square = 0;
  for (uint i = 0; i < size.x / 32; ++i) {
    value += partial_sums[i][rank];
    other += partial_sums[i][rank ^ (ROWS / 2)];
    if (steps & llm::kNorm) square += partial_squares[i][token];
  }
  const float scale = steps & llm::kNorm ? rsqrt(square / float(columns) + eps) : 1.0f;
  value *= scale;
  if (steps & llm::kGate) value = llm::silu(value) * (other * scale);
  const uint column = strip.origin + row;
  llm::store_result(LLM_RESULTS, long(first_token + token) * stride + column, column, value);
}
