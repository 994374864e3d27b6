#include "graph/memo.h"

#include <structmember.h>

#include <algorithm>
#include <bit>

#include "bindings/bindings.h"
#include "graph/formula.h"
#include "graph/layout.h"
#include "graph/recipe.h"

namespace metalcore::graph {
namespace {

struct Memo {
  PyObject_HEAD vectorcallfunc call;
  PyObject *function, *dictionary;
  std::uint64_t serial;
  unsigned long passed;  ///< A bit for each position where a number is a kernel's argument.
  int captures, elementwise;
  mutable std::uint32_t short_recipes;  ///< How many it has made since its last long one.
};

/// In steps, where a recipe counts for a few more than it has.
Cache<Recipe>& recipes = *new Cache<Recipe>(1 << 16);
Cache<Formula>& formulas = *new Cache<Formula>(1 << 12);
/// NumPy's scalar types, the base of its dtypes, and that of our names for them.
PyObject *scalar_type, *dtype_type, *named_dtype_type;

bool is_instance(PyObject* object, PyObject* type) {
  return PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(type));
}

bool is_number(PyObject* object) {
  return PyFloat_CheckExact(object) || PyLong_CheckExact(object) || PyBool_Check(object) ||
         PyComplex_CheckExact(object) || is_instance(object, scalar_type);
}

/// All that a function's effect on the graph depends on, and what it is applied to.
struct Signature {
  Key key;
  Vector<Cell*> cells;
  Vector<PyObject*> arrays, numbers;
  bool loose = false;  ///< For a formula: it leaves out where the arrays lie, and their shapes.

  bool read(const Memo& memo, PyObject* const* arguments, Py_ssize_t count, PyObject* keywords) {
    key.clear(), cells.clear(), arrays.clear(), numbers.clear();
    key.add(memo.serial), key.add(std::uint64_t{tapes.empty()});
    for (Py_ssize_t i = 0; i < count; ++i) {
      if (i < 32 && memo.passed >> i & 1 && is_number(arguments[i])) {
        key.add(nb::handle(arguments[i]).type());
        key.add(kPassed);
        numbers.push_back(arguments[i]);
      } else if (!add(arguments[i], 0)) {
        return false;
      }
    }
    if (keywords && !add(keywords, 0)) return false;
    for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); ++i) {
      if (!add(arguments[count + i], 0)) return false;
    }
    if (cells.empty()) return false;
    key.add(cells[0]->context->self);
    return std::ranges::all_of(cells, [&](Cell* c) { return c->context == cells[0]->context; });
  }

 private:
  enum Tag : std::uint64_t { kPassed, kArray, kInteger, kReal, kItems, kSlice, kItself, kBytes };

  bool add(PyObject* object, int depth) {
    if (depth > 16 || key.words.size() > 1 << 15) return false;
    if (PyLong_CheckExact(object)) {
      int overflow;
      key.add(kInteger), key.add_wide(PyLong_AsLongLongAndOverflow(object, &overflow));
      return !overflow;
    }
    if (const View* view = as_view(object); view && loose) {
      cells.push_back(view->cell), arrays.push_back(object);
      key.add(kArray | view->flags << 8 | !as_layout(view->layout).rank() << 16);
      key.add(nb::handle(object).type()), key.add(view->dtype);
      // A result with four axes notes whether its operands had their channels last.
      return depth == 0 && as_layout(view->layout).rank() != 4;
    }
    if (const View* view = as_view(object)) {
      const std::uint64_t number = std::ranges::find(cells, view->cell) - cells.begin();
      if (number == cells.size()) cells.push_back(view->cell);
      arrays.push_back(object);
      key.add(kArray | view->flags << 8 | number << 16);
      key.add(nb::handle(object).type()), key.add(view->layout), key.add(view->dtype);
      key.add(view->cell->node->layout), key.add(view->cell->node->dtype);
      return true;
    }
    if (PySlice_Check(object)) {
      const auto& slice = *reinterpret_cast<PySliceObject*>(object);
      key.add(kSlice);
      return add_plain(slice.start, depth + 1) && add_plain(slice.stop, depth + 1) &&
             add_plain(slice.step, depth + 1);
    }
    if (PyTuple_CheckExact(object) || PyList_CheckExact(object)) {
      const Py_ssize_t count = PySequence_Fast_GET_SIZE(object);
      key.add(kItems | count << 8), key.add(nb::handle(object).type());
      return std::ranges::all_of(std::span(PySequence_Fast_ITEMS(object), count),
                                 [&](PyObject* item) { return add(item, depth + 1); });
    }
    if (PyDict_CheckExact(object)) {
      key.add(kItems | PyDict_Size(object) << 8), key.add(nb::handle(object).type());
      PyObject *name, *value;
      for (Py_ssize_t place = 0; PyDict_Next(object, &place, &name, &value);) {
        if (!add_plain(name, depth + 1) || !add(value, depth + 1)) return false;
      }
      return true;
    }
    if (PyFloat_CheckExact(object)) {
      key.add(kReal), key.add_wide(std::bit_cast<std::uint64_t>(PyFloat_AS_DOUBLE(object)));
      return true;
    }
    if (is_instance(object, scalar_type)) return add_scalar(object);
    const bool by_identity = Py_TYPE(object)->tp_hash == PyBaseObject_Type.tp_hash;
    key.add(kItself), key.add(object);
    return (by_identity && !nb::isinstance<PassedNumber>(object)) || object == Py_None ||
           PyBool_Check(object) || PyUnicode_CheckExact(object) ||
           is_instance(object, dtype_type) || is_instance(object, named_dtype_type);
  }

  /// For a place where an array counts by its value, as a slice's bound or a dict's key does.
  bool add_plain(PyObject* object, int depth) {
    const std::size_t before = arrays.size();
    return add(object, depth) && arrays.size() == before;
  }

  bool add_scalar(PyObject* object) {
    Py_buffer view;
    if (PyObject_GetBuffer(object, &view, PyBUF_SIMPLE) != 0) return PyErr_Clear(), false;
    std::uint64_t word = 0;
    const bool fits = view.len <= static_cast<Py_ssize_t>(sizeof word);
    if (fits) std::memcpy(&word, view.buf, view.len);
    PyBuffer_Release(&view);
    key.add(kBytes), key.add_wide(word), key.add(nb::handle(object).type());
    return fits;
  }
};

/// An argument with its arrays replaced by those of a trace.
nb::object stand_in_for(nb::handle object, Trace& trace) {
  PyObject* const given = object.ptr();
  if (const View* view = as_view(given)) {
    const auto place = std::ranges::find(trace.cells, view->cell, &CellRef::get);
    if (place == trace.cells.end()) stop_trace();
    return trace.arrays.emplace_back(new_view(object.type(),
                                              *trace.stand_ins[place - trace.cells.begin()],
                                              view->layout, view->dtype, view->flags));
  }
  const bool is_dict = PyDict_CheckExact(given);
  if (!is_dict && !PyTuple_CheckExact(given) && !PyList_CheckExact(given))
    return nb::borrow(object);
  nb::list items;
  for (const nb::handle item : object) {
    items.append(is_dict ? nb::make_tuple(item, stand_in_for(object[item], trace))
                         : stand_in_for(item, trace));
  }
  return object.type()(items);
}

/// Null if the function raised an error, which is better raised by its real arguments.
std::shared_ptr<Recipe> traced(const Memo& memo, std::span<Cell* const> cells,
                               PyObject* const* arguments, Py_ssize_t count, PyObject* keywords) {
  try {
    Trace trace(memo.captures);
    for (Cell* cell : cells) trace.stand_in(*cell);
    trace.argument_count = cells.size();
    std::vector<nb::object> held;
    Vector<PyObject*> passed;
    for (Py_ssize_t i = 0; i < count + (keywords ? PyTuple_GET_SIZE(keywords) : 0); ++i) {
      const nb::handle argument = arguments[i];
      const bool is_passed = i < count && i < 32 && memo.passed >> i & 1 && is_number(arguments[i]);
      held.push_back(is_passed ? trace.pass(argument.type()) : stand_in_for(argument, trace));
      passed.push_back(held.back().ptr());
    }
    const nb::object result =
        nb::steal(PyObject_Vectorcall(memo.function, passed.data(), count, keywords));
    if (!result.is_valid()) throw nb::python_error();
    if (trace.sees_tapes && !tapes.empty()) return std::make_shared<Recipe>();
    return std::make_shared<Recipe>(trace, result);
  } catch (const nb::python_error& raised) {
    if (raised.matches(untraceable)) return std::make_shared<Recipe>();
    if (!raised.matches(PyExc_Exception)) throw;
    return nullptr;
  }
}

/// Null in the same case.
std::shared_ptr<Formula> formula_for(const Memo& memo, std::span<PyObject* const> arguments) {
  try {
    Trace trace(false);
    nb::list passed;
    for (const nb::handle argument : arguments) {
      const bool is_passed = memo.passed >> passed.size() & 1 && is_number(argument.ptr());
      passed.append(is_passed                 ? trace.pass(argument.type())
                    : as_view(argument.ptr()) ? Formula::model_of(argument, trace)
                                              : nb::borrow(argument));
    }
    return std::make_shared<Formula>(trace, nb::handle(memo.function)(*passed));
  } catch (const nb::python_error& raised) {
    if (raised.matches(untraceable)) return std::make_shared<Formula>();
    if (!raised.matches(PyExc_Exception)) throw;
    return nullptr;
  }
}

/// A trace costs a few calls, which a loop over ever new slices would never win back. So a short
/// function that has met many signatures is traced only for one that keeps coming.
bool is_worth_tracing(const Memo& memo, const Key& key) {
  static std::array<std::pair<std::uint64_t, int>, 1 << 12> sightings;
  if (memo.captures || memo.short_recipes < 256) return true;
  auto& [hash, count] = sightings[mixed(key.hash, 0) % sightings.size()];
  count = std::exchange(hash, key.hash) == key.hash ? count + 1 : 1;
  return count >= 8;
}

/// Lends a signature whose vectors have room already.
class Scratch {
 public:
  Scratch() {
    if (spare_.empty()) {
      signature_ = std::make_unique<Signature>();
    } else {
      signature_ = std::move(spare_.back());
      spare_.pop_back();
    }
  }
  ~Scratch() { spare_.push_back(std::move(signature_)); }
  Signature* operator->() const { return signature_.get(); }

 private:
  static inline auto& spare_ = *new std::vector<std::unique_ptr<Signature>>;
  std::unique_ptr<Signature> signature_;
};

nb::object by_recipe(const Memo& memo, PyObject* const* arguments, Py_ssize_t count,
                     PyObject* keywords, bool loose) {
  const Scratch signature;
  signature->loose = loose;
  if (!signature->read(memo, arguments, count, keywords)) return {};
  std::optional<Untraced> untraced;
  if (beside_trace(signature->cells)) untraced.emplace();
  // Python may run before the recipe is followed, and empty a list that held an array.
  struct Held {
    std::span<PyObject* const> arrays;
    ~Held() {
      for (PyObject* array : arrays) Py_DECREF(array);
    }
  } held{signature->arrays};
  for (PyObject* array : held.arrays) Py_INCREF(array);

  if (loose) {
    auto formula = formulas.find(signature->key);
    if (!formula) {
      if (this_thread.recording) return {};
      OwnedKey key(signature->key);
      if (!(formula = formula_for(memo, {arguments, arguments + count}))) return {};
      formulas.insert(std::move(key), formula, 1);
    }
    return formula->follow(held.arrays, signature->numbers);
  }
  auto recipe = recipes.find(signature->key);
  if (!recipe) {
    // What is uploaded in a recording has its values only when that is replayed.
    if (this_thread.recording || !is_worth_tracing(memo, signature->key)) return {};
    OwnedKey key(signature->key);
    if (!(recipe = traced(memo, signature->cells, arguments, count, keywords))) return {};
    const std::size_t weight = recipe->size() + key.words.size() / 16 + 4;
    recipes.insert(std::move(key), recipe, weight);
    memo.short_recipes = recipe->size() <= 16 ? memo.short_recipes + 1 : 0;
  }
  return recipe->follow(signature->cells, held.arrays, signature->numbers);
}

PyObject* call_memo(PyObject* self, PyObject* const* arguments, std::size_t flagged_count,
                    PyObject* keywords) {
  const Memo& memo = *reinterpret_cast<Memo*>(self);
  try {
    const Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
    nb::object result;
    if (memo.elementwise && !keywords && count < 32)
      result = by_recipe(memo, arguments, count, nullptr, true);
    if (!result.is_valid()) result = by_recipe(memo, arguments, count, keywords, false);
    if (result.is_valid()) return result.release().ptr();
  } catch (...) {
    bindings::set_python_error();
    return nullptr;
  }
  return PyObject_Vectorcall(memo.function, arguments, flagged_count, keywords);
}

PyObject* make_memo(PyTypeObject* type, PyObject* arguments, PyObject*) {
  PyObject* function;
  unsigned long passed;
  int captures, elementwise;
  if (!PyArg_ParseTuple(arguments, "Okpp", &function, &passed, &captures, &elementwise))
    return nullptr;
  auto* memo = reinterpret_cast<Memo*>(type->tp_alloc(type, 0));
  if (!memo) return nullptr;
  memo->call = call_memo;
  memo->function = Py_NewRef(function);
  memo->serial = next_serial();
  memo->passed = passed;
  memo->captures = captures;
  memo->elementwise = elementwise;
  return reinterpret_cast<PyObject*>(memo);
}

int traverse_memo(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(reinterpret_cast<Memo*>(self)->function);
  Py_VISIT(reinterpret_cast<Memo*>(self)->dictionary);
  Py_VISIT(Py_TYPE(self));
  return 0;
}

void free_memo(PyObject* self) {
  PyObject_GC_UnTrack(self);
  auto& memo = *reinterpret_cast<Memo*>(self);
  // Its recipes may hold the arrays that it captured.
  if (memo.captures) {
    Key prefix;
    prefix.add(memo.serial);
    recipes.erase(prefix);
  }
  Py_XDECREF(memo.function);
  Py_XDECREF(memo.dictionary);
  PyTypeObject* type = Py_TYPE(self);
  type->tp_free(self);
  Py_DECREF(type);
}

PyObject* bind_to(PyObject* self, PyObject* instance, PyObject*) {
  return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

PyObject* by_name(PyObject* self, PyObject*) {
  return PyObject_GetAttrString(self, "__qualname__");
}

}  // namespace

void forget_recipes() { recipes.clear(), formulas.clear(); }

void bind_memo(nb::module_& module) {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(Memo, call), READONLY, nullptr},
      {"__dictoffset__", T_PYSSIZET, offsetof(Memo, dictionary), READONLY, nullptr},
      {},
  };
  static PyGetSetDef attributes[] = {
      {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, nullptr, nullptr}, {}};
  static PyMethodDef methods[] = {{"__reduce__", by_name, METH_NOARGS, nullptr}, {}};
  PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(make_memo)},
                         {Py_tp_dealloc, reinterpret_cast<void*>(free_memo)},
                         {Py_tp_traverse, reinterpret_cast<void*>(traverse_memo)},
                         {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                         {Py_tp_descr_get, reinterpret_cast<void*>(bind_to)},
                         {Py_tp_members, members},
                         {Py_tp_getset, attributes},
                         {Py_tp_methods, methods},
                         {}};
  PyType_Spec spec{"metalcore._core.Memo", sizeof(Memo), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
                       Py_TPFLAGS_METHOD_DESCRIPTOR,
                   slots};
  module.attr("Memo") = nb::steal(PyType_FromSpec(&spec));
  module.def("know_numpy",
             [](nb::type_object scalar, nb::type_object dtype, nb::type_object named) {
               named_dtype_type = named.release().ptr();
               scalar_type = scalar.release().ptr();
               dtype_type = dtype.release().ptr();
             });
}

}  // namespace metalcore::graph
