#include "graph/formula.h"

#include <algorithm>

#include "graph/evaluate.h"
#include "graph/layout.h"
#include "graph/loans.h"

namespace metalcore::graph {
namespace {

/// The type of the elementwise primitives, and a function that makes the update of a region.
nb::handle apply_type, update_of;

/// The dense layout that two dense ones broadcast to, or null.
nb::object broadcast(nb::handle a, nb::handle b) {
  if (as_layout(a).rank() < as_layout(b).rank()) std::swap(a, b);
  const Axes longer = as_layout(a).shape(), shorter = as_layout(b).shape();
  if (a.is(b) || shorter.empty()) return nb::borrow(a);
  Integers shape(longer.begin(), longer.end());
  for (std::size_t back = 1; back <= shorter.size(); ++back) {
    std::int64_t& extent = shape.end()[-back];
    if (extent == 1) extent = shorter.end()[-back];
    if (extent != shorter.end()[-back] && shorter.end()[-back] != 1) return {};
  }
  return dense(shape);
}

const View& view_of(PyObject* array) { return *reinterpret_cast<View*>(array); }

}  // namespace

nb::object Formula::model_of(nb::handle given, Trace& trace) {
  const View& view = view_of(given.ptr());
  const nb::object layout = dense(Integers(as_layout(view.layout).rank() ? 1 : 0, 2));
  const nb::handle dtype = view.dtype;
  const auto nbytes = as_layout(layout).size * nb::cast<std::uint64_t>(dtype.attr("itemsize"));
  Context& context = *view.cell->context;
  const Kind kind{Role::placeholder, {}, layout, nb::borrow(dtype), nbytes};
  const CellRef stand_in = trace.stand_in(*new_cell(context, lone_node(context, kind)));
  return trace.arrays.emplace_back(new_view(given.type(), *stand_in, layout, dtype, view.flags));
}

Formula::Formula(const Trace& trace, nb::handle result) {
  if (trace.sees_tapes || !trace.suppliers.empty() || !trace.cuts.empty()) return;
  Node* last = nullptr;
  for (std::size_t i = 0; i < trace.stand_ins.size(); ++i) {
    const Node& node = *trace.stand_ins[i]->node;
    if (&node == trace.placeholders[i].get()) continue;
    if (last || node.inputs.size() != 2 || !node.op.equal(update_of(node.layout)) ||
        node.inputs[0].get() != trace.placeholders[i].get()) {
      return;
    }
    target_ = static_cast<int>(i);
    last = node.inputs[1].get();
  }
  if (last) {
    if (result.is(trace.arrays[target_])) returned_ = target_;
    if (returned_ < 0 && !result.is_none()) return;
  } else if (const View* view = as_view(result.ptr())) {
    last = view->cell->node.get();
    if (last->role != Role::computed || !last->layout.is(view->layout)) return;
    if (!last->dtype.is(view->dtype)) return;
    type_ = nb::borrow(result.type());
    flags_ = view->flags;
  }
  Vector<const Node*> added;
  usable_ = last && add(last, trace, added);
}

bool Formula::add(Node* node, const Trace& trace, Vector<const Node*>& added) {
  if (std::ranges::count(added, node)) return true;
  Step step{*node, {}, -1, node->number, node->nbytes / as_layout(node->layout).size};
  if (node->role == Role::placeholder) {
    const auto found = std::ranges::find(trace.placeholders, node, &Ref::get);
    step.source = static_cast<int>(found - trace.placeholders.begin());
  } else if (node->role == Role::number) {
    for (const Trace::Passed& passed : trace.parameters) {
      if (passed.node.get() != node) continue;
      step.source = static_cast<int>(conversions_.size());
      conversions_.emplace_back(passed.index, passed.conversion);
    }
  } else {
    if (node->role != Role::computed) return false;
    if (!node->op.is(copy_op) && !node->op.type().is(apply_type)) return false;
    bool shaped = false;
    for (const Ref& input : node->inputs) {
      if (!add(input.get(), trace, added)) return false;
      step.inputs.push_back(
          static_cast<int>(std::ranges::find(added, input.get()) - added.begin()));
      shaped |= input->layout.is(node->layout);
    }
    if (!shaped) return false;
  }
  steps_.push_back(std::move(step));
  added.push_back(node);
  return true;
}

nb::object Formula::follow(std::span<PyObject* const> arrays,
                           std::span<PyObject* const> numbers) const {
  if (!usable_) return {};
  Context& context = *view_of(arrays[0]).cell->context;
  // An array's layout may be assigned, so each is read once.
  Vector<nb::object> places, layouts;
  for (PyObject* array : arrays) places.push_back(nb::borrow(view_of(array).layout));
  layouts.reserve(steps_.size());
  for (const Step& step : steps_) {
    nb::object layout = step.kind.layout;
    if (step.kind.role == Role::placeholder) layout = nb::borrow(dense_like(places[step.source]));
    if (!step.inputs.empty()) layout = layouts[step.inputs[0]];
    for (const int input : step.inputs) {
      if (!(layout = broadcast(layout, layouts[input])).is_valid()) return {};
    }
    if (!as_layout(layout).size) return {};
    layouts.push_back(std::move(layout));
  }
  Kind write{Role::write, {}, {}, {}, 0};
  if (target_ >= 0) {
    const View& view = view_of(arrays[target_]);
    const nb::handle region = places[target_], shape = dense_like(region);
    const Node& old = *view.cell->node;
    if (as_layout(region).repeats() || !as_layout(region).size || !old.dtype.is(view.dtype) ||
        !broadcast(shape, layouts.back()).is(shape)) {
      return {};
    }
    if (const Step& last = steps_.back(); last.kind.role == Role::placeholder) {
      const View& value = view_of(arrays[last.source]);
      if (value.cell == view.cell && value.layout == view.layout && value.dtype == view.dtype) {
        return nb::borrow(returned_ < 0 ? Py_None : arrays[returned_]);
      }
    }
    write = {Role::write, {}, frame_of(region, old.layout), old.dtype, old.nbytes};
    write.op = update_of(region);
  }
  Vector<Number> converted;
  try {
    for (const auto& [index, convert] : conversions_) converted.push_back(convert(numbers[index]));
  } catch (const nb::python_error& raised) {
    if (!raised.matches(PyExc_Exception)) throw;
    return {};
  }
  keep_bounds(context);
  Vector<Cell*> cells;
  for (PyObject* array : arrays) cells.push_back(&resolved(*view_of(array).cell));
  Borrowed borrowed(cells);

  // No Python runs from here until the cell has its value.
  CellRef cell;
  {
    Vector<Ref> nodes;
    nodes.reserve(steps_.size());
    for (const Step& step : steps_) {
      Kind kind = step.kind;
      kind.layout = std::move(layouts[nodes.size()]);
      kind.nbytes = as_layout(kind.layout).size * step.width;
      Vector<Ref> inputs;
      if (kind.role == Role::number) {
        nodes.push_back(lone_node(context, kind));
        nodes.back()->number = step.source < 0 ? step.number : converted[step.source];
        continue;
      }
      if (kind.role == Role::placeholder) {
        const Ref& whole = cells[step.source]->current();
        if (whole->layout.is(places[step.source]) && whole->dtype.is(kind.dtype)) {
          nodes.push_back(whole);
          continue;
        }
        kind.role = Role::computed, kind.op = places[step.source];
        inputs.push_back(whole);
      }
      for (const int input : step.inputs) inputs.push_back(nodes[input]);
      nodes.push_back(operation_node(context, kind, std::move(inputs)));
    }
    if (target_ < 0) {
      cell = new_cell(context, nodes.back());
    } else {
      cell = cells[target_];
      cell->set(operation_node(context, write, {cell->current(), nodes.back()}));
    }
  }
  nb::object result = target_ < 0
                          ? new_view(type_, *cell, cell->node->layout, cell->node->dtype, flags_)
                          : nb::borrow(returned_ < 0 ? Py_None : arrays[returned_]);
  if (borrowed.is_urgent()) finish({&cell, 1});
  return result;
}

void bind_formulas(nb::module_& module) {
  module.def("know_formulas", [](nb::object apply, nb::object update) {
    apply_type = apply.release();
    update_of = update.release();
  });
}

}  // namespace metalcore::graph
