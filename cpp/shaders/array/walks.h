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

/// Points run along the first three axes. A fold's terms run along the first and the last. Other
/// steps keep what they need in the fields that this leaves free:
///
///   gather       an index's last stride is that of the axis that it picks along
///   check        the third place has the axis and its extent, the fourth what a bad index becomes
///   concatenate  the result's last stride is the axis, and a part's is where it ends
///   pad          the fourth place has the moves for strides, and the input's extents for an offset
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

/// The modes are numbered as in `PadMode`: constant, edge, wrap, reflect and symmetric.
template <int Mode>
inline int beyond(int index, int extent) {
  if (Mode == 0) return index < extent ? index : -1;
  if (Mode == 1 || extent == 1) return metal::clamp(index, 0, extent - 1);
  const int gap = Mode == 4, period = Mode == 2 ? extent : 2 * (extent - 1 + gap);
  const int within = (index % period + period) % period;
  return within < extent ? within : period - gap - within;
}

/// Where a padded point comes from. A negative coordinate stands for the constant.
template <int Mode>
inline int4 unpadded(Place padding, uint4 point) {
  const short4 extents = as_type<short4>(padding.offset);
  const int4 moved = int4(point) - padding.strides;
  return int4(beyond<Mode>(moved.x, extents.x), beyond<Mode>(moved.y, extents.y),
              beyond<Mode>(moved.z, extents.z), 0);
}

}  // namespace array
}  // namespace metalcore
