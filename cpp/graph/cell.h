// An array is a view of a cell, and a cell holds the current node.
#pragma once

#include "bindings/bindings.h"
#include "graph/context.h"

namespace metalcore::graph {

struct Cell {
  PyObject_HEAD Context* context;
  Ref node;
  std::shared_ptr<Home> home;

  bool pending;  ///< Whether it is in the context's list.
  Cell *before, *after;
  std::uint64_t born, written_at, recording;
  const ThreadState* writer;
  bool scattered;       ///< Whether it has had a write that an index out of range calls off.
  bool failed;          ///< Its value could not be computed, so it waits for its own reader.
  std::uint64_t trace;  ///< The serial of the trace in which it stands for an array, or 0.

  /// Its node, for an operation to read or to replace.
  const Ref& current();
  void set(Ref value);
  void unlist();
  bool lent() { return home && home->lent(); }
  /// Makes the memory of its value its home.
  Home& settle_in();
};

struct View {
  PyObject_HEAD Cell* cell;
  PyObject *layout, *dtype, *weak_references;
  unsigned char flags;
};

/// An owning pointer to a cell.
class CellRef : public nb::object {
 public:
  CellRef() = default;
  CellRef(Cell* cell) : nb::object(nb::borrow(reinterpret_cast<PyObject*>(cell))) {}
  Cell* get() const { return reinterpret_cast<Cell*>(ptr()); }
  Cell* operator->() const { return get(); }
  Cell& operator*() const { return *get(); }
};

inline PyTypeObject *cell_type, *view_type;
/// The operation whose value is that of its one input.
inline nb::handle copy_op;

inline View* as_view(PyObject* object) {
  return PyObject_TypeCheck(object, view_type) ? reinterpret_cast<View*>(object) : nullptr;
}

/// For a function that Python calls directly.
template <class Function>
PyObject* guarded(Function function) noexcept {
  try {
    return function().release().ptr();
  } catch (...) {
    bindings::set_python_error();
    return nullptr;
  }
}

PyTypeObject* add_type(nb::module_& module, const char* name, PyType_Spec spec);

CellRef new_cell(Context& context, Ref node);
nb::object new_view(nb::handle type, Cell& cell, nb::handle layout, nb::handle dtype, int flags);
void bind_cells(nb::module_& module);

}  // namespace metalcore::graph
