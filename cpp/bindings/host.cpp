// Joins the core to the interpreter: exceptions, the GIL, Ctrl-C and printing.
#include "metalcore/host.h"

#include <unistd.h>

#include "bindings/bindings.h"
#include "metalcore/error.h"
#include "metalcore/program.h"

namespace metalcore::bindings {
namespace {

PyObject *error, *compile_error, *kernel_error, *format_error, *out_of_memory_error;

PyObject* add_exception(nb::module_& module, const std::string& name, const char* doc,
                        nb::handle bases) {
  PyObject* type =
      PyErr_NewExceptionWithDoc(("metalcore." + name).c_str(), doc, bases.ptr(), nullptr);
  if (!type) throw nb::python_error();
  module.attr(name.c_str()) = nb::handle(type);
  return type;
}

PyObject* python_type_of(const Error& thrown) {
  if (dynamic_cast<const CompileError*>(&thrown)) return compile_error;
  if (dynamic_cast<const KernelError*>(&thrown)) return kernel_error;
  if (dynamic_cast<const OutOfMemoryError*>(&thrown)) return out_of_memory_error;
  if (dynamic_cast<const FormatError*>(&thrown)) return format_error;
  if (dynamic_cast<const IndexError*>(&thrown)) return PyExc_IndexError;
  if (dynamic_cast<const TypeError*>(&thrown)) return PyExc_TypeError;
  if (dynamic_cast<const ValueError*>(&thrown)) return PyExc_ValueError;
  return error;
}

void translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& ours) {
    PyErr_SetObject(python_type_of(ours), to_str(ours.what()).ptr());
  }
}

void* release_gil() {
  return Py_IsInitialized() && PyGILState_Check() ? PyEval_SaveThread() : nullptr;
}

void acquire_gil(void* state) {
  // A daemon thread that asked for the GIL now would be unwound through noexcept frames.
  while (!Py_IsInitialized()) pause();
  PyEval_RestoreThread(static_cast<PyThreadState*>(state));
}

void check_signals() {
  if (SignalsHeld::count) return;
  if (Py_IsInitialized() && PyGILState_Check() && PyErr_CheckSignals() != 0)
    throw nb::python_error();
}

void print(const std::string& message) {
  const nb::gil_scoped_acquire gil;
  nb::print(to_str(message));
}

}  // namespace

nb::str to_str(std::string_view text) {
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

void set_python_error() {
  try {
    translate(std::current_exception(), nullptr);
  } catch (nb::python_error& raised) {
    raised.restore();
  } catch (const nb::builtin_exception& refused) {
    const bool mistyped = refused.type() == nb::exception_type::type_error;
    PyErr_SetString(mistyped ? PyExc_TypeError : PyExc_ValueError, refused.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& other) {
    PyErr_SetObject(error, to_str(other.what()).ptr());
  }
}

void bind_host(nb::module_& module) {
  error = add_exception(module, "Error", "The base of metalcore's own errors.", PyExc_RuntimeError);
  compile_error = add_exception(module, "CompileError", "Source that does not compile.", error);
  kernel_error = add_exception(module, "KernelError", "A failure on the device.", error);
  format_error = add_exception(module, "FormatError", "A file that is not a program to be loaded.",
                               nb::make_tuple(nb::handle(error), nb::handle(PyExc_ValueError)));
  out_of_memory_error =
      add_exception(module, "OutOfMemoryError", "An allocation that does not fit.",
                    nb::make_tuple(nb::handle(error), nb::handle(PyExc_MemoryError)));
  nb::register_exception_translator(translate);
  set_host_hooks({release_gil, acquire_gil, check_signals, print});
  module.def("shutdown", &metalcore::shutdown, nb::arg("patient") = true);
}

}  // namespace metalcore::bindings
