// A node forgets its inputs once it is computed, so a transform notes them on a tape.
#pragma once

#include "graph/cell.h"

namespace metalcore::graph {

class Tape;

/// Those that are recording, oldest first. Other threads' work on a followed value is noted too.
inline std::vector<Tape*> tapes;

/// As `operation_node`, while there are tapes.
Ref taped_node(Context& context, const Kind& kind, Vector<Ref> inputs);
void note_on_tapes(Node& node);
/// Throws if the cell may not take this value.
void check_write_on_tapes(const Cell& cell, const Node& value);
/// Throws if a transform would lose track of the cell's value by this `use` of its memory.
void check_use_on_tapes(const Cell& cell, const char* use);
/// Copies the values that tapes have saved from memory that the host may change.
void secure_tapes();

void bind_tape(nb::module_& module);

}  // namespace metalcore::graph
