#include "graph/cell.h"

#include <structmember.h>

#include "bindings/bindings.h"
#include "graph/evaluate.h"
#include "graph/layout.h"
#include "graph/trace.h"

namespace metalcore::graph {

const Ref& Cell::current() {
  if (home && !home->pinned && !pending && !home->lent()) {
    node->home = nullptr;
    std::exchange(home, nullptr)->cell = nullptr;
  }
  if (this_thread.recording && node->role == Role::data && !pending && !trace) {
    settle_in().pinned = true;
  }
  return node;
}

void Cell::set(Ref value) {
  if (!tapes.empty() && node) check_write_on_tapes(*this, *value);
  if (value->holder) {
    const Kind copy{Role::computed, nb::borrow(copy_op), value->layout, value->dtype,
                    value->nbytes};
    value = lone_node(*context, copy, {value});
    note_on_tapes(*value);
  }
  unlist();
  if (node) node->holder = nullptr;
  value->holder = this;
  std::swap(node, value);
  failed = false;
  if (trace || node->role == Role::data) return;
  pending = true;
  written_at = next_serial();
  writer = &this_thread;
  recording = this_thread.recording;
  after = nullptr;
  before = std::exchange(context->last, this);
  (before ? before->after : context->first) = this;
  context->pending_bytes += node->nbytes;
}

void Cell::unlist() {
  if (!std::exchange(pending, false)) return;
  (before ? before->after : context->first) = after;
  (after ? after->before : context->last) = before;
  context->pending_bytes -= node->nbytes;
}

Home& Cell::settle_in() {
  if (!home) {
    node->home = home = std::make_shared<Home>(*node->data);
    home->occupant = node.get();
    home->cell = this;
  }
  return *home;
}

CellRef new_cell(Context& context, Ref node) {
  Cell* cell = PyObject_New(Cell, cell_type);
  if (!cell) throw nb::python_error();
  const CellRef result(cell);
  Py_DECREF(cell);
  new (&cell->node) Ref();
  new (&cell->home) std::shared_ptr<Home>();
  context.self.inc_ref();
  cell->context = &context;
  cell->scattered = false;
  cell->born = next_serial();
  cell->pending = false;
  cell->trace = this_thread.trace ? this_thread.trace->serial : 0;
  cell->set(std::move(node));
  return result;
}

nb::object new_view(nb::handle type, Cell& cell, nb::handle layout, nb::handle dtype, int flags) {
  auto* const python_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  nb::object result = nb::steal(python_type->tp_alloc(python_type, 0));
  if (!result.is_valid()) throw nb::python_error();
  auto& view = *reinterpret_cast<View*>(result.ptr());
  Py_INCREF(&cell);
  view.cell = &cell;
  view.layout = layout.inc_ref().ptr();
  view.dtype = dtype.inc_ref().ptr();
  view.flags = static_cast<unsigned char>(flags);
  return result;
}

namespace {

Cell& cell_of(PyObject* object) { return *reinterpret_cast<Cell*>(object); }

void free_object(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  type->tp_free(self);
  Py_DECREF(type);
}

void free_cell(PyObject* self) {
  Cell& cell = cell_of(self);
  cell.unlist();
  if (Node* node = cell.node.get()) {
    node->holder = nullptr;
    if (node->role == Role::data && node->users && !cell.trace && !node->retained) {
      node->retained = true;
      cell.context->retained_bytes += node->nbytes;
    }
  }
  if (cell.home) cell.home->cell = nullptr;
  std::destroy_at(&cell.node);
  std::destroy_at(&cell.home);
  cell.context->self.dec_ref();
  free_object(self);
}

template <Access access>
PyObject* memory_of(PyObject* self, PyObject*) {
  return guarded([&] { return cell_of(self).context->to_python(expose(cell_of(self), access)); });
}

PyObject* lend(PyObject* self, PyObject* arguments) {
  PyObject *borrower, *part;
  if (!PyArg_ParseTuple(arguments, "OO", &borrower, &part)) return nullptr;
  return guarded([&] {
    Cell& cell = cell_of(self);
    Loan loan{borrower == Py_None ? nb::object() : nb::weakref(borrower), {}, {}};
    if (const nb::handle runs = part; !runs.is_none()) {
      const auto at = [&](int place) { return nb::cast<std::uint64_t>(runs[place]); };
      loan.runs = {at(0), at(1), at(2), at(3)};
      loan.is_written_by = runs.attr("is_written_by");
    }
    expose(cell, Access::lend);
    Home& home = cell.settle_in();
    home.lent();
    if (loan.borrower.is_valid()) {
      home.loans.push_back(std::move(loan));
    } else {
      home.foreign = true;
      home.token = home.buffer.lend();
    }
    return nb::none();
  });
}

PyObject* copied_from(PyObject* self, PyObject*) {
  return guarded([&]() -> nb::object {
    const Cell& cell = cell_of(self);
    const Node* node = cell.node.get();
    check_use_on_tapes(cell, "host");
    // While work is being queued, data may have no values yet.
    if (cell.context->depth) return nb::none();
    if (cell.trace || !node->op.is(copy_op) || node->role != Role::computed) return nb::none();
    const Node* source = node->inputs[0].get();
    if (!source->layout.is(node->layout) || !source->dtype.is(node->dtype)) return nb::none();
    nb::object layout = source->layout;
    if (source->op.is_valid() && source->op.type().is(layout.type())) {
      layout = source->op;
      source = source->inputs[0].get();
    }
    if (!source->data || (source->home && source->home->shadow)) return nb::none();
    return nb::make_tuple(cell.context->to_python(*source->data), layout);
  });
}

PyObject* note_scatter(PyObject* self, PyObject*) {
  cell_of(self).scattered = true;
  Py_RETURN_NONE;
}

PyMethodDef cell_methods[] = {
    {"note_scatter", note_scatter, METH_NOARGS, "Sets `scattered`."},
    {"copied_from", copied_from, METH_NOARGS,
     "The memory and layout of which it is a pending copy, or None."},
    {"peek", memory_of<Access::peek>, METH_NOARGS, "Its memory, to be read at once."},
    {"reading", memory_of<Access::read>, METH_NOARGS, "Its memory, which it keeps from now on."},
    {"writing", memory_of<Access::write>, METH_NOARGS, "The same, with nothing left to read it."},
    {"lend", lend, METH_VARARGS,
     "Others use the memory, or the host these runs of it, while the borrower lives; for good with "
     "None."},
    {},
};

template <auto read>
PyObject* attribute(PyObject* self, void*) {
  return guarded([&] { return nb::borrow(read(cell_of(self))); });
}

nb::handle device_of(Cell& cell) { return cell.context->owner; }
nb::handle layout_of(Cell& cell) { return cell.node->layout; }
nb::handle dtype_of(Cell& cell) { return cell.node->dtype; }
nb::handle is_lent(Cell& cell) { return cell.lent() ? Py_True : Py_False; }
nb::handle is_pending(Cell& cell) { return cell.pending ? Py_True : Py_False; }

nb::handle was_scattered(Cell& cell) { return cell.scattered ? Py_True : Py_False; }

PyObject* version_of(PyObject* self, void*) {
  const Cell& cell = cell_of(self);
  return PyLong_FromUnsignedLongLong(cell.home || this_thread.recording ? 0 : cell.node->serial);
}

PyGetSetDef cell_attributes[] = {
    {"version", version_of, nullptr, "Changes with its value. 0 if others can change that.",
     nullptr},
    {"scattered", attribute<was_scattered>, nullptr, nullptr, nullptr},
    {"device", attribute<device_of>, nullptr, nullptr, nullptr},
    {"layout", attribute<layout_of>, nullptr, nullptr, nullptr},
    {"dtype", attribute<dtype_of>, nullptr, nullptr, nullptr},
    {"lent", attribute<is_lent>, nullptr, nullptr, nullptr},
    {"pending", attribute<is_pending>, nullptr, nullptr, nullptr},
    {},
};

PyObject* make_view(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
  PyObject *cell, *layout, *dtype;
  int flags = 0;
  if (!PyTuple_GET_SIZE(arguments) || !Py_IS_TYPE(PyTuple_GET_ITEM(arguments, 0), cell_type)) {
    const nb::object make =
        nb::steal(PyObject_GetAttrString(reinterpret_cast<PyObject*>(type), "_unset"));
    return make.is_valid() ? PyObject_Call(make.ptr(), arguments, keywords) : nullptr;
  }
  if (!PyArg_ParseTuple(arguments, "OOO|i", &cell, &layout, &dtype, &flags)) return nullptr;
  return guarded([&] {
    require_layout(layout);
    return new_view(reinterpret_cast<PyObject*>(type), cell_of(cell), layout, dtype, flags);
  });
}

void free_view(PyObject* self) {
  auto& view = *reinterpret_cast<View*>(self);
  if (view.weak_references) PyObject_ClearWeakRefs(self);
  Py_XDECREF(view.cell);
  Py_XDECREF(view.layout);
  Py_XDECREF(view.dtype);
  free_object(self);
}

PyMemberDef view_members[] = {
    {"_cell", T_OBJECT_EX, offsetof(View, cell), READONLY, nullptr},
    {"_layout", T_OBJECT_EX, offsetof(View, layout), 0, nullptr},
    {"dtype", T_OBJECT_EX, offsetof(View, dtype), READONLY, "The type of the elements."},
    {"_flags", T_UBYTE, offsetof(View, flags), 0, nullptr},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(View, weak_references), READONLY, nullptr},
    {},
};

}  // namespace

PyTypeObject* add_type(nb::module_& module, const char* name, PyType_Spec spec) {
  PyObject* type = PyType_FromSpec(&spec);
  if (!type) throw nb::python_error();
  module.attr(name) = nb::handle(type);
  return reinterpret_cast<PyTypeObject*>(type);
}

void bind_cells(nb::module_& module) {
  PyType_Slot cell_slots[] = {{Py_tp_dealloc, reinterpret_cast<void*>(free_cell)},
                              {Py_tp_methods, cell_methods},
                              {Py_tp_getset, cell_attributes},
                              {}};
  cell_type = add_type(module, "Cell",
                       {"metalcore._core.Cell", sizeof(Cell), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, cell_slots});
  PyType_Slot view_slots[] = {{Py_tp_new, reinterpret_cast<void*>(make_view)},
                              {Py_tp_dealloc, reinterpret_cast<void*>(free_view)},
                              {Py_tp_members, view_members},
                              {}};
  view_type = add_type(module, "ViewBase",
                       {"metalcore._core.ViewBase", sizeof(View), 0,
                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, view_slots});
}

}  // namespace metalcore::graph
