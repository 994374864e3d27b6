// Making and taking DLPack capsules. The layouts are those of DLPack 1.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "bindings/dlpack.h"

namespace metalcore::bindings {
namespace {

struct Legacy {
  static constexpr const char* kName = "dltensor";
  Tensor tensor;
  void* context;
  void (*deleter)(Legacy*);
};

struct Versioned {
  static constexpr const char* kName = "dltensor_versioned";
  std::uint32_t major = 1, minor = 0;
  void* context;
  void (*deleter)(Versioned*);
  std::uint64_t flags;
  Tensor tensor;
};

using Extents = std::vector<std::int64_t>;

template <class Managed>
nb::object make_capsule(Managed managed, nb::object owner, Extents shape, Extents strides) {
  struct Context {
    Managed managed;
    nb::object owner;
    Extents shape, strides;
  };
  auto* context = new Context{managed, std::move(owner), std::move(shape), std::move(strides)};
  context->managed.tensor.shape = context->shape.data();
  context->managed.tensor.strides = context->strides.data();
  context->managed.context = context;
  context->managed.deleter = [](Managed* self) {
    if (!Py_IsInitialized()) return;
    const nb::gil_scoped_acquire gil;
    delete static_cast<Context*>(self->context);
  };
  // A consumer renames the capsule, and then calls the deleter itself.
  return nb::steal(PyCapsule_New(&context->managed, Managed::kName, [](PyObject* capsule) {
    if (!PyCapsule_IsValid(capsule, Managed::kName)) return;
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::kName));
    unused->deleter(unused);
  }));
}

/// Takes over a capsule's tensor. The first item of the result keeps its memory alive.
template <class Managed>
nb::tuple take(nb::handle capsule, const char* used_name) {
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), Managed::kName));
  if (!managed) throw nb::python_error();
  std::uint64_t flags = 0;
  if constexpr (std::is_same_v<Managed, Versioned>) {
    if (managed->major != 1) throw nb::buffer_error("from_dlpack: expected a tensor of DLPack 1");
    flags = managed->flags;
  }
  PyCapsule_SetName(capsule.ptr(), used_name);
  const nb::capsule owner(managed, [](void* held) noexcept {
    auto* self = static_cast<Managed*>(held);
    if (self->deleter) self->deleter(self);
  });
  const Tensor& tensor = managed->tensor;
  const auto extents = [&](const std::int64_t* first) {
    return first ? Extents(first, first + tensor.ndim) : Extents();
  };
  return nb::make_tuple(owner, reinterpret_cast<std::uintptr_t>(tensor.data) + tensor.byte_offset,
                        nb::make_tuple(tensor.device_type, tensor.device_id),
                        nb::make_tuple(tensor.code, tensor.bits, tensor.lanes),
                        extents(tensor.shape), extents(tensor.strides), flags);
}

}  // namespace

void bind_dlpack(nb::module_& module) {
  module.def("dlpack_take", [](nb::handle capsule) {
    return PyCapsule_IsValid(capsule.ptr(), Versioned::kName)
               ? take<Versioned>(capsule, "used_dltensor_versioned")
               : take<Legacy>(capsule, "used_dltensor");
  });
  module.def("dlpack_capsule", [](nb::object buffer, std::uintptr_t address,
                                  std::pair<std::int32_t, std::int32_t> device,
                                  std::pair<std::uint8_t, std::uint8_t> dtype, Extents shape,
                                  Extents strides, bool versioned, std::uint64_t flags) {
    const Tensor tensor{reinterpret_cast<void*>(address),
                        device.first,
                        device.second,
                        static_cast<std::int32_t>(shape.size()),
                        dtype.first,
                        dtype.second,
                        1};
    return versioned
               ? make_capsule(Versioned{.flags = flags, .tensor = tensor}, buffer, shape, strides)
               : make_capsule(Legacy{.tensor = tensor}, buffer, shape, strides);
  });
}

}  // namespace metalcore::bindings
