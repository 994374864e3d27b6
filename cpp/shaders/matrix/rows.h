// How rows of Length elements lie in threadgroup memory, so that the eight rows of a block fall in
// different banks. Each row is padded by 16 bytes; or, Swizzled, its runs of 16 bytes change places
// within 128. Background copies want the second, and Apple's simdgroup_load can read only the
// first.
#pragma once

#include <metal_stdlib>
using namespace metal;

template <typename T, uint Length, bool Copied>
struct StagedRows {
  enum : uint {
    swizzled = Copied && sizeof(T) == 2 && Length % 64 == 0,
    pitch = swizzled ? Length : Length + 16 / sizeof(T),
  };

  static uint offset(uint row, uint column) {
    return row * pitch + (swizzled ? (column & ~63u) + ((column & 63) ^ row % 8 * 8) : column);
  }
};
