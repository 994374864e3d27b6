// Stores an expression's value at every position of a Box. `expression(line, i)` is the value at
// element `i` of a line. The output may be one of the inputs, element for element.
#pragma once
#include <metalcore/array/axes.h>

namespace metalcore {
namespace array {

/// For a GPU. A thread takes `Count` elements, a threadgroup's width apart, and loads them all
/// before it stores any. The grid is whole threadgroups that cover (extent 0 / Count, extent 1,
/// planes).
template <int Count, typename Expression, typename Out, typename A>
inline void map_interleaved(thread const Expression& expression, device Out* out,
                            constant Box<A>& box, uint3 group, uint3 lane, uint3 size) {
  using Index = typename A::Index;
  const Index length = box.axes.extent[0], width = Index(size.x);
  const Index first = Index(group.x) * width * Count + Index(lane.x);
  const uint row = group.y * size.y + lane.y, plane = group.z * size.z + lane.z;
  if (first >= length || Index(row) >= box.axes.extent[1] || Index(plane) >= box.planes) return;

  const Line<A> line = line_at(box, row, plane);
  Out values[Count];
#pragma unroll
  for (int k = 0; k < Count; ++k) {
    // Past the end it repeats its first element: a branch would keep the loads from overlapping.
    const Index i = first + k * width;
    values[k] = expression(line, i < length ? i : first);
  }
#pragma unroll
  for (int k = 0; k < Count; ++k) {
    const Index i = first + k * width;
    if (i < length) out[line.base[0] + i * line.step[0]] = values[k];
  }
}

/// How one of several maps that share a kernel spreads its threadgroups over that kernel's turns.
/// All advance through memory at one pace, so what one has read is in the cache for the others.
struct Turns {
  uint pace;  ///< Threadgroups in 2^31 turns.
  uint groups_x, groups_y;
  uint log_size_x, log_size_y, log_size_z;
};

/// `map_interleaved`, for a kernel with one axis.
template <int Count, typename Expression, typename Out, typename A>
inline void map_in_turn(thread const Expression& expression, device Out* out, constant Box<A>& box,
                        constant Turns& turns, uint turn, uint index) {
  const ulong progress = ulong(turn) * turns.pace;
  const uint flat = uint(progress >> 31);
  if (flat == uint((progress + turns.pace) >> 31)) return;
  const uint row = flat / turns.groups_x, plane = row / turns.groups_y;
  const uint3 group = uint3(flat - row * turns.groups_x, row - plane * turns.groups_y, plane);
  const uint3 size = uint3(1u << turns.log_size_x, 1u << turns.log_size_y, 1u << turns.log_size_z);
  const uint rest = index >> turns.log_size_x;
  const uint3 lane = uint3(index & (size.x - 1), rest & (size.y - 1), rest >> turns.log_size_y);
  map_interleaved<Count>(expression, out, box, group, lane, size);
}

/// For a CPU. A thread takes a run of `Count` elements; the grid is (extent 0 / Count, extent 1,
/// planes). The run goes through a local array, which aliases nothing, so both loops vectorise.
template <int Count, bool Dense, typename Expression, typename Out, typename A>
inline void map_run(thread const Expression& expression, device Out* out, constant Box<A>& box,
                    uint3 position) {
  using Index = typename A::Index;
  const Index first = Index(position.x) * Count;
  const Index count = least(Index(Count), box.axes.extent[0] - first);
  const Line<A> line = line_at(box, position.y, position.z);
  const Index step = Dense ? 1 : line.step[0];
  Out values[Count];
  for (Index i = 0; i < count; ++i) values[i] = expression(line, first + i);
  for (Index i = 0; i < count; ++i) out[line.base[0] + (first + i) * step] = values[i];
}

}  // namespace array
}  // namespace metalcore
