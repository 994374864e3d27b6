#include "bindings/borrowed.h"

#include <nanobind/stl/vector.h>

#include <bit>

#include "bindings/dlpack.h"

namespace metalcore::bindings {
namespace {

constexpr std::int32_t kDlpackHost = 1;
constexpr std::size_t kMostTensors = 16;

struct ExchangeApi {
  std::uint32_t major, minor;
  const ExchangeApi* older;
  void *allocate, *to_managed, *from_managed;
  int (*view)(void* object, Tensor* out);
  int (*current_stream)(std::int32_t device_type, std::int32_t device_id, void** out);
};

PyObject* exchange_key;

const ExchangeApi* exchange_api_of(PyObject* object) {
  PyObject* const capsule = _PyType_Lookup(Py_TYPE(object), exchange_key);
  if (!capsule || !PyCapsule_IsValid(capsule, "dlpack_exchange_api")) return nullptr;
  auto* api = static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule, "dlpack_exchange_api"));
  while (api && api->major != 1) api = api->older;
  return api && api->view ? api : nullptr;
}

struct View {
  Tensor tensor;  ///< Its shape and strides last until Python next runs.
  std::uintptr_t stream = 0;

  std::uintptr_t address() const {
    return reinterpret_cast<std::uintptr_t>(tensor.data) + tensor.byte_offset;
  }
};

/// Nothing for a tensor that the API refuses, so that `__dlpack__` can say why. A complex one may
/// be a lazy conjugate, which only that would tell.
std::optional<View> view_of_tensor(PyObject* object) {
  const ExchangeApi* const api = exchange_api_of(object);
  if (!api) return std::nullopt;
  View view;
  void* stream = nullptr;
  const Tensor& t = view.tensor;
  if (api->view(object, &view.tensor) ||
      (t.device_type != kDlpackHost && api->current_stream(t.device_type, t.device_id, &stream))) {
    PyErr_Clear();
    return std::nullopt;
  }
  if (t.code == 5) return std::nullopt;
  view.stream = reinterpret_cast<std::uintptr_t>(stream);
  return view;
}

Scalar scalar_of_tensor(const Tensor& t) {
  if (t.lanes != 1 || !std::has_single_bit(t.bits) || t.bits < 8 || t.bits > 64)
    return Scalar::untyped;
  if (t.code <= 1) {
    return static_cast<Scalar>(static_cast<int>(Scalar::int8) + 2 * (std::countr_zero(t.bits) - 3) +
                               t.code);
  }
  if (t.code == 2 && t.bits > 8) {
    return t.bits == 16 ? Scalar::float16 : t.bits == 32 ? Scalar::float32 : Scalar::float64;
  }
  if (t.code == 4 && t.bits == 16) return Scalar::bfloat16;
  return t.code == 6 && t.bits == 8 ? Scalar::boolean : Scalar::untyped;
}

}  // namespace

bool BorrowedTensors::read(PyObject* object, Argument& argument) {
  const std::optional<View> view = view_of_tensor(object);
  if (!view || buffers_.size() == kMostTensors) return false;
  const Tensor& t = view->tensor;
  const Device device = kernel_.device();
  const DeviceInfo& info = device.info();
  const bool on_host = t.device_type == kDlpackHost;
  const bool reachable = on_host ? info.host_addresses
                                 : t.device_type == info.dlpack_type &&
                                       t.device_id == static_cast<std::int32_t>(info.index) &&
                                       stream_.value_or(view->stream) == view->stream;
  const Scalar scalar = scalar_of_tensor(t);
  if (!reachable || scalar == Scalar::untyped || device.recording()) return false;
  std::int64_t count = 1;
  for (int axis = t.ndim; axis-- > 0; count *= t.shape[axis]) {
    if (t.strides && t.shape[axis] > 1 && t.strides[axis] != count) return false;
  }
  if (!t.data && count) return false;

  // A stream frees memory in its own order. A wait on the host may be interrupted.
  if (!on_host) stream_ = view->stream;
  const bool triples = t.ndim > 1 && t.shape[t.ndim - 1] == 3;
  buffers_.reserve(kMostTensors);
  Buffer& buffer = buffers_.emplace_back(device.borrow(view->address(), count * size_of(scalar),
                                                       on_host ? share_of(object) : nullptr));
  buffer.set_element(scalar, triples);
  argument = buffer;
  return true;
}

void BorrowedTensors::dispatch_in_order(std::span<const Argument> arguments,
                                        const Launch& launch) const {
  const Device device = kernel_.device();
  if (stream_) device.follow(*stream_);
  kernel_.dispatch(arguments, launch);
  if (stream_) return device.lead(*stream_);
  for (const Buffer& buffer : buffers_) buffer.wait();
}

void bind_borrowed(nb::module_& module) {
  exchange_key = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  module.def("dlpack_view", [](nb::handle object) -> nb::object {
    const std::optional<View> view = view_of_tensor(object.ptr());
    if (!view) return nb::none();
    const Tensor& t = view->tensor;
    const auto extents = [&](const std::int64_t* first) {
      return std::vector<std::int64_t>(first, first ? first + t.ndim : first);
    };
    return nb::make_tuple(view->address(), nb::make_tuple(t.device_type, t.device_id),
                          nb::make_tuple(t.code, t.bits, t.lanes), extents(t.shape),
                          extents(t.strides), view->stream);
  });
}

}  // namespace metalcore::bindings
