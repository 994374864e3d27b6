// Gives cells their values.
#pragma once

#include "graph/listing.h"

namespace metalcore::graph {

/// Queues the work for these cells, which are of one context.
void evaluate(std::span<const CellRef> cells, Demand demand = Demand::in_place);

/// The pending cells of this thread's work. With `since`, only those that it wrote after that.
Vector<CellRef> pending_cells(Context& context, std::uint64_t since = 0);

/// Queues the work for `pending_cells`. A value that cannot be computed stays pending, and unless
/// it is `required` it is an error once, or never if it only lacks memory.
void settle(Context& context, bool required, std::uint64_t since = 0,
            Demand demand = Demand::in_place);

/// Call before making nodes.
void keep_bounds(Context& context);

/// For operations on lent memory: queues the work for these cells, and waits for it.
void finish(std::span<const CellRef> cells);

/// Moves the value that is in a home out of it, if something still reads that.
void evict(Context& context, Home& home);
/// Gives a cell a new node, for what is in its home, which has no occupant.
void succeed(Cell& cell);

enum class Access : std::uint8_t { peek, read, write, lend };

/// The memory of a cell, with the work for its value queued.
Buffer expose(Cell& cell, Access access);

}  // namespace metalcore::graph
