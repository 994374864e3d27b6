#include "graph/recipe.h"

#include <algorithm>

#include "graph/evaluate.h"
#include "graph/loans.h"

namespace metalcore::graph {

Recipe::Result Recipe::describe(nb::handle object, const Trace& trace, Vector<Cell*>& cells) {
  PyObject* const given = object.ptr();
  Result result;
  result.object = nb::borrow(object.type());
  const auto argument = std::ranges::find(trace.arrays, given, &nb::object::ptr);
  if (argument != trace.arrays.end()) {
    result.is = Result::argument;
    result.cell = static_cast<int>(argument - trace.arrays.begin());
  } else if (const View* view = as_view(given)) {
    Cell* const cell = view->cell;
    if (cell->trace != trace.serial) stop_trace();
    result.is = Result::array;
    result.cell = static_cast<int>(std::ranges::find(cells, cell) - cells.begin());
    if (static_cast<std::size_t>(result.cell) == cells.size()) cells.push_back(cell);
    result.flags = view->flags;
    result.layout = nb::borrow(view->layout);
    result.dtype = nb::borrow(view->dtype);
  } else if (PyTuple_CheckExact(given) || PyList_CheckExact(given) || PyDict_CheckExact(given)) {
    result.is = Result::container;
    for (const nb::handle item : object) {
      result.items.push_back(describe(item, trace, cells));
      if (PyDict_CheckExact(given)) result.items.push_back(describe(object[item], trace, cells));
    }
  } else if (given == Py_None || given == Py_NotImplemented || PyLong_Check(given) ||
             PyFloat_Check(given) || PyUnicode_Check(given)) {
    result.object = nb::borrow(object);
  } else {
    stop_trace();
  }
  return result;
}

Recipe::Recipe(const Trace& trace, nb::handle result) {
  Vector<Cell*> cells;
  for (const CellRef& cell : trace.stand_ins) cells.push_back(cell.get());
  result_ = describe(result, trace, cells);
  for (std::size_t i = trace.argument_count; i < trace.cells.size(); ++i) {
    const Node& node = *trace.placeholders[i];
    captured_.push_back({trace.cells[i], node.layout, node.dtype});
  }

  const std::uint64_t mark = next_serial();
  Vector<Node*> nodes;
  const auto visit = [&](Node* node) {
    if (std::exchange(node->mark, mark) != mark) nodes.push_back(node), node->seen = -1;
  };
  const auto changed = [&](std::size_t i) {
    return i >= trace.cells.size() || cells[i]->node.get() != trace.placeholders[i].get();
  };
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (changed(i)) visit(cells[i]->node.get());
  }
  for (std::size_t next = 0; next < nodes.size(); ++next) {
    for (const Ref& input : nodes[next]->inputs) visit(input.get());
  }
  for (std::size_t i = 0; i < trace.placeholders.size(); ++i) {
    trace.placeholders[i]->seen = static_cast<int>(i);
  }
  for (const Trace::Passed& passed : trace.parameters) {
    passed.node->seen = static_cast<int>(conversions_.size());
    conversions_.emplace_back(passed.index, passed.conversion);
  }
  std::ranges::sort(nodes, {}, &Node::serial);
  for (Node* node : nodes) {
    node->slot = static_cast<int>(steps_.size());
    Step& step = steps_.emplace_back(Step{*node, {}, node->seen, node->number, {}});
    for (const Ref& input : node->inputs) step.inputs.push_back(input->slot);
    // As a user, the recipe keeps a constant's memory from being written.
    if (node->role == Role::data) step.constant = node, ++node->users;
  }
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (changed(i)) values_.emplace_back(i, cells[i]->node->slot);
    if (cells[i]->scattered) scattered_.push_back(static_cast<int>(i));
  }
  if (!trace.cuts.empty()) place_cuts(trace, nodes);
  suppliers_ = trace.suppliers;
  sees_tapes_ = trace.sees_tapes;
  usable_ = true;
}

void Recipe::place_cuts(const Trace& trace, std::span<Node* const> nodes) {
  for (const std::uint64_t serial : trace.cuts) {
    const std::size_t before =
        std::ranges::lower_bound(nodes, serial, {}, &Node::serial) - nodes.begin();
    const bool repeated = !cuts_.empty() && cuts_.back().before == before;
    if (before < nodes.size() && !repeated) cuts_.push_back({before, {}, {}});
  }
  std::vector<std::size_t> last_read(steps_.size());
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    for (const int input : steps_[i].inputs) last_read[input] = i;
  }
  for (const auto& [cell, step] : values_) last_read[step] = steps_.size();
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    const auto next = std::ranges::upper_bound(cuts_, i, {}, &Cut::before);
    const auto last = std::ranges::upper_bound(cuts_, last_read[i], {}, &Cut::before);
    if (next != last && steps_[i].kind.op.is_valid()) next->live.push_back(static_cast<int>(i));
    if (last != cuts_.end()) last->dead.push_back(static_cast<int>(i));
  }
}

void Recipe::queue_until(const Cut& cut, std::span<Ref> nodes, std::span<CellRef> holders) const {
  if (this_thread.trace) return this_thread.trace->cut();
  for (const int step : cut.dead) nodes[step] = {}, holders[step] = {};
  Vector<CellRef> wanted;
  for (const int step : cut.live) {
    Node& node = *nodes[step];
    holders[step] = node.holder ? CellRef(node.holder) : new_cell(node.context, &node);
    const Kind& kind = steps_[step].kind;
    if (!kind.op.type().is(kind.layout.type())) wanted.push_back(holders[step]);
  }
  evaluate(wanted, Demand::bounded);
}

Recipe::~Recipe() {
  for (const Step& step : steps_) {
    if (step.constant) --step.constant->users;
  }
}

nb::object Recipe::build(const Result& result, std::span<const CellRef> cells,
                         std::span<PyObject* const> arrays) {
  if (result.is == Result::constant) return result.object;
  if (result.is == Result::argument) return nb::borrow(arrays[result.cell]);
  if (result.is == Result::array) {
    return new_view(result.object, *cells[result.cell], result.layout, result.dtype, result.flags);
  }
  nb::list items;
  for (const Result& item : result.items) items.append(build(item, cells, arrays));
  if (!result.object.is(nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type)))) {
    return result.object(items);
  }
  nb::dict pairs;
  for (std::size_t i = 0; i < items.size(); i += 2) pairs[nb::object(items[i])] = items[i + 1];
  return pairs;
}

nb::object Recipe::follow(std::span<Cell* const> given, std::span<PyObject* const> arrays,
                          std::span<PyObject* const> numbers) const {
  if (!usable_) return {};
  if (Trace* outer = this_thread.trace) {
    if (!suppliers_.empty()) return {};
    outer->sees_tapes |= sees_tapes_;
  }
  Context& context = *given[0]->context;
  if (!steps_.empty()) keep_bounds(context);
  if (!context.shadowed.empty() && !steps_.empty() && !this_thread.trace) {
    for (Cell* cell : given) catch_up(*cell);
    for (const Captured& each : captured_) catch_up(*each.cell);
  }

  Vector<CellRef> cells;
  cells.reserve(given.size() + captured_.size() + values_.size());
  for (Cell* cell : given) cells.emplace_back(&resolved(*cell));
  for (const auto& [cell, layout, dtype] : captured_) {
    const Node& node = *cells.emplace_back(&resolved(*cell))->node;
    const bool aliased = std::ranges::find(given, cell.get()) != given.end();
    if (aliased || cell->context != &context) return {};
    if (!node.layout.is(layout) || !node.dtype.is(dtype)) return {};
  }
  Vector<nb::object> supplied;
  for (const nb::object& supplier : suppliers_) {
    for (const nb::handle number : supplier()) supplied.push_back(nb::borrow(number));
  }
  Vector<Number> converted;
  try {
    for (const auto& [place, convert] : conversions_) {
      const std::size_t index = place;
      converted.push_back(convert(
          index < numbers.size() ? numbers[index] : supplied.at(index - numbers.size()).ptr()));
    }
  } catch (const nb::python_error& raised) {
    if (!raised.matches(PyExc_Exception) || !supplied.empty()) throw;
    return {};
  }

  // But for cuts, no Python runs from here until every cell has its value.
  Vector<CellRef> lent;
  Vector<Ref> before;
  for (const CellRef& cell : cells) {
    if (!steps_.empty() && cell->lent()) lent.push_back(cell), before.push_back(cell->node);
  }
  {
    Vector<Ref> nodes;
    nodes.reserve(steps_.size());
    Vector<CellRef> holders(cuts_.empty() ? 0 : steps_.size());
    auto cut = cuts_.begin();
    for (const Step& step : steps_) {
      if (cut != cuts_.end() && cut->before == nodes.size()) queue_until(*cut++, nodes, holders);
      if (step.kind.role == Role::placeholder) {
        const Node& node = *nodes.emplace_back(cells[step.source]->current());
        if (!node.layout.is(step.kind.layout) || !node.dtype.is(step.kind.dtype)) return {};
      } else if (step.kind.role == Role::data) {
        nodes.push_back(step.constant);
      } else if (step.kind.role == Role::number) {
        nodes.push_back(lone_node(context, step.kind));
        nodes.back()->number = step.source < 0 ? step.number : converted[step.source];
      } else {
        Vector<Ref> inputs;
        inputs.reserve(step.inputs.size());
        for (const int input : step.inputs) inputs.push_back(nodes[input]);
        nodes.push_back(operation_node(context, step.kind, std::move(inputs)));
      }
    }
    holders.clear();
    for (const auto& [cell, step] : values_) {
      Ref node = nodes[step];
      const bool is_new = static_cast<std::size_t>(cell) >= cells.size();
      if (node->role == Role::data && !(is_new && steps_[step].kind.op.is_valid())) {
        const Kind copy{Role::computed, nb::borrow(copy_op), node->layout, node->dtype,
                        node->nbytes};
        node = operation_node(context, copy, {node});
      }
      if (is_new) {
        cells.push_back(new_cell(context, std::move(node)));
      } else {
        cells[cell]->set(std::move(node));
      }
    }
  }
  for (const int cell : scattered_) cells[cell]->scattered = true;
  if (!lent.empty() && !may_defer(lent, std::move(before))) {
    Vector<CellRef> changed;
    for (const auto& [cell, step] : values_) changed.push_back(cells[cell]);
    finish(changed);
  }
  return build(result_, cells, arrays);
}

}  // namespace metalcore::graph
