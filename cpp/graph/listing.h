// A graph's structure, in the order in which its nodes were made.
#pragma once

#include "graph/cell.h"

namespace metalcore::graph {

/// What the compiler is told of a node; `graph/listing.py` says what each means.
enum Fact : unsigned {
  kData = 1,
  kNumber = 2,
  kWanted = 4,
  kKept = 8,
  kAgain = 16,
  kHomed = 32,
  kLent = 64,
};

enum class Demand : std::uint8_t {
  alone,     ///< These cells.
  in_place,  ///< These, and those whose values would keep a write from being done in place.
  bounded,   ///< These, unless that stores a large broadcast.
};

struct Listing {
  /// Of what the cells' values are computed from.
  Listing(Context& context, std::span<const CellRef> cells, Demand demand);

  Vector<Ref> nodes;
  Vector<unsigned> facts;
  Key key;

  /// A tuple for each node: its operation, layout, dtype, inputs and facts.
  nb::object to_python() const;
};

/// The cells of this thread's pending work that read any of `nodes` and are no larger than it.
/// The search does not pass through writes that are marked `skipped`.
Vector<CellRef> readers_of(Context& context, std::span<Node* const> nodes,
                           std::uint64_t skipped = -1);

}  // namespace metalcore::graph
