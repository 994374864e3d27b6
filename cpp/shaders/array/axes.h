// Where the operands of a kernel lie along the axes that it walks. All figures count elements.
// Operand 0 is the output. python/metalcore/array/geometry.py packs these structs.
#pragma once
#include <metal_stdlib>

namespace metalcore {
namespace array {

/// The axes come fastest first, and `Capacity` of them fit.
template <typename IndexType, int Operands, int Capacity>
struct Axes {
  using Index = IndexType;
  enum { operands = Operands };

  Index rank;
  Index origin[Operands];
  Index extent[Capacity];
  Index stride[Capacity][Operands];
};

/// A line through every operand: element `i` of operand `k` is at `base[k] + i * step[k]`.
template <typename A>
struct Line {
  typename A::Index base[A::operands];
  typename A::Index step[A::operands];
};

template <typename A>
inline Line<A> line_along(constant A& axes, int axis) {
  Line<A> line;
#pragma unroll
  for (int k = 0; k < A::operands; ++k) {
    line.base[k] = axes.origin[k];
    line.step[k] = axes.stride[axis][k];
  }
  return line;
}

template <typename A>
inline void advance(thread Line<A>& line, constant A& axes, int axis, typename A::Index count) {
#pragma unroll
  for (int k = 0; k < A::operands; ++k) line.base[k] += count * axes.stride[axis][k];
}

/// Moves to position `flat` of the axes from `first` up to `end`, of which there is at least one.
/// The last of them costs no division.
template <typename A>
inline void seek(thread Line<A>& line, constant A& axes, int first, int end,
                 typename A::Index flat) {
  for (int axis = first; axis < end - 1; ++axis) {
    const typename A::Index rest = flat / axes.extent[axis];
    advance(line, axes, axis, flat - rest * axes.extent[axis]);
    flat = rest;
  }
  advance(line, axes, end - 1, flat);
}

/// Axes for a 3-D grid: x walks axis 0, y axis 1, and z the `planes` positions of all the others.
template <typename A>
struct Box {
  typename A::Index planes;
  A axes;
};

/// The line along axis 0 at `row` of `plane`.
template <typename A>
inline Line<A> line_at(constant Box<A>& box, uint row, uint plane) {
  Line<A> line = line_along(box.axes, 0);
  advance(line, box.axes, 1, typename A::Index(row));
  if (box.axes.rank == 3) {
    advance(line, box.axes, 2, typename A::Index(plane));
  } else {
    seek(line, box.axes, 2, int(box.axes.rank), typename A::Index(plane));
  }
  return line;
}

template <typename Index>
inline Index least(Index a, Index b) {
  return a < b ? a : b;
}

}  // namespace array
}  // namespace metalcore
