#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include "bindings/bindings.h"
#include "metalcore/device.h"

namespace metalcore::bindings {
namespace {

PyTypeObject* buffer_type;

/// The buffer protocol, by way of the array that `numpy()` gives.
int get_buffer(PyObject* self, Py_buffer* view, int flags) {
  view->obj = nullptr;
  const nb::object array = nb::steal(PyObject_CallMethod(self, "numpy", nullptr));
  return array.is_valid() ? PyObject_GetBuffer(array.ptr(), view, flags) : -1;
}

template <class Byte>
nb::object view_of(const Buffer& buffer) {
  const auto bytes = buffer.contents(!std::is_const_v<Byte>);
  const nb::capsule share(new Buffer(buffer),
                          [](void* held) noexcept { delete static_cast<Buffer*>(held); });
  return nb::cast(nb::ndarray<nb::numpy, Byte>(bytes.data(), {bytes.size()}, share));
}

}  // namespace

std::shared_ptr<void> share_of(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* held) {
            if (!Py_IsInitialized()) return;
            const nb::gil_scoped_acquire gil;
            Py_DECREF(held);
          }};
}

Buffer* as_buffer(PyObject* object) {
  return PyObject_TypeCheck(object, buffer_type) && nb::inst_ready(object)
             ? nb::inst_ptr<Buffer>(object)
             : nullptr;
}

void bind_buffer(nb::module_& module) {
  nb::list scalars;
  for (int i = 0; i <= static_cast<int>(Scalar::float64); ++i) {
    scalars.append(to_str(name_of(static_cast<Scalar>(i))));
  }
  module.attr("scalars") = nb::tuple(scalars);

  static PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)},
                                {0, nullptr}};
  auto type = nb::class_<Buffer>(module, "BufferBase", nb::type_slots(slots));
  buffer_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  type.def("__init__",
           [](Buffer* self, const Device& device, std::uint64_t nbytes, int storage, bool pooled,
              std::string label, bool zeroed) {
             const BufferOptions options{static_cast<Storage>(storage), pooled, std::move(label)};
             new (self)
                 Buffer(zeroed ? device.buffer(nbytes, options) : device.empty(nbytes, options));
           })
      .def("__init__", [](Buffer* self, const Buffer& whole, std::uint64_t offset,
                          std::uint64_t nbytes) { new (self) Buffer(whole.slice(offset, nbytes)); })
      .def("__init__",
           [](Buffer* self, const Device& device, nb::handle memory, bool writable) {
             const auto held = std::make_shared<HostBytes>(memory, writable);
             new (self) Buffer(device.wrap(held->bytes(), held, writable));
           })
      .def("__init__",
           [](Buffer* self, const Device& device, nb::handle owner, std::uintptr_t address,
              std::uint64_t nbytes) {
             new (self) Buffer(device.adopt(address, nbytes, share_of(owner)));
           })
      .def(
          "__init__",
          [](Buffer* self, const Device& device, nb::handle owner, std::uintptr_t address,
             std::uint64_t nbytes, bool writable) {
            new (self) Buffer(device.borrow(address, nbytes,
                                            owner.is_none() ? nullptr : share_of(owner), writable));
          },
          nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg())
      .def_prop_ro("nbytes", &Buffer::nbytes, "The size in bytes.")
      .def_prop_ro("writable", &Buffer::writable, "False for wrapped read-only memory.")
      .def_prop_ro("_shared", [](const Buffer& self) { return self.storage() == Storage::shared; })
      .def_prop_ro("_label", &Buffer::label)
      .def("_set_element",
           [](Buffer& self, int scalar, bool triples) {
             self.set_element(static_cast<Scalar>(scalar), triples);
           })
      .def("_wait", &Buffer::wait)
      .def(
          "_lend",
          [](const Buffer& self, nb::handle /* borrower */) {
            using Loan = std::shared_ptr<void>;
            return nb::capsule(new Loan(self.lend()),
                               [](void* loan) noexcept { delete static_cast<Loan*>(loan); });
          },
          nb::keep_alive<2, 0>())
      .def("_forgive", &Buffer::forgive)
      .def("_address", &Buffer::address)
      .def("_view",
           [](const Buffer& self) {
             return self.writable() ? view_of<std::uint8_t>(self)
                                    : view_of<const std::uint8_t>(self);
           })
      .def("_read_into",
           [](const Buffer& self, nb::handle memory, std::uint64_t offset) {
             self.read(HostBytes(memory, true).bytes(), offset);
           })
      .def("_write",
           [](const Buffer& self, nb::handle memory, std::uint64_t offset) {
             self.write(HostBytes(memory, false).bytes(), offset);
           })
      .def("_fill", &Buffer::fill)
      .def("_copy_to", &Buffer::copy_to);
}

}  // namespace metalcore::bindings
