#include "graph/loans.h"

#include <algorithm>
#include <cstring>

#include "bindings/bindings.h"
#include "graph/evaluate.h"
#include "graph/trace.h"

namespace metalcore::graph {
namespace {

constexpr std::size_t kMostLoans = 8;

/// Calls `visit(place in the home, place in the shadow, length)` for each run of shadowed bytes.
template <class Visit>
void for_each_run(const Shadow& shadow, Visit visit) {
  std::uint64_t place = 0;
  for (const Runs& runs : shadow.runs) {
    for (std::uint64_t i = 0; i < runs.count; ++i, place += runs.length) {
      visit(runs.start + i * runs.pitch, place, runs.length);
    }
  }
}

bool is_needed(const Home& home) {
  return (home.occupant && home.occupant->users) || (home.cell && home.cell->pending);
}

bool can_shadow(const Home& home) {
  return !home.foreign && home.loans.size() <= kMostLoans &&
         std::ranges::all_of(home.loans, [](const Loan& loan) { return loan.runs.count != 0; });
}

void take_shadow(Context& context, const std::shared_ptr<Home>& home) {
  drop_shadow(context, *home);
  if (!home->lent() || !can_shadow(*home) || !is_needed(*home)) return;
  Shadow shadow{home->buffer.contents(false).data(), {}, {}};
  for (const Loan& loan : home->loans) shadow.runs.push_back(loan.runs);
  for_each_run(shadow, [&](std::uint64_t from, std::uint64_t, std::uint64_t length) {
    shadow.bytes.insert(shadow.bytes.end(), shadow.memory + from, shadow.memory + from + length);
  });
  drop_shadow(context, *home);  // Another thread may have taken one during the wait.
  home->shadow = std::move(shadow);
  context.shadowed.push_back(home);
}

/// Computes a cell's pending writes, none of which is to shadowed bytes, around those bytes.
void write_around(const CellRef& cell, const Shadow& shadow) {
  struct Away {
    Cell& cell;
    std::shared_ptr<Home> home = std::move(cell.home);
    ~Away() { cell.home = std::move(home); }
  } away{*cell};
  evaluate({&cell, 1}, Demand::alone);
  std::vector<std::pair<std::uint64_t, std::uint64_t>> kept{{cell->node->nbytes, 0}};
  for_each_run(shadow, [&](auto from, auto, auto length) { kept.emplace_back(from, length); });
  std::ranges::sort(kept);
  const bindings::SignalsHeld whole_move;
  std::uint64_t next = 0;
  for (const auto& [from, length] : kept) {
    if (next < from) cell->node->data->read({shadow.memory + next, from - next}, next);
    next = std::max(next, from + length);
  }
}

void catch_up(Context& context, const std::shared_ptr<Home> home) {
  if (!home->shadow) return;
  if (!is_needed(*home)) return drop_shadow(context, *home);
  bool same = true;
  for_each_run(*home->shadow, [&](auto from, auto place, auto length) {
    same = same && !std::memcmp(home->shadow->memory + from, &home->shadow->bytes[place], length);
  });
  if (same) return;

  const Untraced untraced;
  const Turn turn(context);
  if (!home->shadow) return;
  const Shadow shadow = *home->shadow;
  const CellRef cell(home->cell);
  ++context.runs;
  if (const Ref old = home->occupant) {
    const bindings::SignalsHeld whole_move;
    evict(context, *home);
    for_each_run(shadow, [&](auto from, auto place, auto length) {
      old->data->write({&shadow.bytes[place], length}, from);
    });
    home->buffer.wait();
  }
  if (!cell.is_valid()) return drop_shadow(context, *home);
  // If this fails, the shadow stays, and the next operation tries again.
  if (cell->pending) {
    std::erase(context.shadowed, home);
    try {
      write_around(cell, shadow);
    } catch (...) {
      context.shadowed.push_back(home);
      throw;
    }
  }
  drop_shadow(context, *home);
  succeed(*cell);
}

/// Whether a write between `before` and the cell's node may be to lent bytes.
bool writes_lent_bytes(const Cell& cell, const Node* before) {
  std::vector<std::pair<nb::object, nb::object>> writes;
  for (const Node* node = cell.node.get(); node != before; node = node->inputs[0].get()) {
    if (node->role != Role::write) return true;
    writes.emplace_back(node->op, node->dtype);
  }
  const std::vector<Loan> loans = writes.empty() ? std::vector<Loan>() : cell.home->loans;
  for (const auto& [op, dtype] : writes) {
    for (const Loan& loan : loans) {
      if (nb::cast<bool>(loan.is_written_by(op, dtype))) return true;
    }
  }
  return false;
}

}  // namespace

void catch_up(Cell& cell) {
  if (cell.home && cell.home->shadow) catch_up(*cell.context, cell.home);
}

void catch_up(Context& context) {
  for (const auto& home : std::vector(context.shadowed)) catch_up(context, home);
}

bool may_defer(std::span<const CellRef> used, Vector<Ref> before) {
  if (!tapes.empty() || this_thread.recording) return false;
  for (std::size_t i = 0; i < used.size(); ++i) {
    if (!used[i]->lent()) continue;
    if (!can_shadow(*used[i]->home) || writes_lent_bytes(*used[i], before[i].get())) return false;
  }
  for (const CellRef& cell : used) {
    if (cell->lent() && !cell->home->shadow) take_shadow(*cell->context, cell->home);
  }
  return true;
}

Borrowed::Borrowed(std::span<Cell* const> cells) {
  for (Cell* cell : cells) {
    if (this_thread.trace || !cell->lent()) continue;
    catch_up(*cell);
    lent_.emplace_back(cell);
  }
  for (const CellRef& cell : lent_) before_.push_back(cell->node);
}

void drop_shadow(Context& context, Home& home) {
  if (!home.shadow) return;
  home.shadow.reset();
  std::erase_if(context.shadowed, [&](const auto& each) { return each.get() == &home; });
}

void end_shadows() {
  const Untraced untraced;
  for (std::size_t i = 0; i < contexts.size(); ++i) {
    Context& context = *contexts[i];
    for (const auto& home : std::vector(context.shadowed)) {
      catch_up(context, home);
      if (const CellRef cell(home->cell); cell.is_valid()) {
        expose(*cell, Access::lend);
      } else {
        evict(context, *home);
      }
      drop_shadow(context, *home);
      home->buffer.wait();
    }
  }
}

Unshadowed::Unshadowed(Context& context)
    : context_(context), homes_(std::exchange(context.shadowed, {})) {
  for (const auto& home : homes_) home->shadow.reset();
}

void Unshadowed::wait() const {
  for (const auto& home : homes_) home->buffer.wait();
}

Unshadowed::~Unshadowed() {
  for (const auto& home : homes_) {
    try {
      take_shadow(context_, home);
    } catch (...) {
      // Its bytes are spoiled, which whatever reads them will be told.
    }
  }
}

}  // namespace metalcore::graph
