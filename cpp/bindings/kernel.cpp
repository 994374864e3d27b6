// Kernels and libraries. A call with plain arguments goes straight to the core; any other goes to
// the Python subclass's `_call`, which makes them plain.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings/bindings.h"
#include "bindings/borrowed.h"
#include "metalcore/error.h"
#include "metalcore/library.h"

namespace metalcore::bindings {
namespace {

constexpr Py_ssize_t kMaxSlots = 31;

PyObject *grid_key, *groups_key, *threadgroup_key, *memory_key, *overwrites_key, *work_key,
    *status_object;

struct StatusPlaceholder {};

/// The fields of a struct or the elements of an array, each in the form that the core takes.
struct Members {
  nb::tuple items;
};

constexpr Py_ssize_t kMaxArguments = 62;

bool read_number(PyObject* object, Argument& argument) {
  if (PyBool_Check(object)) {
    argument = object == Py_True;
  } else if (PyLong_Check(object)) {
    int overflow;
    argument = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow == 0) return true;
    argument = PyLong_AsUnsignedLongLong(object);
    if (PyErr_Occurred()) return PyErr_Clear(), false;
  } else if (PyFloat_Check(object)) {
    argument = PyFloat_AS_DOUBLE(object);
  } else {
    return false;
  }
  return true;
}

bool read_count(PyObject* object, std::uint64_t& count) {
  if (!PyLong_CheckExact(object)) return false;
  int overflow;
  const long long value = PyLong_AsLongLongAndOverflow(object, &overflow);
  count = static_cast<std::uint64_t>(value);
  return value >= 0;
}

/// An int, or a tuple of up to `most`. Returns how many, or 0 for anything else.
Py_ssize_t read_counts(PyObject* object, std::uint64_t* counts, Py_ssize_t most) {
  if (!PyTuple_CheckExact(object)) return read_count(object, counts[0]);
  const Py_ssize_t size = PyTuple_GET_SIZE(object);
  if (size > most) return 0;
  for (Py_ssize_t i = 0; i < size; ++i) {
    if (!read_count(PyTuple_GET_ITEM(object, i), counts[i])) return 0;
  }
  return size;
}

bool read_positions(PyObject* object, std::uint64_t& bits) {
  std::uint64_t positions[kMaxSlots];
  const Py_ssize_t count = read_counts(object, positions, kMaxSlots);
  for (Py_ssize_t i = 0; i < count; ++i)
    bits |= std::uint64_t{1} << std::min<std::uint64_t>(positions[i], 63);
  return count || object == Py_None || (PyTuple_CheckExact(object) && !PyTuple_GET_SIZE(object));
}

bool read_work(PyObject* object, double& work) {
  if (!PyFloat_CheckExact(object) && !PyLong_CheckExact(object)) return object == Py_None;
  work = PyFloat_AsDouble(object);
  return work != -1 || !PyErr_Occurred() || (PyErr_Clear(), false);
}

bool is_key(PyObject* key, PyObject* name) {
  return key == name || PyUnicode_Compare(key, name) == 0;
}

bool read_launch(PyObject* keywords, Launch& launch, std::uint64_t* memory) {
  PyObject *key, *value;
  for (Py_ssize_t at = 0; keywords && PyDict_Next(keywords, &at, &key, &value);) {
    if (key == overwrites_key || (key != grid_key && is_key(key, overwrites_key))) {
      if (!read_positions(value, launch.overwrites)) return false;
      continue;
    }
    std::optional<Size3>* size = is_key(key, grid_key)          ? &launch.grid
                                 : is_key(key, threadgroup_key) ? &launch.threadgroup
                                 : is_key(key, groups_key)      ? &launch.groups
                                                                : nullptr;
    if (!size && is_key(key, work_key)) {
      if (!read_work(value, launch.estimated_work)) return false;
      continue;
    }
    if (!size && !is_key(key, memory_key)) return false;
    if (value == Py_None) continue;
    if (size == &launch.groups && (launch.indirect = as_buffer(value))) continue;
    std::uint64_t axes[3] = {1, 1, 1};
    const auto count = size ? read_counts(value, axes, 3) : read_counts(value, memory, kMaxSlots);
    if (count == 0) return false;
    if (size) {
      size->emplace(axes[0], axes[1], axes[2]);
    } else {
      launch.threadgroup_memory = {memory, static_cast<std::size_t>(count)};
    }
  }
  return true;
}

PyObject* call(PyObject* self, PyObject* positional, PyObject* keywords) {
  try {
    Launch launch;
    std::uint64_t memory[kMaxSlots];
    Argument arguments[kMaxArguments];
    ArgumentReader reader;
    const Py_ssize_t count = PyTuple_GET_SIZE(positional);
    BorrowedTensors tensors(*nb::inst_ptr<Kernel>(self));
    bool plain =
        count <= kMaxArguments && nb::inst_ready(self) && read_launch(keywords, launch, memory);
    for (Py_ssize_t i = 0; plain && i < count; ++i) {
      PyObject* const object = PyTuple_GET_ITEM(positional, i);
      plain = reader.read(object, arguments[i]) || tensors.read(object, arguments[i]);
    }
    if (!plain) return PyObject_Call(nb::getattr(self, "_call").ptr(), positional, keywords);
    tensors.dispatch({arguments, static_cast<std::size_t>(count)}, launch);
    Py_RETURN_NONE;
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

}  // namespace

bool ArgumentReader::read(PyObject* object, Argument& argument) {
  if (read_number(object, argument)) return true;
  if (const Buffer* buffer = as_buffer(object)) {
    argument = *buffer;
  } else if (object == status_object) {
    argument = Argument::status();
  } else if (PyBytes_Check(object)) {
    argument = std::as_bytes(
        std::span(PyBytes_AS_STRING(object), static_cast<std::size_t>(PyBytes_GET_SIZE(object))));
  } else if (PyTuple_Check(object)) {
    auto& items = lists_.emplace_back(static_cast<std::size_t>(PyTuple_GET_SIZE(object)));
    for (std::size_t i = 0; i < items.size(); ++i) {
      if (!read_number(PyTuple_GET_ITEM(object, i), items[i])) return false;
    }
    argument = std::span<const Argument>(items);
  } else if (object == Py_None) {
    argument = nullptr;
  } else if (nb::isinstance<Texture>(object) && nb::inst_ready(object)) {
    argument = *nb::inst_ptr<Texture>(object);
  } else if (nb::isinstance<Sampler>(object) && nb::inst_ready(object)) {
    argument = *nb::inst_ptr<Sampler>(object);
  } else if (nb::isinstance<Members>(object) && nb::inst_ready(object)) {
    const nb::tuple& members = nb::inst_ptr<Members>(object)->items;
    const std::span<Argument> items = lists_.emplace_back(members.size());
    for (std::size_t i = 0; i < items.size(); ++i) items[i] = require(members[i]);
    argument = std::span<const Argument>(items);
  } else {
    return false;
  }
  return true;
}

Argument ArgumentReader::require(nb::handle object) {
  Argument argument;
  if (read(object.ptr(), argument)) return argument;
  throw TypeError(std::string("expected a buffer, a number, bytes or a tuple of numbers, got ") +
                  nb::inst_name(object).c_str());
}

void bind_kernel(nb::module_& module) {
  grid_key = PyUnicode_InternFromString("grid");
  groups_key = PyUnicode_InternFromString("groups");
  threadgroup_key = PyUnicode_InternFromString("threadgroup");
  memory_key = PyUnicode_InternFromString("threadgroup_memory");
  overwrites_key = PyUnicode_InternFromString("overwrites");
  work_key = PyUnicode_InternFromString("estimated_work");

  nb::class_<StatusPlaceholder>(module, "Status").def("__repr__", [](nb::handle) {
    return to_str("STATUS");
  });
  status_object = nb::cast(StatusPlaceholder{}).release().ptr();
  module.attr("STATUS") = nb::handle(status_object);

  nb::class_<Parameter>(module, "ParameterHandle")
      .def_prop_ro("name", [](const Parameter& self) { return to_str(self.name); })
      .def_prop_ro("type", [](const Parameter& self) { return to_str(self.type); })
      .def_prop_ro("space", [](const Parameter& self) { return to_str(name_of(self.space)); })
      .def_ro("index", &Parameter::index)
      .def_ro("reference", &Parameter::reference)
      .def_ro("writable", &Parameter::writable)
      .def_prop_ro("scalar", [](const Parameter& self) { return to_str(name_of(self.scalar)); })
      .def_ro("lanes", &Parameter::lanes)
      .def_ro("size", &Parameter::size)
      .def_ro("alignment", &Parameter::alignment)
      .def_prop_ro("texture_type",
                   [](const Parameter& self) { return to_str(name_of(self.texture_type)); })
      .def_prop_ro("access", [](const Parameter& self) { return to_str(name_of(self.access)); })
      .def_ro("length", &Parameter::length)
      .def_prop_ro("fields", [](const Parameter& self) { return self.fields; });

  nb::class_<Members>(module, "Members").def(nb::init<nb::tuple>());

  static PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(call)}, {0, nullptr}};
  nb::class_<Kernel>(module, "KernelBase", nb::type_slots(slots))
      .def("__init__",
           [](Kernel* self, const Library& library, const std::string& name,
              const std::vector<std::pair<std::variant<std::string, int>, nb::object>>& values) {
             ArgumentReader reader;
             std::vector<Constant> constants;
             for (const auto& [key, value] : values)
               constants.push_back({key, reader.require(value)});
             new (self) Kernel(library.kernel(name, constants));
           })
      .def_prop_ro("name", [](const Kernel& self) { return to_str(self.info().name); })
      .def_prop_ro("max_threads_per_threadgroup",
                   [](const Kernel& self) { return self.info().max_threads_per_threadgroup; })
      .def_prop_ro("simd_width", [](const Kernel& self) { return self.info().simd_width; })
      .def_prop_ro("static_threadgroup_memory",
                   [](const Kernel& self) { return self.info().static_threadgroup_memory; })
      .def("_reflect", [](const Kernel& self) { return self.info().parameters; });

  nb::class_<Library>(module, "LibraryHandle").def("names", [](const Library& self) {
    nb::list names;
    for (const std::string& name : self.names()) names.append(to_str(name));
    return names;
  });
}

}  // namespace metalcore::bindings
