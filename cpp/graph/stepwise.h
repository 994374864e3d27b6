// Runs a small graph a node at a time, where a plan would cost more than it could save.
#pragma once

#include "graph/listing.h"

namespace metalcore::graph {

/// Whether a graph that has no program should go without one this time.
bool prefers_steps(Context& context, const Listing& listing);

/// As `run` does for a program.
bool run_steps(Context& context, Vector<Ref> nodes, Vector<Ref>& held);

void bind_steps(nb::module_& module);

}  // namespace metalcore::graph
