#pragma once

#include <nanobind/nanobind.h>

#include <span>
#include <string_view>
#include <vector>

#include "metalcore/kernel.h"

namespace metalcore::bindings {

namespace nb = nanobind;

void bind_host(nb::module_& module);
void bind_buffer(nb::module_& module);
void bind_buffer_shortcut(nb::module_& module);
void bind_dlpack(nb::module_& module);
void bind_texture(nb::module_& module);
void bind_borrowed(nb::module_& module);
void bind_kernel(nb::module_& module);
void bind_gemm(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_tensors(nb::module_& module);
void bind_capture(nb::module_& module);
void bind_program(nb::module_& module);
void bind_device(nb::module_& module);
void bind_msl(nb::module_& module);

/// Sets Python's error from the exception being handled.
void set_python_error();

/// While one lives, this thread's waits do not run signal handlers.
struct SignalsHeld {
  SignalsHeld() { ++count; }
  SignalsHeld(const SignalsHeld&) = delete;
  ~SignalsHeld() { --count; }
  static inline thread_local int count = 0;
};

/// Text from users' files need not be UTF-8.
nb::str to_str(std::string_view text);

/// A contiguous Python buffer, held. Any thread may drop it.
class HostBytes {
 public:
  HostBytes(nb::handle object, bool writable) {
    if (PyObject_GetBuffer(object.ptr(), &view_, writable ? PyBUF_WRITABLE : PyBUF_SIMPLE) != 0) {
      throw nb::python_error();
    }
  }
  HostBytes(const HostBytes&) = delete;
  ~HostBytes() {
    if (!Py_IsInitialized()) return;
    const nb::gil_scoped_acquire gil;
    PyBuffer_Release(&view_);
  }

  std::span<std::byte> bytes() const {
    return {static_cast<std::byte*>(view_.buf), static_cast<std::size_t>(view_.len)};
  }

 private:
  Py_buffer view_;
};

/// A reference to `object` that any thread may drop.
std::shared_ptr<void> share_of(nb::handle object);

/// Null if `object` is not a buffer.
Buffer* as_buffer(PyObject* object);

/// Reads buffers, textures, samplers, None, numbers, bytes, tuples of numbers and `Members` as
/// arguments, which borrow from the objects and from this.
class ArgumentReader {
 public:
  /// False for any other object.
  bool read(PyObject* object, Argument& argument);
  /// Throws TypeError for any other object.
  Argument require(nb::handle object);

 private:
  std::vector<std::vector<Argument>> lists_;
};

}  // namespace metalcore::bindings
