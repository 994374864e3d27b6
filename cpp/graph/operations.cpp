// What `metalcore.graph` calls to make nodes and to have them computed.
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings/bindings.h"
#include "graph/evaluate.h"
#include "graph/formula.h"
#include "graph/layout.h"
#include "graph/loans.h"
#include "graph/memo.h"
#include "graph/stepwise.h"
#include "graph/trace.h"

namespace metalcore::graph {
namespace {

Kind kind_of(Role role, nb::handle op, nb::handle layout, nb::handle dtype) {
  static PyObject* const itemsize = PyUnicode_InternFromString("itemsize");
  const auto nbytes = require_layout(layout).size *
                      nb::cast<std::uint64_t>(nb::getattr(dtype, nb::handle(itemsize)));
  return {role, nb::borrow(op), nb::borrow(layout), nb::borrow(dtype), nbytes};
}

View& require_view(nb::handle object) {
  View* view = as_view(object.ptr());
  if (!view) throw nb::type_error("expected an array");
  return *view;
}

/// The inputs of a node: views, and numbers as (dtype, layout, code, packer, value).
class Operands {
 public:
  Operands(Context& context, const nb::tuple& given, Cell* target) : context_(context) {
    if (target) cells_.push_back(target);
    for (const nb::handle operand : given) {
      if (const View* view = as_view(operand.ptr())) cells_.push_back(view->cell);
    }
    for (const Cell* cell : cells_) {
      if (cell->context != &context) throw nb::value_error("expected arrays on one device");
    }
    if (beside_trace(cells_)) untraced_.emplace();
    for (const nb::handle operand : given) {
      if (const View* view = as_view(operand.ptr())) {
        const nb::handle layout = view->layout;
        items_.push_back(
            {view, kind_of(Role::computed, layout, dense_like(layout), view->dtype), {}});
      } else {
        items_.push_back({nullptr, {}, number(operand)});
      }
    }
    keep_bounds(context);
    borrowed_.emplace(cells_);
  }

  /// Runs no Python.
  void add_to(Vector<Ref>& inputs) const {
    for (const auto& [view, kind, constant] : items_) {
      Ref node = view ? resolved(*view->cell).current() : constant;
      if (view && !(node->layout.is(kind.op) && node->dtype.is(kind.dtype))) {
        node = operation_node(context_, kind, {node});
      }
      inputs.push_back(std::move(node));
    }
  }

  /// After the operation: whether lent memory keeps it from staying pending.
  bool urgent() { return borrowed_->is_urgent(); }

 private:
  Ref number(nb::handle operand) const {
    Ref node = lone_node(context_, kind_of(Role::number, {}, operand[1], operand[0]));
    const Conversion conversion{nb::cast<char>(operand[2]), operand[3]};
    const nb::object value = operand[4];
    if (!nb::isinstance<PassedNumber>(value)) {
      node->number = conversion(value);
    } else if (this_thread.trace) {
      this_thread.trace->parameters.push_back(
          {node, nb::cast<PassedNumber&>(value).index, conversion});
    } else {
      stop_trace();
    }
    return node;
  }

  struct Item {
    const View* view;
    Kind kind;
    Ref constant;
  };

  Context& context_;
  std::optional<Untraced> untraced_;
  Vector<Cell*> cells_;
  std::optional<Borrowed> borrowed_;
  std::vector<Item> items_;
};

nb::object make(Context& context, nb::handle op, nb::handle layout, nb::handle dtype,
                const nb::tuple& given) {
  const Kind kind = kind_of(Role::computed, op, layout, dtype);
  Operands operands(context, given, nullptr);
  Vector<Ref> inputs;
  operands.add_to(inputs);
  const CellRef cell = new_cell(context, operation_node(context, kind, std::move(inputs)));
  if (operands.urgent()) finish({&cell, 1});
  return cell;
}

void write(nb::handle target, nb::handle op, nb::handle layout, nb::handle dtype,
           const nb::tuple& given) {
  Cell& named = *require_view(target).cell;
  const Kind kind = kind_of(Role::write, op, layout, dtype);
  if (kind.nbytes != named.node->nbytes) throw nb::value_error("expected the size of the cell");
  Operands operands(*named.context, given, &named);
  const CellRef cell(&resolved(named));
  Vector<Ref> inputs{cell->current()};
  operands.add_to(inputs);
  cell->set(operation_node(*cell->context, kind, std::move(inputs)));
  if (operands.urgent()) finish({&cell, 1});
}

nb::object hold(Context& context, const Buffer& buffer, nb::handle layout, nb::handle dtype,
                bool known_to_others) {
  if (this_thread.trace && (known_to_others || !this_thread.trace->captures)) stop_trace();
  Ref node = lone_node(context, kind_of(Role::data, {}, layout, dtype));
  node->data = buffer.slice(0, node->nbytes);
  node->data->set_element(Scalar::untyped);
  const CellRef cell = new_cell(context, std::move(node));
  if (known_to_others || (this_thread.recording && !cell->trace)) cell->settle_in().pinned = true;
  return cell;
}

void evaluate_views(const nb::args& views) {
  Vector<CellRef> cells;
  for (const nb::handle object : views) {
    const View* view = as_view(object.ptr());
    if (!view) {
      PyErr_Format(PyExc_TypeError, "eval: expected arrays, got %s",
                   Py_TYPE(object.ptr())->tp_name);
      throw nb::python_error();
    }
    require_values(*view->cell);
    if (view->cell->pending) cells.emplace_back(view->cell);
  }
  while (!cells.empty()) {
    const Context* context = cells[0]->context;
    const auto same = std::ranges::partition(
        cells, [&](const CellRef& cell) { return cell->context != context; });
    evaluate(same);
    cells.erase(same.begin(), same.end());
  }
}

void settle_all(std::uint64_t since, Demand demand) {
  // Another thread may add a context meanwhile.
  for (std::size_t i = 0; i < contexts.size(); ++i) settle(*contexts[i], false, since, demand);
}

struct InJit {
  InJit() { ++this_thread.jit_depth; }
  ~InJit() { --this_thread.jit_depth; }
};

/// Calls a function, and then queues as one program the work that it left.
nb::object batched(nb::handle function, nb::handle arguments, nb::handle keywords) {
  const bool outermost = !this_thread.jit_depth && !this_thread.trace;
  if (outermost) {
    // So that the function's graph is the same whatever came before it.
    settle_all(1, Demand::bounded);
  }
  const std::uint64_t since = next_serial();
  const InJit in_jit;
  nb::object result = nb::steal(PyObject_Call(function.ptr(), arguments.ptr(), keywords.ptr()));
  if (!result.is_valid()) throw nb::python_error();
  if (outermost) settle_all(since, Demand::in_place);
  return result;
}

/// Calls a function, and gives its result and the listing of the work that it left on each device.
nb::tuple listed(nb::handle function) {
  settle_all(0, Demand::in_place);
  const std::uint64_t since = next_serial();
  const InJit in_jit;
  const nb::object result = nb::steal(PyObject_CallNoArgs(function.ptr()));
  if (!result.is_valid()) throw nb::python_error();
  nb::list listings;
  for (Context* context : contexts) {
    const Listing listing(*context, pending_cells(*context, since), Demand::in_place);
    if (!listing.nodes.empty())
      listings.append(nb::make_tuple(context->owner, listing.to_python()));
  }
  return nb::make_tuple(result, listings);
}

}  // namespace
}  // namespace metalcore::graph

void metalcore::bindings::bind_tensors(nb::module_& module) {
  using namespace metalcore::graph;
  using namespace nb::literals;
  bind_cells(module);
  bind_formulas(module);
  bind_layouts(module);
  bind_memo(module);
  bind_steps(module);
  bind_tape(module);
  bind_trace(module);
  untraceable = PyErr_NewException("metalcore._core.Untraceable", PyExc_BaseException, nullptr);
  nb::class_<PassedNumber>(module, "PassedNumber").def_ro("type", &PassedNumber::type);
  nb::class_<Context>(module, "Context")
      .def("make", make)
      .def("hold", hold)
      .def("settle", [](Context& self, bool required) { settle(self, required); })
      .def_ro("pending_nodes", &Context::pending_nodes);
  module.def("new_context", [](nb::handle owner, const Device& device, nb::handle buffer_type,
                               nb::handle planner, nb::object copy) {
    copy_op = copy.release();
    auto* context = new Context(owner, device, buffer_type, planner);
    const nb::object result = nb::cast(context, nb::rv_policy::take_ownership);
    context->self = result;
    return result;
  });
  module.def("write", graph::write);
  module.def("evaluate", evaluate_views);
  module.def("batched", batched);
  module.def("listed", listed);
  module.def("is_tracing", [] { return this_thread.trace != nullptr; });
  module.def("needs_values", [] {
    if (this_thread.trace) stop_trace();
  });
  module.def("set_recording", [](bool on) { this_thread.recording = on ? next_serial() : 0; });
  module.def("is_recording", [] { return this_thread.recording != 0; });
  module.def("forget_recipes", forget_recipes);
  module.def("forget_programs", [] {
    for (Context* context : contexts) {
      context->programs.clear();
      context->sightings = {};
      context->step_kernel = nullptr;
    }
  });
  module.def("after_fork", [] {
    for (Context* context : contexts) {
      context->depth = 0;
      context->shadowed.clear();
      while (context->first) context->first->unlist();
    }
  });
}
