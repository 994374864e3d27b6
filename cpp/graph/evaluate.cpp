#include "graph/evaluate.h"

#include "bindings/bindings.h"
#include "graph/loans.h"
#include "graph/program.h"
#include "graph/stepwise.h"
#include "graph/trace.h"
#include "metalcore/error.h"

namespace metalcore::graph {
namespace {

void move_in(Node& node, const std::shared_ptr<Home>& home) {
  node.data = home->buffer;
  node.home = home;
  home->occupant = &node;
}

/// Takes a cell whose value is computed off the list, once the value is in the cell's home.
void put_in_place(const CellRef& cell) {
  const Ref node = cell->node;
  if (!cell->pending || node->role != Role::data) return;
  if (const auto home = cell->home; home && node->home != home) {
    const bindings::SignalsHeld whole_move;
    ++cell->context->runs;
    evict(*cell->context, *home);
    node->data->copy_to(home->buffer);
    move_in(*node, home);
  }
  if (cell->node.get() != node.get()) return;
  cell->unlist();
  if (this_thread.recording) cell->settle_in().pinned = true;
}

std::shared_ptr<Program> plan(Context& context, const Listing& listing) {
  OwnedKey key(listing.key);
  auto program = std::make_shared<Program>(context.planner(context.owner, listing.to_python()));
  context.programs.insert(std::move(key), program, listing.nodes.size() + 24);
  return program;
}

bool is_out_of_memory() {
  try {
    throw;
  } catch (const OutOfMemoryError&) {
    return true;
  } catch (const nb::python_error& raised) {
    return raised.matches(PyExc_MemoryError);
  } catch (...) {
    return false;
  }
}

/// For Ctrl-C, and the like.
bool is_interruption() {
  try {
    throw;
  } catch (const nb::python_error& raised) {
    return !raised.matches(PyExc_Exception);
  } catch (...) {
    return false;
  }
}

void queue_work(Context& context, std::span<const CellRef> cells, Demand demand) {
  const Untraced untraced;
  // Other threads go on while a program is compiled. If they change the graph, they wait next time.
  for (bool patient = true;; patient = false) {
    std::optional<Turn> turn(context);
    if (!context.shadowed.empty()) catch_up(context);
    Listing listing(context, cells, demand);
    auto program = listing.nodes.empty() ? nullptr : context.programs.find(listing.key);
    const bool missing = !program && !listing.nodes.empty();
    const bool stepwise = missing && patient && prefers_steps(context, listing);
    if (missing && !stepwise) {
      const std::uint64_t runs = context.runs;
      if (patient) {
        turn.reset();
      } else {
        for (const Ref& node : listing.nodes) node->unshare();
      }
      program = plan(context, listing);
      if (patient || context.runs != runs) continue;
    }
    const Unshadowed unshadowed(context);
    Vector<Ref> held;
    if (program && !run(context, program, std::move(listing.nodes), held)) continue;
    if (stepwise && !run_steps(context, std::move(listing.nodes), held)) continue;
    for (const Ref& node : held) {
      if (node->holder) put_in_place(node->holder);
    }
    for (const CellRef& cell : cells) put_in_place(cell);
    if ((program || stepwise) && context.depth == 1) {
      context.bounds.restart(context, demand != Demand::bounded);
    }
    return unshadowed.wait();
  }
}

}  // namespace

void evict(Context& context, Home& home) {
  if (const Ref occupant = home.occupant) {
    const Buffer elsewhere = context.device.empty(occupant->nbytes);
    home.buffer.copy_to(elsewhere);
    occupant->data = elsewhere;
    occupant->home = nullptr;
    home.occupant = nullptr;
  }
}

void succeed(Cell& cell) {
  const Ref successor = lone_node(*cell.context, *cell.node);
  move_in(*successor, cell.home);
  cell.set(successor);
}

void evaluate(std::span<const CellRef> cells, Demand demand) {
  if (cells.empty()) return;
  try {
    return queue_work(*cells[0]->context, cells, demand);
  } catch (...) {
    if (demand != Demand::in_place || !is_out_of_memory()) throw;
  }
  queue_work(*cells[0]->context, cells, Demand::alone);
}

Vector<CellRef> pending_cells(Context& context, std::uint64_t since) {
  Vector<CellRef> cells;
  for (Cell* cell = context.last; cell && cell->written_at > since; cell = cell->before) {
    if (cell->recording == this_thread.recording && (!since || cell->writer == &this_thread)) {
      cells.emplace_back(cell);
    }
  }
  return cells;
}

void settle(Context& context, bool required, std::uint64_t since, Demand demand) {
  auto cells = pending_cells(context, since);
  if (!required) std::erase_if(cells, [](const CellRef& cell) { return cell->failed; });
  std::exception_ptr error;
  try {
    if (!cells.empty()) queue_work(context, cells, demand);
    return;
  } catch (...) {
    if (is_interruption()) throw;
    if (!is_out_of_memory()) error = std::current_exception();
  }
  for (; !cells.empty(); cells.pop_back()) {
    try {
      queue_work(context, {&cells.back(), 1}, Demand::alone);
    } catch (...) {
      if (required || is_interruption()) throw;
      cells.back()->failed = true;
    }
  }
  if (error) std::rethrow_exception(error);
}

void keep_bounds(Context& context) {
  const bool running = context.depth && context.runner == std::this_thread::get_id();
  if (running || this_thread.trace || !context.bounds.reached(context, this_thread.jit_depth)) {
    return;
  }
  settle(context, false, 0, Demand::bounded);
  context.bounds.restart(context, false);
}

void finish(std::span<const CellRef> cells) {
  secure_tapes();
  evaluate(cells);
  for (const CellRef& cell : cells) {
    if (cell->context->device.recording() || !cell->node->data) continue;
    Buffer(*cell->node->data).wait();
  }
}

Buffer expose(Cell& cell, Access access) {
  require_values(cell);
  check_use_on_tapes(cell, access == Access::peek || access == Access::lend ? "host" : "kernel");
  const CellRef held(&cell);
  Context& context = *cell.context;
  const bool written = access == Access::write || access == Access::lend;
  for (bool tried = false;;) {
    catch_up(cell);
    if (cell.pending) evaluate({&held, 1});
    if (cell.pending) continue;
    if (written && cell.node->users && !std::exchange(tried, true)) {
      Node* const node = cell.node.get();
      try {
        evaluate(readers_of(context, {&node, 1}), Demand::alone);
      } catch (...) {
        if (!is_out_of_memory()) throw;
      }
      continue;
    }
    // Another thread's program may still have to read it.
    const Turn turn(context);
    if (cell.pending) continue;
    const Ref node = cell.current();
    if (access != Access::peek) cell.settle_in().pinned |= access != Access::lend;
    if (cell.home && !node->users) drop_shadow(context, *cell.home);
    if (!written || !node->users) return *node->data;

    const Untraced untraced;
    const bindings::SignalsHeld whole_move;
    const auto home = cell.home;
    ++context.runs;
    evict(context, *home);
    if (cell.node.get() != node.get()) continue;
    drop_shadow(context, *home);
    succeed(cell);
    return home->buffer;
  }
}

}  // namespace metalcore::graph
