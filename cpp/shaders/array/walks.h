// Where the operands of a kernel that serves every shape lie. `graph/stepwise.cpp` fills it in.
#pragma once
#include <metal_stdlib>

namespace metalcore {
namespace array {

/// The grid runs along the first three axes. A fold's terms run along the first and the last.
struct Walk {
  long offsets[5];  ///< The result's comes first.
  long strides[5][4];
  uint extents[4];

  long place(int operand, uint4 at) const {
    return offsets[operand] + at.x * strides[operand][0] + at.y * strides[operand][1] +
           at.z * strides[operand][2] + at.w * strides[operand][3];
  }
  uint terms() const { return extents[0] * extents[3]; }
  uint4 term(uint number, uint3 point) const {
    const uint outer = extents[3] == 1 ? 0 : number / extents[0];
    return uint4(number - outer * extents[0], point.y, point.z, outer);
  }
};

}  // namespace array
}  // namespace metalcore
