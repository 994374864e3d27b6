// How rows of Length elements lie in threadgroup memory, so that the eight rows of a block fall in
// different banks. Each row is padded by 16 bytes; or, Swizzled, its runs of 16 bytes change places
// within 128. Background copies want the second, and Apple's simdgroup_load can read only the
// first.
#pragma once

#include <metal_stdlib>
using namespace metal;

// A CPU can read swizzled rows too, so that it can check the kernels that have them.
#if defined(METALCORE_CUDA_TILES) || defined(METALCORE_WIDE_VECTORS)
#define METALCORE_SWIZZLES 1
#else
#define METALCORE_SWIZZLES 0
#endif

template <typename T, uint Length, bool Copied>
struct StagedRows {
  enum : uint {
    swizzled = METALCORE_SWIZZLES && Copied && sizeof(T) == 2 && Length % 64 == 0,
    pitch = swizzled ? Length : Length + 16 / sizeof(T),
  };

  static uint offset(uint row, uint column) {
    return row * pitch + (swizzled ? (column & ~63u) + ((column & 63) ^ row % 8 * 8) : column);
  }
};
