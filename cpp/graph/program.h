// What the compiler makes of a graph: launches, and the memory that each takes and gives back.
#pragma once

#include "graph/context.h"
#include "metalcore/kernel.h"

namespace metalcore::graph {

/// Slots number a graph's nodes, and then the program's own temporaries.
struct Step {
  explicit Step(nb::handle step);

  struct Output {
    int slot;
    std::uint64_t nbytes;
    int donor;  ///< The slot whose memory it takes over, or -1.
  };

  nb::object action;  ///< A kernel, a function of buffers, or None.
  const Kernel* kernel = nullptr;
  std::vector<Output> outputs;
  std::vector<int> buffers, released;
  std::vector<std::byte> arguments;
  std::vector<std::pair<int, std::size_t>> numbers;  ///< Slots, and their places in `arguments`.
  int turn = -1;  ///< The place of a flag that is set at every other launch.
  Launch launch;
  bool checks = false;  ///< Whether the kernel takes a status word last.
};

struct Program {
  /// From a `compiler.Program`.
  explicit Program(nb::handle program);

  int slots;
  std::vector<Step> steps;
  std::vector<int> inlined;  ///< The slots of nodes that are computed and not stored.

  /// Called once, after `hot_after` runs, with a function that takes a better program.
  nb::object improve;
  int hot_after;
  std::shared_ptr<Program> improved;
};

/// Queues a program for these nodes, and makes data of each that it stores as soon as it has. So
/// the graph is right wherever this stops. False if it stopped because other work was queued
/// meanwhile, by a signal handler or a library's function. Adds what it stored for cells to `held`.
bool run(Context& context, std::shared_ptr<Program> program, Vector<Ref> nodes, Vector<Ref>& held);

}  // namespace metalcore::graph
