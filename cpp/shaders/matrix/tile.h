// 16 x 16 tiles held by a SIMD group, for GEMM, attention and quantised kernels. T is half, bfloat
// or float. A tile is four simdgroup matrices, or under CUDA the operand of a tensor-core product
// twice as large as those can reach. Float operands are exact, and use no tensor cores.
//
//   Tile<float> sum = filled_tile<float>(0);
//   Tile<half> a;
//   RightTile<half> b;
//   tile_load(a, left, stride);
//   tile_load(b, right, stride, /* transposed */ true);
//   tile_multiply_accumulate(sum, a, b);
//   tile_store(sum, out, stride);
//
// Memory is threadgroup or device, row-major, with `stride` elements from row to row; `transposed`
// says that it holds the transpose. Any alignment works. In an inner loop use tile_load_aligned and
// tile_store_aligned, which take threadgroup rows that start on 16 bytes and so test nothing (a
// stride of 16 n + 8 half elements also avoids bank conflicts), or tile_load_staged, which takes
// the rows of rows.h.
//
// A lane holds 2 rows by 4 columns of a Tile. Which ones differs between devices: ask tile_row and
// tile_column. Those two, tile_get and tile_set may be called by any lanes; everything else needs
// all 32. Index tiles, and their elements, only with constants or unrolled loops.
//
// A shader that is short of registers may define TILE_ROWS as 8. A Tile is then 8 x 16, two
// simdgroup matrices on every device, and a lane holds only row 0. A RightTile stays 16 x 16.
#pragma once

#include <metalcore/matrix/rows.h>

#include <metal_stdlib>
using namespace metal;

#ifndef TILE_ROWS
#define TILE_ROWS 16
#endif

#if defined(METALCORE_CUDA_TILES) && TILE_ROWS == 16

template <typename T>
struct Tile {
  mc_target::Pair<T> blocks[4];
};

// Tensor cores take their right operand transposed, each half of it in adjacent registers.
template <typename T>
struct RightTile {
  mc_target::Pair<T> blocks[4];
};

template <typename T>
struct TileElement {
  enum { is_bfloat = false };
};
template <>
struct TileElement<bfloat> {
  enum { is_bfloat = true };
};

template <typename T>
inline Tile<T> filled_tile(float value) {
  using Pair = mc_target::Pair<T>;
  const Pair pair = Pair::of(T(value), T(value));
  return {{pair, pair, pair, pair}};
}

template <typename T, typename Pointer>
inline void tile_load(thread Tile<T>& tile, Pointer source, uint stride, bool transposed = false) {
  mc_target::load_blocks<4>(tile.blocks, source, stride, transposed);
}

template <typename T, typename Pointer>
inline void tile_load(thread RightTile<T>& tile, Pointer source, uint stride,
                      bool transposed = false) {
  mc_target::load_blocks<4>(tile.blocks, source, stride, transposed != (sizeof(T) == 2), false,
                            sizeof(T) == 2);
}

template <typename T>
inline void tile_load_aligned(thread Tile<T>& tile, threadgroup const T* source, uint stride,
                              bool transposed = false) {
  mc_target::load_blocks<4>(tile.blocks, source, stride, transposed, true);
}

template <typename T>
inline void tile_load_aligned(thread RightTile<T>& tile, threadgroup const T* source, uint stride,
                              bool transposed = false) {
  mc_target::load_blocks<4>(tile.blocks, source, stride, transposed != (sizeof(T) == 2), true,
                            sizeof(T) == 2);
}

template <typename Rows, typename T>
inline void tile_load_swizzled(thread Tile<T>& tile, threadgroup const T* top, uint column,
                               bool transposed) {
  mc_target::load_blocks<4, true>(tile.blocks, top + (column & ~63u), uint(Rows::pitch), transposed,
                                  true, false, column & 63);
}

template <typename Rows, typename T>
inline void tile_load_swizzled(thread RightTile<T>& tile, threadgroup const T* top, uint column,
                               bool transposed) {
  mc_target::load_blocks<4, true>(tile.blocks, top + (column & ~63u), uint(Rows::pitch),
                                  !transposed, true, true, column & 63);
}

template <typename T>
inline void tile_store_aligned(const thread Tile<T>& tile, threadgroup T* destination,
                               uint stride) {
  mc_target::store_blocks<mc_target::NativeLayout, 4>(tile.blocks, destination, stride, false,
                                                      true);
}

template <typename T, typename Pointer>
inline void tile_store(const thread Tile<T>& tile, Pointer destination, uint stride,
                       bool transposed = false) {
  mc_target::store_blocks<mc_target::NativeLayout, 4>(tile.blocks, destination, stride, transposed);
}

template <typename T>
inline void tile_multiply_accumulate(thread Tile<float>& sum, const thread Tile<T>& a,
                                     const thread RightTile<T>& b) {
#pragma unroll
  for (uint n = 0; n < 2; ++n) {
    if constexpr (sizeof(T) == 2) {
      const mc_target::Pair<T> right[2] = {b.blocks[2 * n], b.blocks[2 * n + 1]};
      mc_target::multiply_half_tile<TileElement<T>::is_bfloat>(
          sum.blocks[2 * n], sum.blocks[2 * n + 1], a.blocks, right);
    } else {
#pragma unroll
      for (uint i = 0; i < 4; ++i) {
        mc_target::multiply_block_exactly<mc_target::NativeLayout>(
            sum.blocks[2 * n + i % 2], a.blocks[i], b.blocks[2 * n + i / 2]);
      }
    }
  }
}

inline uint tile_row(uint lane, uint row) { return lane / 4 + 8 * row; }

inline uint tile_column(uint lane, uint column) {
  return lane % 4 * 2 + column / 2 * 8 + column % 2;
}

template <typename T>
inline T tile_get(const thread Tile<T>& tile, uint row, uint column) {
  return tile.blocks[column / 2 * 2 + row][column % 2];
}

template <typename T, typename Value>
inline void tile_set(thread Tile<T>& tile, uint row, uint column, Value value) {
  using Pair = mc_target::Pair<T>;
  thread Pair& pair = tile.blocks[column / 2 * 2 + row];
  pair = column % 2 ? Pair::of(pair[0], T(value)) : Pair::of(T(value), pair[1]);
}

// The four lanes of a row differ in bit 0 and in this one.
inline ushort tile_row_lane_bit() { return 2; }

#else

enum : uint { kTileDown = TILE_ROWS / 8 };

// Block i starts at row 8 * (i % kTileDown) and column 8 * (i / kTileDown).
template <typename T>
struct Tile {
  simdgroup_matrix<T, 8, 8> blocks[2 * kTileDown];
};

// The right operand of a product. It can only be loaded.
template <typename T>
struct RightTile {
  simdgroup_matrix<T, 8, 8> blocks[4];
};

template <typename T>
inline Tile<T> filled_tile(float value) {
  Tile<T> tile;
#pragma unroll
  for (uint i = 0; i < 2 * kTileDown; ++i)
    tile.blocks[i] = make_filled_simdgroup_matrix<T, 8, 8>(T(value));
  return tile;
}

inline uint tile_block_offset(uint block, uint down, uint stride, bool transposed) {
  const uint row = block % down, column = block / down;
  return 8 * (transposed ? column * stride + row : row * stride + column);
}

template <typename T, typename Pointer>
inline void tile_load(thread Tile<T>& tile, Pointer source, uint stride, bool transposed = false) {
#pragma unroll
  for (uint i = 0; i < 2 * kTileDown; ++i) {
    simdgroup_load(tile.blocks[i], source + tile_block_offset(i, kTileDown, stride, transposed),
                   stride, ulong2(0), transposed);
  }
}

template <typename T, typename Pointer>
inline void tile_load(thread RightTile<T>& tile, Pointer source, uint stride,
                      bool transposed = false) {
#pragma unroll
  for (uint i = 0; i < 4; ++i) {
    simdgroup_load(tile.blocks[i], source + tile_block_offset(i, 2, stride, transposed), stride,
                   ulong2(0), transposed);
  }
}

template <typename T, typename Pointer>
inline void tile_store(const thread Tile<T>& tile, Pointer destination, uint stride,
                       bool transposed = false) {
#pragma unroll
  for (uint i = 0; i < 2 * kTileDown; ++i) {
    simdgroup_store(tile.blocks[i],
                    destination + tile_block_offset(i, kTileDown, stride, transposed), stride,
                    ulong2(0), transposed);
  }
}

template <typename AnyTile, typename T>
inline void tile_load_aligned(thread AnyTile& tile, threadgroup const T* source, uint stride,
                              bool transposed = false) {
  tile_load(tile, source, stride, transposed);
}

template <typename T>
inline void tile_store_aligned(const thread Tile<T>& tile, threadgroup T* destination,
                               uint stride) {
  tile_store(tile, destination, stride);
}

// sum += a * b.
template <typename T>
inline void tile_multiply_accumulate(thread Tile<float>& sum, const thread Tile<T>& a,
                                     const thread RightTile<T>& b) {
#pragma unroll
  for (uint k = 0; k < 2; ++k) {
#pragma unroll
    for (uint i = 0; i < 2 * kTileDown; ++i) {
      simdgroup_multiply_accumulate(sum.blocks[i], a.blocks[kTileDown * k + i % kTileDown],
                                    b.blocks[i / kTileDown * 2 + k], sum.blocks[i]);
    }
  }
}

// Where in the tile the lane's row (0 or 1) lies.
inline uint tile_row(uint lane, uint row) { return (lane / 4 & 4) + lane / 2 % 4 + 8 * row; }

// Where its column (0 to 3) lies. Columns 0 and 1 are neighbours, as are 2 and 3.
inline uint tile_column(uint lane, uint column) {
  return (lane / 4 & 2) * 2 + lane % 2 * 2 + column / 2 * 8 + column % 2;
}

template <typename T>
inline T tile_get(const thread Tile<T>& tile, uint row, uint column) {
  simdgroup_matrix<T, 8, 8> block = tile.blocks[column / 2 * kTileDown + row];
  return block.thread_elements()[column % 2];
}

template <typename T, typename Value>
inline void tile_set(thread Tile<T>& tile, uint row, uint column, Value value) {
  tile.blocks[column / 2 * kTileDown + row].thread_elements()[column % 2] = T(value);
}

// The four lanes of a row differ in bit 0 and in this one.
inline ushort tile_row_lane_bit() { return 8; }

#if METALCORE_SWIZZLES
// An element at a time, and so only for checking.
template <typename Rows, typename AnyTile, typename T>
inline void tile_load_swizzled(thread AnyTile& tile, threadgroup const T* top, uint column,
                               bool transposed) {
  constexpr uint count = sizeof(tile.blocks) / sizeof(tile.blocks[0]);
  const uint lane = simd_prefix_exclusive_sum(1u);
#pragma unroll
  for (uint i = 0; i < 2 * count; ++i) {
    const uint down = i / 2 % (count / 2) * 8 + tile_row(lane, 0);
    const uint across = i / count * 8 + tile_column(lane, i % 2);
    tile.blocks[i / 2].thread_elements()[i % 2] =
        top[transposed ? Rows::offset(across, column + down) : Rows::offset(down, column + across)];
  }
}
#endif

#endif

// Loads the tile whose corner in memory is at a row and a column that are multiples of 16.
template <typename Rows, typename AnyTile, typename T>
inline void tile_load_staged(thread AnyTile& tile, threadgroup const T* rows, uint row, uint column,
                             bool transposed = false) {
  threadgroup const T* const top = rows + row * Rows::pitch;
#if METALCORE_SWIZZLES
  if (Rows::swizzled) return tile_load_swizzled<Rows>(tile, top, column, transposed);
#endif
  tile_load_aligned(tile, top + column, Rows::pitch, transposed);
}

// Converts in registers: a float sum into the left operand of the next product, say.
template <typename To, typename From>
inline Tile<To> tile_cast(const thread Tile<From>& tile) {
  Tile<To> result = filled_tile<To>(0);
#pragma unroll
  for (uint i = 0; i < TILE_ROWS / 2; ++i)
    tile_set(result, i / 4, i % 4, float(tile_get(tile, i / 4, i % 4)));
  return result;
}

// The sum of `value` over the four lanes that share a row, in each of them.
inline float tile_row_sum(float value) {
  value += simd_shuffle_xor(value, ushort(1));
  return value + simd_shuffle_xor(value, tile_row_lane_bit());
}

inline float tile_row_max(float value) {
  value = max(value, simd_shuffle_xor(value, ushort(1)));
  return max(value, simd_shuffle_xor(value, tile_row_lane_bit()));
}
