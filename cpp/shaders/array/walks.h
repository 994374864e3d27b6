// The steps that one launch takes in turn, at any shapes. `graph/step.cpp` fills them in.
#pragma once
#include <metal_stdlib>

namespace metalcore {
namespace array {

struct Place {
  int4 strides;  ///< In elements. For a number, its bytes.
  long offset;   ///< In bytes.
  uint binding;
  uint kind;  ///< Of the step, in its first place.

  long at(uint4 point) const {
    return long(point.x) * strides.x + long(point.y) * strides.y + long(point.z) * strides.z +
           long(point.w) * strides.w;
  }
};

/// Points run along the first three axes. A fold's terms run along the first and the last. In a
/// gather, the last stride of an index is that of the axis that it picks along. A check of indices
/// keeps its axis and extent in the third place, and what a bad one becomes in the fourth.
struct Walk {
  Place places[4];  ///< The result's comes first.
  uint4 extents;
};

struct Walks {
  Walk steps[26];
  uint count;
};

inline uint4 point_of(uint4 extents, uint number) {
  if (extents.y * extents.z == 1) return uint4(number, 0, 0, 0);
  const uint line = number / extents.x, plane = line / extents.y;
  return uint4(number - line * extents.x, line - plane * extents.y, plane, 0);
}

/// Where a line along the first axis starts, or a fold's result lies.
inline uint4 line_of(uint4 extents, uint number) {
  const uint plane = extents.z == 1 ? 0 : number / extents.y;
  return uint4(0, number - plane * extents.y, plane, 0);
}

inline uint4 term_of(uint4 extents, uint number, uint4 line) {
  const uint outer = extents.w == 1 ? 0 : number / extents.x;
  return uint4(number - outer * extents.x, line.y, line.z, outer);
}

}  // namespace array
}  // namespace metalcore
