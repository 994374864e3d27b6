#include "bindings/array_objects.h"

#include <structmember.h>

namespace metalcore::bindings::arrays {

Slot::Slot(nb::handle type, const char* name) {
  const nb::object member = type.attr(name);
  if (!Py_IS_TYPE(member.ptr(), &PyMemberDescr_Type)) throw nb::type_error("expected a slot");
  offset_ = reinterpret_cast<PyMemberDescrObject*>(member.ptr())->d_member->offset;
}

Objects::Objects(nb::dict names)
    : array_type(names["Array"]),
      view_type(names["View"]),
      storage_type(names["Storage"]),
      constant_type(names["Constant"]),
      buffer_type(names["Buffer"]),
      state(names["state"]),
      recordings(names["recordings"]),
      acquire(names["LOCK"].attr("acquire")),
      release(names["LOCK"].attr("release")),
      loads(names["LOADS"]),
      numbers(names["NUMBERS"]),
      scalar(names["SCALAR"]),
      result_layout(names["result_layout"]),
      selected(names["selected"]),
      plan_map(names["plan_map"]),
      term_of(names["term_of"]),
      defer(names["defer"]),
      max_pending(nb::cast<std::int64_t>(names["MAX_PENDING"])),
      sweep_bytes(nb::cast<std::int64_t>(names["SWEEP_BYTES"])),
      worth_keeping(nb::cast<std::int64_t>(names["WORTH_KEEPING"])),
      bundled_from(nb::cast<std::int64_t>(names["BUNDLED_FROM"])) {
  const nb::object layout_type = names["Layout"], form_type = names["Form"];
  view = {{view_type, "_storage"},
          {view_type, "_layout"},
          {view_type, "_dtype"},
          {view_type, "_read_only"},
          {view_type, "_scalar"}};
  storage = {{storage_type, "data"},   {storage_type, "device"}, {storage_type, "expression"},
             {storage_type, "layout"}, {storage_type, "loans"},  {storage_type, "used_at"}};
  layout = {{layout_type, "shape"}, {layout_type, "size"}};
  form = {{form_type, "dtype"}, {form_type, "width"}, {form_type, "cost"}, {form_type, "urgent"}};
  buffer = {{buffer_type, "device"}, {buffer_type, "_dtype"}};
  constant_data = {constant_type, "data"};
  pending = {state.type(), "pending"};
  bundle = {state.type(), "bundle"};
  launches = {state.type(), "launches"};
  allocated = {state.type(), "allocated"};
}

}  // namespace metalcore::bindings::arrays
