// The objects of python/metalcore/array, as the shortcuts see them. Python defines the classes, and
// these read and write their `__slots__` in place.
#pragma once

#include <utility>

#include "bindings/bindings.h"

namespace metalcore::bindings::arrays {

class Slot {
 public:
  Slot() = default;
  Slot(nb::handle type, const char* name);

  /// Borrowed, so valid only until Python code runs.
  nb::handle operator()(nb::handle object) const {
    if (!at(object)) throw nb::attribute_error("array: expected an initialised object");
    return at(object);
  }
  std::int64_t number(nb::handle object) const { return PyLong_AsLongLong((*this)(object).ptr()); }
  void set(nb::handle object, nb::handle value) const {
    Py_XDECREF(std::exchange(at(object), value.inc_ref().ptr()));
  }

 private:
  PyObject*& at(nb::handle object) const {
    return *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(object.ptr()) + offset_);
  }

  Py_ssize_t offset_ = 0;
};

struct Objects {
  explicit Objects(nb::dict names);

  nb::object array_type, view_type, storage_type, constant_type, buffer_type;
  nb::object state, recordings, acquire, release;
  nb::object loads, numbers, scalar, result_layout, selected, plan_map, term_of, defer;
  nb::str handle_name{"_handle"}, rules_name{"rules"}, name_name{"name"};
  std::int64_t max_pending, sweep_bytes, worth_keeping, bundled_from;

  struct {
    Slot storage, layout, dtype, read_only, scalar;
  } view;
  struct {
    Slot data, device, expression, layout, loans, used_at;
  } storage;
  struct {
    Slot shape, size;
  } layout;
  struct {
    Slot dtype, width, cost, urgent;
  } form;
  struct {
    Slot device, dtype;
  } buffer;
  Slot constant_data, pending, bundle, launches, allocated;
};

}  // namespace metalcore::bindings::arrays
