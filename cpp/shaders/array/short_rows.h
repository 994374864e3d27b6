// A whole reduction, on a GPU, of many short rows that lie end to end in every input.
//
// A threadgroup reads `batch` rows as one run into threadgroup memory, `Count` terms a thread, and
// then `lanes` threads fold each row. The Pass has one kept axis and one reduced, and the grid is
// outputs / batch threadgroups.
#pragma once
#include <metalcore/array/reduce.h>

namespace metalcore {
namespace array {

/// A gap after every 32 terms keeps the rows' starts in different banks.
constexpr uint staged_place(uint term) { return term + term / 32; }

template <typename Fold, int Count, typename Expression, typename Out, typename A>
inline void reduce_short_rows(thread const Expression& expression, device Out* out,
                              constant Pass<A>& pass, threadgroup typename Fold::Total* terms,
                              uint group, uint index, uint size) {
  using Index = typename A::Index;
  using Total = typename Fold::Total;
  const uint length = uint(pass.axes.extent[1]), lanes = uint(pass.lanes);
  const Index first = Index(group) * pass.batch;
  const uint rows = uint(least(pass.batch, pass.outputs - first)), count = rows * length;
  Line<A> line = line_along(pass.axes, 1);
  advance(line, pass.axes, 0, first);

  Total held[Count];
#pragma unroll
  for (int k = 0; k < Count; ++k) {
    const uint i = least(index + k * size, count - 1);
    held[k] = Fold::term(expression(line, Index(i)), long(i % length));
  }
#pragma unroll
  for (int k = 0; k < Count; ++k) terms[staged_place(index + k * size)] = held[k];
  threadgroup_barrier(metal::mem_flags::mem_threadgroup);

  if (lanes > 1) {
    const uint lane = index % lanes, start = index / lanes * length;
    if (start < count) {
      Total total = Fold::identity();
      for (uint i = lane; i < length; i += lanes) {
        const Total term = terms[staged_place(start + i)];
        total = Fold::join(total, term);
      }
      terms[staged_place(start + lane)] = total;
    }
    threadgroup_barrier(metal::mem_flags::mem_threadgroup);
  }
  const uint left = lanes > 1 ? lanes : length;
  for (uint row = index; row < rows; row += size) {
    Total total = Fold::identity();
    for (uint i = 0; i < left; ++i) {
      const Total term = terms[staged_place(row * length + i)];
      total = Fold::join(total, term);
    }
    const Index at = line.base[0] + Index(row) * pass.axes.stride[0][0];
    out[at] = Expression::stored(Fold::result(total));
  }
}

}  // namespace array
}  // namespace metalcore
