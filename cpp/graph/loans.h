// Lets work on a cell stay pending while NumPy views a small part of its memory.
//
// The host may write the viewed bytes at any time, and pending work must read them as they were. So
// a copy of them, the shadow, is compared with them before each operation and each program, and a
// program is waited for. Only a write to those bytes is computed at once.
#pragma once

#include "graph/cell.h"

namespace metalcore::graph {

/// Call before an operation uses the cell's node, which this replaces if the host has written.
void catch_up(Cell& cell);
/// The same for all, before a program is chosen.
void catch_up(Context& context);

/// Call after an operation that `used` these cells, which had the nodes `before`. Whether it may
/// stay pending; if not, `finish` it.
bool may_defer(std::span<const CellRef> used, Vector<Ref> before);

/// Both, around an operation on these cells.
class Borrowed {
 public:
  explicit Borrowed(std::span<Cell* const> cells);
  bool is_urgent() { return !lent_.empty() && !may_defer(lent_, std::move(before_)); }

 private:
  Vector<CellRef> lent_;
  Vector<Ref> before_;
};

/// For a home that no pending work depends on.
void drop_shadow(Context& context, Home& home);

/// Leaves no pending work that depends on a shadow.
void end_shadows();

/// Around the run of a program. The shadows are taken again after it.
class Unshadowed {
 public:
  explicit Unshadowed(Context& context);
  Unshadowed(const Unshadowed&) = delete;
  ~Unshadowed();
  void wait() const;

 private:
  Context& context_;
  std::vector<std::shared_ptr<Home>> homes_;
};

}  // namespace metalcore::graph
