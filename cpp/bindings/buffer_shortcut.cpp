// `Device.buffer` for a plain size. Python's own call and attribute costs are several times the
// allocator's, so this takes that one case and passes every other to the Python method.
#include "bindings/bindings.h"
#include "metalcore/device.h"

namespace metalcore::bindings {
namespace {

PyObject *storage_key, *device_name, *dtype_name, *storage_names[3];

enum Held { kHandle, kBufferType, kDevice, kMethod };

int storage_of(PyObject* const* values, PyObject* keywords) {
  if (!keywords) return static_cast<int>(Storage::automatic);
  if (PyTuple_GET_SIZE(keywords) != 1 || PyTuple_GET_ITEM(keywords, 0) != storage_key) return -1;
  for (int storage = 0; storage < 3; ++storage) {
    if (values[0] == storage_names[storage]) return storage;
  }
  return -1;
}

PyObject* make_buffer(PyObject* held, PyObject* const* arguments, Py_ssize_t count,
                      PyObject* keywords) {
  int overflow;
  const bool plain = count == 1 && PyLong_CheckExact(arguments[0]);
  const long long nbytes = plain ? PyLong_AsLongLongAndOverflow(arguments[0], &overflow) : -1;
  const int storage = nbytes < 0 ? -1 : storage_of(arguments + 1, keywords);
  if (storage < 0) {
    return PyObject_Vectorcall(PyTuple_GET_ITEM(held, kMethod), arguments, count, keywords);
  }
  try {
    Buffer memory = nb::inst_ptr<Device>(PyTuple_GET_ITEM(held, kHandle))
                        ->buffer(nbytes, {static_cast<Storage>(storage)});
    nb::object buffer = nb::inst_alloc(PyTuple_GET_ITEM(held, kBufferType));
    new (nb::inst_ptr<Buffer>(buffer)) Buffer(std::move(memory));
    nb::inst_mark_ready(buffer);
    nb::setattr(buffer, device_name, PyTuple_GET_ITEM(held, kDevice));
    nb::setattr(buffer, dtype_name, Py_None);
    return buffer.release().ptr();
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

}  // namespace

void bind_buffer_shortcut(nb::module_& module) {
  storage_key = PyUnicode_InternFromString("storage");
  device_name = PyUnicode_InternFromString("device");
  dtype_name = PyUnicode_InternFromString("_dtype");
  storage_names[static_cast<int>(Storage::automatic)] = PyUnicode_InternFromString("auto");
  storage_names[static_cast<int>(Storage::shared)] = PyUnicode_InternFromString("shared");
  storage_names[static_cast<int>(Storage::private_)] = PyUnicode_InternFromString("private");

  static PyMethodDef definition = {
      "buffer", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(make_buffer)),
      METH_FASTCALL | METH_KEYWORDS,
      "buffer(data_or_nbytes, *, storage='auto', pooled=True, label=None)\n--\n\n"
      "See `Device.buffer`."};
  module.def("buffer_shortcut", [](nb::handle_t<Device> handle, nb::type_object_t<Buffer> type,
                                   nb::handle device, nb::handle method) {
    return nb::steal(
        PyCFunction_New(&definition, nb::make_tuple(handle, type, device, method).ptr()));
  });
}

}  // namespace metalcore::bindings
