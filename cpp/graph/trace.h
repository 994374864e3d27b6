// While a function is traced, its arrays stand for any of their shape and have no values.
#pragma once

#include "graph/tape.h"

namespace metalcore::graph {

/// Raised where a traced function needs values, after which it is called as usual.
inline PyObject* untraceable;

[[noreturn]] void stop_trace();

/// How a Python number becomes a kernel's argument.
struct Conversion {
  char code = 0;  ///< As in `struct`, where that is how.
  nb::object pack;

  /// False if it does not fit, or is no such number.
  bool quickly(PyObject* value, Number& number) const;
  Number operator()(nb::handle value) const;
};

/// Stands for a number that is an argument of the traced function.
struct PassedNumber {
  nb::object type;
  int index;
};

struct Trace {
  explicit Trace(bool capturing) : captures(capturing), outer(this_thread.trace) {
    this_thread.trace = this;
  }
  Trace(const Trace&) = delete;
  ~Trace() { this_thread.trace = outer; }

  /// A cell that stands for `cell`. They are numbered in the order of these calls.
  CellRef stand_in(Cell& cell);
  /// A `PassedNumber`. They too are numbered in the order of these calls.
  nb::object pass(nb::handle type) { return nb::cast(PassedNumber{nb::borrow(type), numbers++}); }
  /// Has the work so far queued whenever the recipe passes this point.
  void cut();

  const std::uint64_t serial = next_serial();
  /// Whether arrays that are not arguments may be used, and become arguments of the recipe.
  const bool captures;
  Trace* const outer;
  Vector<CellRef> cells, stand_ins;
  std::size_t argument_count = 0;
  std::vector<nb::object> arrays;  ///< Those that the function is given, in order.
  Vector<Ref> placeholders;
  struct Passed {
    Ref node;
    int index;
    Conversion conversion;
  };
  std::vector<Passed> parameters;
  int numbers = 0;
  /// Functions that give more numbers, after those of the arguments, at each call.
  std::vector<nb::object> suppliers;
  std::vector<std::uint64_t> cuts;  ///< Serials.
  /// Whether the function does more under a transform than a recipe can repeat.
  bool sees_tapes = false;
};

/// Leaves this thread's trace for a while.
class Untraced {
 public:
  Untraced() : trace_(std::exchange(this_thread.trace, nullptr)) {}
  Untraced(const Untraced&) = delete;
  ~Untraced() { this_thread.trace = trace_; }

 private:
  Trace* trace_;
};

/// Whether an operation on these cells has nothing to do with this thread's trace, as when a signal
/// handler or a finalizer does it.
bool beside_trace(std::span<Cell* const> cells);

/// The cell that an operation on `cell` uses: itself, or its stand-in in this thread's trace.
Cell& resolved(Cell& cell);

/// Throws unless the cell's value may be computed.
void require_values(const Cell& cell);

void bind_trace(nb::module_& module);

/// Traced nodes are not pending work.
inline Ref operation_node(Context& context, const Kind& kind, Vector<Ref> inputs) {
  if (!tapes.empty()) return taped_node(context, kind, std::move(inputs));
  return (this_thread.trace ? lone_node : node_of)(context, kind, std::move(inputs));
}

}  // namespace metalcore::graph
