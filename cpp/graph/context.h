// A device's pending work.
#pragma once

#include <thread>

#include "graph/node.h"
#include "metalcore/device.h"

namespace metalcore::graph {

struct Program;
struct StepKernel;

inline std::uint64_t next_serial() {
  static std::uint64_t serial = 0;
  return ++serial;
}

/// Decides when work that nobody has asked for is queued.
///
/// A loop that is cut at the same place each time needs one program. So a cut is made where the
/// last few operations are those that came before the last read or wait; failing that, those after
/// which the fewest bytes were pending.
class Bounds {
 public:
  void note(std::uint64_t kind, std::uint64_t nbytes) {
    recent_ = recent_ << 8 ^ kind >> 32;
    work_ += nbytes;
    ++made_;
  }
  bool reached(const Context& context, bool in_jit);
  /// After work was queued, because it was `asked` for or because a bound was reached.
  void restart(const Context& context, bool asked);

 private:
  std::uint64_t recent_ = 0, made_ = 0, work_ = 0;
  std::uint64_t cut_ = 0, period_ = 0;
  std::uint64_t best_cut_ = 0, best_bytes_ = -1;
  /// What was left pending last time.
  std::uint64_t left_nodes_ = 0, left_bytes_ = 0;
};

/// How often a graph, or a form of graph, has come without a program.
struct Sighting {
  std::uint64_t hash = 0, run = 0;
  std::uint32_t count = 0;
};

struct Context {
  Context(nb::handle python_device, const Device& core, nb::handle buffer_class, nb::handle plan);
  ~Context();

  nb::handle self;  ///< Cells and recipes keep it alive.
  nb::object owner, buffer_type, planner;
  const Device& device;

  std::array<Node*, 8191> table{};
  Cell *first = nullptr, *last = nullptr;  ///< The cells whose values are not in place yet.
  std::uint64_t pending_nodes = 0, pending_bytes = 0, retained_bytes = 0;
  std::vector<std::shared_ptr<Home>> shadowed;
  Bounds bounds;
  Cache<Program> programs;
  std::array<Sighting, 1021> sightings{};
  std::shared_ptr<const StepKernel> step_kernel;  ///< The last that ran a node at a time.

  /// The thread that is queueing work, which may let go of the GIL meanwhile.
  std::thread::id runner;
  int depth = 0;
  std::uint64_t runs = 0;
  bool backward = false;  ///< The way that the last large kernel ran.

  nb::object to_python(const Buffer& buffer) const;
};

inline std::vector<Context*> contexts;

/// Lets one thread at a time queue a context's work.
class Turn {
 public:
  explicit Turn(Context& context);
  Turn(const Turn&) = delete;
  ~Turn() { --context_.depth; }

 private:
  Context& context_;
};

struct Trace;

struct ThreadState {
  Trace* trace = nullptr;
  int jit_depth = 0;
  /// Not 0 while it records a graph, which keeps its pending work apart from other threads'.
  std::uint64_t recording = 0;
};

inline thread_local ThreadState this_thread;

}  // namespace metalcore::graph
