// One pass of a reduction of an expression over any axes.
//
// The kept axes come first and the reduced ones after them. The first reduced axis makes rows,
// which are cut into chunks. A split is one chunk of each of `batch` rows, and gives one partial
// total for each output. A later pass reads those totals as operand 1, so no total takes more than
// a few hundred terms in turn, and rounding errors grow with the logarithm of the length.
#pragma once
#include <metalcore/array/axes.h>

namespace metalcore {
namespace array {

template <typename A>
struct Pass {
  using Index = typename A::Index;

  Index kept;  ///< How many axes; at least one.
  Index outputs;
  Index rows;
  Index chunk;
  Index chunks;  ///< In a row.
  Index batch;
  Index lanes;  ///< GPU: the threads that share an output. CPU: the totals that a thread keeps.
  Index along;  ///< Whether neighbouring lanes lie along a row, and not across outputs.
  Index from_partials;
  Index to_partials;
  A axes;
};

template <typename Index>
struct Split {
  Index first_row, end_row, begin, end;
};

template <typename A>
inline Split<typename A::Index> split_of(constant Pass<A>& pass, uint number) {
  using Index = typename A::Index;
  const Index first_row = Index(number) / pass.chunks * pass.batch;
  const Index begin = Index(number) % pass.chunks * pass.chunk;
  return {first_row, first_row + least(pass.batch, pass.rows - first_row), begin,
          begin + least(pass.chunk, pass.axes.extent[pass.kept] - begin)};
}

template <typename A>
inline Line<A> at_row(Line<A> line, constant Pass<A>& pass, typename A::Index row) {
  if (pass.rows > 1) seek(line, pass.axes, int(pass.kept) + 1, int(pass.axes.rank), row);
  return line;
}

/// For a GPU. The grid is (outputs / (size / lanes), splits) threadgroups, and `shared` has a total
/// for each thread. Loads go `Unroll` at a time.
template <typename Fold, int Unroll, typename Expression, typename Out, typename A>
inline void reduce_in_groups(thread const Expression& expression, device Out* out,
                             device typename Fold::Total* next,
                             const device typename Fold::Total* partials, constant Pass<A>& pass,
                             threadgroup typename Fold::Total* shared, uint2 group, uint index,
                             uint size) {
  using Index = typename A::Index;
  using Total = typename Fold::Total;
  const uint lanes = uint(pass.lanes), slots = size / lanes;
  const uint lane = pass.along ? index % lanes : index / slots;
  const Index output = Index(group.x) * slots + (pass.along ? index / lanes : index % slots);
  const bool active = output < pass.outputs;
  const Index hop = pass.lanes, length = pass.axes.extent[pass.kept];

  Total total = Fold::identity();
  Line<A> start = line_along(pass.axes, int(pass.kept));
  if (active) {
    seek(start, pass.axes, 0, int(pass.kept), output);
    const Split<Index> split = split_of(pass, group.y);
    for (Index row = split.first_row; row < split.end_row; ++row) {
      const Line<A> line = at_row(start, pass, row);
      Index i = split.begin + Index(lane);
      if (pass.from_partials) {
        for (; i < split.end; i += hop) {
          total = Fold::join(total, partials[line.base[1] + i * line.step[1]]);
        }
      }
      for (; Unroll > 1 && i + (Unroll - 1) * hop < split.end; i += Unroll * hop) {
        Total terms[Unroll];
#pragma unroll
        for (int k = 0; k < Unroll; ++k) {
          terms[k] = Fold::term(expression(line, i + k * hop), long(row) * length + i + k * hop);
        }
#pragma unroll
        for (int k = 0; k < Unroll; ++k) total = Fold::join(total, terms[k]);
      }
      for (; i < split.end; i += hop) {
        total = Fold::join(total, Fold::term(expression(line, i), long(row) * length + i));
      }
    }
  }

  const uint apart = pass.along ? 1 : slots;
  for (uint remaining = lanes / 2; remaining > 0; remaining /= 2) {
    if (lane >= remaining && lane < 2 * remaining) shared[index] = total;
    threadgroup_barrier(metal::mem_flags::mem_threadgroup);
    if (lane < remaining) {
      const Total other = shared[index + remaining * apart];
      total = Fold::join(total, other);
    }
  }
  if (!active || lane != 0) return;
  if (pass.to_partials) {
    next[Index(group.y) * pass.outputs + start.base[0]] = total;
  } else {
    out[start.base[0]] = Expression::stored(Fold::result(total));
  }
}

/// For a CPU. A thread keeps up to `Most` totals, which the inner loop updates as vectors: those of
/// one output if `along`, else one each for neighbours on axis 0. The grid is (extent 0, or that
/// over lanes; the positions of the other kept axes; splits).
template <typename Fold, int Most, typename Expression, typename Out, typename A>
inline void reduce_in_runs(thread const Expression& expression, device Out* out,
                           device typename Fold::Total* next,
                           const device typename Fold::Total* partials, constant Pass<A>& pass,
                           uint3 position) {
  using Index = typename A::Index;
  using Total = typename Fold::Total;
  const bool along = pass.along;
  const int kept = int(pass.kept);
  const Index length = pass.axes.extent[kept];
  const Index first = Index(position.x) * (along ? 1 : pass.lanes);
  Index live = along ? pass.lanes : least(pass.lanes, pass.axes.extent[0] - first);

  Line<A> start = line_along(pass.axes, along ? kept : 0);
  advance(start, pass.axes, 0, first);
  if (kept > 1) seek(start, pass.axes, 1, kept, Index(position.y));

  Total totals[Most];
  for (Index k = 0; k < live; ++k) totals[k] = Fold::identity();
  const Split<Index> split = split_of(pass, position.z);
  const Index hop = along ? live : 1;
  for (Index row = split.first_row; row < split.end_row; ++row) {
    Line<A> line = at_row(start, pass, row);
    advance(line, pass.axes, kept, split.begin);
    for (Index i = split.begin; i < split.end; i += hop) {
      const Index count = along ? least(live, split.end - i) : live;
      if (pass.from_partials) {
        for (Index k = 0; k < count; ++k) {
          const Total other = partials[line.base[1] + k * line.step[1]];
          totals[k] = Fold::join(totals[k], other);
        }
      } else {
        const long place = long(row) * length + i;
        for (Index k = 0; k < count; ++k) {
          totals[k] =
              Fold::join(totals[k], Fold::term(expression(line, k), place + (along ? k : 0)));
        }
      }
      advance(line, pass.axes, kept, hop);
    }
  }

  while (along && live > 1) {
    const Index left = (live + 1) / 2;
    for (Index k = 0; k < live - left; ++k) totals[k] = Fold::join(totals[k], totals[k + left]);
    live = left;
  }
  for (Index k = 0; k < live; ++k) {
    const Index at = start.base[0] + k * start.step[0];
    if (pass.to_partials) {
      next[Index(position.z) * pass.outputs + at] = totals[k];
    } else {
      out[at] = Expression::stored(Fold::result(totals[k]));
    }
  }
}

}  // namespace array
}  // namespace metalcore
