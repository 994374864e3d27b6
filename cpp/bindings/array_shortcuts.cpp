// The commonest cases of the busiest functions in python/metalcore/array, several times quicker.
//
// Python's function of the same name defines the behaviour. A shortcut either does just what that
// would, or declines, by returning a null object, before it has changed anything that can be seen.
// All decline while a graph is recorded, and those that launch while stores wait in a bundle.
#include <nanobind/stl/string.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "bindings/array_objects.h"
#include "metalcore/device.h"

namespace metalcore::bindings::arrays {
namespace {

using Handles = std::span<PyObject* const>;

constexpr std::size_t kMaxArity = 3, kMaxBindings = 31, kMaxConstantBytes = 4096;

const Objects* py;
int running;  // Shortcuts under way, which may have let go of the GIL.

nb::object checked(PyObject* result) {
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

nb::handle item(nb::handle tuple, Py_ssize_t index) { return PyTuple_GET_ITEM(tuple.ptr(), index); }
Handles items(nb::handle sequence) {
  return {PySequence_Fast_ITEMS(sequence.ptr()), static_cast<std::size_t>(Py_SIZE(sequence.ptr()))};
}
void put(nb::handle tuple, Py_ssize_t index, nb::handle value) {
  PyTuple_SET_ITEM(tuple.ptr(), index, value.inc_ref().ptr());
}

PyTypeObject* as_type(nb::handle type) { return reinterpret_cast<PyTypeObject*>(type.ptr()); }
nb::object instance(nb::handle type) { return checked(PyType_GenericAlloc(as_type(type), 0)); }
bool is_view(nb::handle object) { return PyObject_TypeCheck(object.ptr(), as_type(py->view_type)); }
bool is_read_only(nb::handle x) { return py->view.read_only(x).is(Py_True); }
bool has_loans(nb::handle storage) { return !items(py->storage.loans(storage)).empty(); }
bool same_shape(nb::handle a, nb::handle b) {
  return py->layout.shape(a).equal(py->layout.shape(b));
}

class Lock {
 public:
  Lock() { py->acquire(); }
  ~Lock() { Py_XDECREF(PyObject_CallNoArgs(py->release.ptr())); }
};

/// With no axes, it is a scalar.
nb::object view_of(nb::handle storage, nb::handle layout, nb::handle dtype) {
  nb::object array = instance(py->array_type);
  py->view.storage.set(array, storage);
  py->view.layout.set(array, layout);
  py->view.dtype.set(array, dtype);
  const nb::bool_ scalar(items(py->layout.shape(layout)).empty());
  py->view.read_only.set(array, scalar);
  py->view.scalar.set(array, scalar);
  return array;
}

/// The expression of a pending entry; `None` if it has died or been computed.
nb::object waiting(PyObject* entry) {
  const nb::object storage = checked(PyObject_CallNoArgs(entry));
  return storage.is_none() ? storage : nb::borrow(py->storage.expression(storage));
}

/// Forgets the entries at the end that no longer wait.
nb::handle trimmed_pending() {
  const nb::handle pending = py->pending(py->state);
  const Py_ssize_t size = Py_SIZE(pending.ptr());
  Py_ssize_t end = size;
  while (end > 0 && waiting(items(pending)[end - 1]).is_none()) --end;
  if (end < size) PyList_SetSlice(pending.ptr(), end, size, nullptr);
  return pending;
}

/// Whether a storage has memory that only arrays reach, and that nothing deferred reads.
bool is_free(nb::handle storage) {
  if (!py->storage.expression(storage).is_none() || has_loans(storage)) return false;
  return std::ranges::none_of(items(trimmed_pending()), [&](PyObject* entry) {
    const nb::object term = waiting(entry);
    return !term.is_none() && std::ranges::count(items(item(term, 1)), storage.ptr()) > 0;
  });
}

nb::object term_of(nb::handle x) {
  const nb::handle storage = py->view.storage(x), term = py->storage.expression(storage);
  if (term.is_none() && !has_loans(storage)) {
    const nb::object load = py->loads[py->view.dtype(x)];
    return nb::make_tuple(load, nb::make_tuple(storage), nb::make_tuple(py->view.layout(x)));
  }
  if (!term.is_none() && py->view.layout(x).is(py->storage.layout(storage)) &&
      py->view.dtype(x).is(py->form.dtype(item(term, 0))) &&
      py->storage.used_at.number(storage) == 0) {
    py->storage.used_at.set(storage, py->launches(py->state));
    return nb::borrow(term);
  }
  return py->term_of(x);
}

struct Combined {
  nb::object device, layout, term;
};

Combined combine(nb::handle operation, Handles operands) {
  Combined result;
  if (operands.size() > kMaxArity) return {};
  const nb::object name = nb::getattr(operation, py->name_name);
  PyObject* given[kMaxArity + 1] = {name.ptr()};
  std::size_t count = 1;
  for (const nb::handle operand : operands) {
    if (is_view(operand)) {
      const nb::handle device = py->storage.device(py->view.storage(operand));
      if (result.device && !result.device.is(device)) return {};
      result.device = nb::borrow(device);
      given[count++] = py->view.layout(operand).ptr();
    } else if (PySet_Contains(py->numbers.ptr(), operand.type().ptr()) != 1) {
      return {};
    }
  }
  if (!result.device) return {};
  result.layout = checked(PyObject_Vectorcall(py->result_layout.ptr(), given, count, nullptr));

  nb::object terms[kMaxArity];
  const nb::object key = checked(PyTuple_New(std::ssize(operands)));
  Py_ssize_t leaves = 0;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const nb::handle operand = operands[i];
    if (is_view(operand)) {
      terms[i] = term_of(operand);
      const bool stretched =
          py->layout.size.number(py->view.layout(operand)) < py->layout.size.number(result.layout);
      if (stretched && py->form.cost.number(item(terms[i], 0)) >= py->worth_keeping) return {};
    }
    put(key, i, terms[i] ? item(terms[i], 0) : operand.type());
    leaves += terms[i] ? Py_SIZE(item(terms[i], 1).ptr()) : 1;
  }
  const nb::object rules = nb::getattr(operation, py->rules_name);
  const nb::object rule = nb::borrow(PyDict_GetItem(rules.ptr(), key.ptr()));
  if (!rule || py->form.urgent(item(rule, 0)).is(Py_True)) return {};

  const nb::object sources = checked(PyTuple_New(leaves)), layouts = checked(PyTuple_New(leaves));
  Py_ssize_t at = 0;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (terms[i]) {
      for (Py_ssize_t leaf = 0; leaf < Py_SIZE(item(terms[i], 1).ptr()); ++leaf, ++at) {
        put(sources, at, item(item(terms[i], 1), leaf));
        put(layouts, at, item(item(terms[i], 2), leaf));
      }
      continue;
    }
    const auto data = nb::steal(PyObject_CallOneArg(item(item(rule, 1), i).ptr(), operands[i]));
    if (!data) {
      if (!PyErr_ExceptionMatches(PyExc_OverflowError)) throw nb::python_error();
      return PyErr_Clear(), Combined{};
    }
    const nb::object constant = instance(py->constant_type);
    py->constant_data.set(constant, data);
    put(sources, at, constant);
    put(layouts, at++, py->scalar);
  }
  result.term = nb::make_tuple(item(rule, 0), sources, layouts);
  return result;
}

nb::object deferred(nb::handle operation, Handles operands) {
  const Lock lock;
  const auto [device, layout, term] = combine(operation, operands);
  if (!term) return {};
  const nb::handle dtype = py->form.dtype(item(term, 0)), pending = trimmed_pending();
  if (Py_SIZE(pending.ptr()) > 2 * py->max_pending ||
      py->allocated.number(py->state) > py->sweep_bytes) {
    return view_of(py->defer(device, layout, term), layout, dtype);
  }
  const nb::object storage = instance(py->storage_type);
  py->storage.device.set(storage, device);
  py->storage.layout.set(storage, layout);
  py->storage.expression.set(storage, term);
  py->storage.loans.set(storage, nb::tuple());
  py->storage.used_at.set(storage, nb::int_(0));
  nb::borrow<nb::list>(pending).append(nb::weakref(storage));
  return view_of(storage, layout, dtype);
}

Size3 size_of(nb::handle triple) {
  const auto axis = [&](int index) { return nb::cast<std::uint64_t>(item(triple, index)); };
  return {axis(0), axis(1), axis(2)};
}

bool launch(nb::handle target, nb::handle data, nb::handle layout, nb::handle term) {
  if (py->layout.size.number(layout) == 0) return true;
  const Handles sources = items(item(term, 1));
  const nb::object numbers = checked(PyTuple_New(std::ssize(sources)));
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const auto first = std::ranges::find(sources, sources[i]) - sources.begin();
    put(numbers, i, nb::int_(target.is(sources[i]) ? 0 : first + 1));
  }
  const nb::object plan =
      py->plan_map(py->storage.device(target), item(term, 0), layout, item(term, 2), numbers);
  if (plan.is_none()) return false;

  ArgumentReader reader;
  Argument arguments[kMaxBindings] = {reader.require(data), reader.require(item(plan, 1))};
  std::size_t count = 2, filled = 0;
  for (PyObject* leaf : items(item(plan, 2))) {
    arguments[count++] = reader.require(py->storage.data(sources[PyLong_AsSsize_t(leaf)]));
  }
  std::byte constants[kMaxConstantBytes];
  for (PyObject* leaf : items(item(plan, 3))) {
    const auto bytes = nb::borrow<nb::bytes>(py->constant_data(sources[PyLong_AsSsize_t(leaf)]));
    std::memcpy(constants + filled, bytes.data(), bytes.size());
    filled += bytes.size();
  }
  if (filled) arguments[count++] = std::span<const std::byte>(constants, filled);
  Launch shape{.grid = size_of(item(plan, 4))};
  if (!item(plan, 5).is_none()) shape.threadgroup = size_of(item(plan, 5));
  nb::inst_ptr<Kernel>(item(plan, 0))->dispatch({arguments, count}, shape);
  py->launches.set(py->state, nb::int_(py->launches.number(py->state) + 1));
  return true;
}

nb::object raw(nb::handle device, std::int64_t nbytes) {
  Buffer memory = nb::inst_ptr<Device>(nb::getattr(device, py->handle_name))->empty(nbytes);
  nb::object buffer = nb::inst_alloc(py->buffer_type);
  new (nb::inst_ptr<Buffer>(buffer)) Buffer(std::move(memory));
  nb::inst_mark_ready(buffer);
  py->buffer.device.set(buffer, device);
  py->buffer.dtype.set(buffer, nb::none());
  py->allocated.set(py->state, nb::int_(py->allocated.number(py->state) + nbytes));
  return buffer;
}

void compute(nb::handle storage) {
  const nb::object term = nb::borrow(py->storage.expression(storage));
  if (term.is_none()) return;
  const nb::handle layout = py->storage.layout(storage);
  const nb::object data =
      raw(py->storage.device(storage),
          py->layout.size.number(layout) * py->form.width.number(item(term, 0)));
  launch(storage, data, layout, term);
  py->storage.data.set(storage, data);
  py->storage.expression.set(storage, nb::none());
}

bool is_bundling() { return !items(py->bundle(py->state)).empty(); }

/// Launches a store, unless it is one for a bundle or overlaps its input.
bool stored(nb::handle storage, nb::handle layout, nb::handle term) {
  const std::int64_t nbytes = py->layout.size.number(layout) * py->form.width.number(item(term, 0));
  return nbytes < py->bundled_from && !is_bundling() &&
         launch(storage, py->storage.data(storage), layout, term);
}

nb::object update(nb::handle operation, Handles operands) {
  const Lock lock;
  const nb::handle target = operands[0], storage = py->view.storage(target);
  if (is_read_only(target) || !is_free(storage)) return {};
  const auto [device, layout, term] = combine(operation, operands);
  const bool done = term && same_shape(layout, py->view.layout(target)) &&
                    py->form.dtype(item(term, 0)).is(py->view.dtype(target)) &&
                    stored(storage, py->view.layout(target), term);
  return done ? nb::borrow(target) : nb::object();
}

bool is_bound(PyObject* bound) { return bound == Py_None || PyLong_CheckExact(bound); }

nb::object selected(nb::handle x, PyObject* key) {
  const Handles given = PyTuple_CheckExact(key) ? items(key) : Handles(&key, 1);
  const nb::object basic = checked(PyTuple_New(std::ssize(given)));
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (PySlice_Check(given[i])) {
      const auto& slice = *reinterpret_cast<PySliceObject*>(given[i]);
      if (!is_bound(slice.start) || !is_bound(slice.stop) || !is_bound(slice.step)) return {};
      put(basic, i, checked(PyTuple_Pack(3, slice.start, slice.stop, slice.step)));
    } else if (is_bound(given[i]) || given[i] == Py_Ellipsis) {
      put(basic, i, given[i]);
    } else {
      return {};
    }
  }
  return py->selected(py->view.layout(x), basic);
}

nb::object get_item(nb::handle x, PyObject* key) {
  if (is_read_only(x)) return {};
  const nb::object layout = selected(x, key);
  if (!layout || items(py->layout.shape(layout)).empty()) return {};
  return view_of(py->view.storage(x), layout, py->view.dtype(x));
}

nb::object set_item(nb::handle x, PyObject* key, nb::handle value) {
  if (is_read_only(x) || !is_view(value) || !py->view.dtype(value).is(py->view.dtype(x))) return {};
  const nb::object layout = selected(x, key);
  if (!layout) return {};
  const nb::handle storage = py->view.storage(x), source = py->view.storage(value);
  if (source.is(storage) && layout.is(py->view.layout(value))) return nb::none();
  const Lock lock;
  const bool done = py->storage.device(source).is(py->storage.device(storage)) &&
                    same_shape(layout, py->view.layout(value)) && !has_loans(source) &&
                    is_free(storage) && stored(storage, layout, term_of(value));
  return done ? nb::none() : nb::object();
}

nb::object eval(Handles arrays) {
  if (!std::ranges::all_of(arrays, is_view)) return {};
  const Lock lock;
  if (is_bundling()) return {};
  for (PyObject* array : arrays) compute(py->view.storage(array));
  return nb::none();
}

struct Shortcut {
  int arity;  ///< -1 for any.
  bool method;
  nb::object (*run)(nb::handle operation, Handles arguments);
};

// clang-format off
const std::map<std::string_view, Shortcut> kShortcuts = {
    {"apply", {-1, false, [](nb::handle, Handles a) { return a.empty() ? nb::object() : deferred(a[0], a.subspan(1)); }}},
    {"compute", {1, false, [](nb::handle, Handles a) -> nb::object { if (is_bundling()) return {}; return compute(a[0]), nb::none(); }}},
    {"eval", {-1, false, [](nb::handle, Handles a) { return eval(a); }}},
    {"launch", {4, false, [](nb::handle, Handles a) { return is_bundling() ? nb::object() : nb::cast(launch(a[0], a[1], a[2], a[3])); }}},
    {"raw", {2, false, [](nb::handle, Handles a) { return raw(a[0], PyLong_AsLongLong(a[1])); }}},
    {"__getitem__", {2, true, [](nb::handle, Handles a) { return get_item(a[0], a[1]); }}},
    {"__setitem__", {3, true, [](nb::handle, Handles a) { return set_item(a[0], a[1], a[2]); }}},
    {"plain", {2, true, deferred}},
    {"in_place", {2, true, update}},
    {"reflected", {2, true, [](nb::handle operation, Handles a) { return deferred(operation, std::array{a[1], a[0]}); }}},
};
// clang-format on

/// `bound` is the Python function, its shortcut and the operation.
PyObject* call(PyObject* bound, PyObject* const* arguments, Py_ssize_t count, PyObject* names) {
  const auto& shortcut = *static_cast<const Shortcut*>(PyLong_AsVoidPtr(item(bound, 1).ptr()));
  if (py && !names && (shortcut.arity < 0 || count == shortcut.arity) &&
      PyDict_GET_SIZE(py->recordings.ptr()) == 0 && (!shortcut.method || is_view(arguments[0]))) {
    const struct Running {
      Running() { ++running; }
      ~Running() { --running; }
    } counted;
    try {
      nb::object result = shortcut.run(item(bound, 2), Handles(arguments, count));
      if (result) return result.release().ptr();
    } catch (...) {
      set_python_error();
      return nullptr;
    }
  }
  return PyObject_Vectorcall(item(bound, 0).ptr(), arguments, count, names);
}

/// A function's docstring, after its signature in the form that `inspect` reads from a builtin.
std::string documentation(nb::handle function, const std::string& name) {
  const nb::object code = function.attr("__code__");
  const auto parameter = [&](int index) {
    return nb::cast<std::string>(code.attr("co_varnames")[index]);
  };
  const int count = nb::cast<int>(code.attr("co_argcount"));
  std::string text = name + "(";
  for (int i = 0; i < count; ++i) text += parameter(i) + (i + 1 < count ? ", " : ", /");
  if (nb::cast<int>(code.attr("co_flags")) & CO_VARARGS)
    text += (count ? ", *" : "*") + parameter(count);
  const nb::object doc = function.attr("__doc__");
  return text + ")\n--\n\n" + (doc.is_none() ? "" : nb::cast<std::string>(doc));
}

nb::object shortcut_for(nb::handle function, nb::handle operation) {
  const auto name = nb::cast<std::string>(function.attr("__name__"));
  // Like the function, its definition lasts as long as the process.
  auto* definition = new PyMethodDef{
      strdup(name.c_str()), reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(call)),
      METH_FASTCALL | METH_KEYWORDS, strdup(documentation(function, name).c_str())};
  const Shortcut& shortcut = kShortcuts.at(definition->ml_name);
  const nb::tuple bound =
      nb::make_tuple(function, reinterpret_cast<std::uintptr_t>(&shortcut), operation);
  const nb::object quick = checked(PyCFunction_New(definition, bound.ptr()));
  return shortcut.method ? checked(PyInstanceMethod_New(quick.ptr())) : quick;
}

}  // namespace
}  // namespace metalcore::bindings::arrays

void metalcore::bindings::bind_arrays(nb::module_& module) {
  module.def("shortcut", arrays::shortcut_for, nb::arg(), nb::arg().none() = nb::none());
  module.def("enable_shortcuts", [](nb::dict names) {
    arrays::py = new arrays::Objects(names);
    // The collector cannot see these references, which would keep every device open.
    nb::module_::import_("atexit").attr("register")(nb::cpp_function([] {
      if (!arrays::running) delete std::exchange(arrays::py, nullptr);
    }));
  });
}
