#include "graph/layout.h"

#include <structmember.h>

#include <algorithm>
#include <functional>
#include <optional>

#include "graph/cell.h"

namespace metalcore::graph {
namespace {

constexpr std::size_t kMostAxes = 64;
constexpr std::int64_t kTooMany = std::int64_t{1} << 55;

PyTypeObject* layout_type;
std::vector<Layout*>& all_layouts = *new std::vector<Layout*>(1 << 12);
std::size_t layout_count = 0;

Layout*& chain_of(std::uint64_t hash) { return all_layouts[hash & (all_layouts.size() - 1)]; }

void enter(Layout* layout) { layout->next = std::exchange(chain_of(layout->hash), layout); }

template <class... Values>
[[noreturn]] void refuse(PyObject* error, const char* format, Values... values) {
  PyErr_Format(error, format, values...);
  throw nb::python_error();
}

nb::object tuple_of(Axes numbers) {
  nb::object tuple = nb::steal(PyTuple_New(numbers.size()));
  if (!tuple.is_valid()) throw nb::python_error();
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    PyTuple_SET_ITEM(tuple.ptr(), i, nb::int_(numbers[i]).release().ptr());
  }
  return tuple;
}

std::int64_t integer_of(nb::handle number) {
  const Py_ssize_t value = PyNumber_AsSsize_t(number.ptr(), PyExc_ValueError);
  if (value == -1 && PyErr_Occurred()) throw nb::python_error();
  return value;
}

/// Strides that overflow are those of an array with no elements, or of one that is refused.
std::int64_t wrapped(std::uint64_t a, std::uint64_t b) { return static_cast<std::int64_t>(a * b); }

Integers dense_strides(Axes shape) {
  Integers strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;) {
    strides[axis - 1] = wrapped(strides[axis], shape[axis] ? shape[axis] : 1);
  }
  return strides;
}

nb::object layout_of(Axes shape, Axes strides, std::int64_t offset) {
  if (shape.size() > kMostAxes) {
    refuse(PyExc_ValueError, "array: expected at most 64 dimensions, got %zu", shape.size());
  }
  const bool empty = std::ranges::count(shape, 0);
  std::int64_t size = !empty;
  if (empty) offset = 0;
  std::uint64_t hash = mixed(shape.size(), offset);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (__builtin_mul_overflow(size, shape[axis], &size) || size >= kTooMany) {
      refuse(PyExc_ValueError, "array: expected fewer than 2**55 elements, got shape %R",
             tuple_of(shape).ptr());
    }
    hash = mixed(mixed(hash, shape[axis]), strides[axis]);
  }
  for (Layout* each = chain_of(hash); each; each = each->next) {
    if (each->hash == hash && each->offset == offset && std::ranges::equal(each->shape(), shape) &&
        std::ranges::equal(each->strides(), strides)) {
      return nb::borrow(reinterpret_cast<PyObject*>(each));
    }
  }

  const Integers plain = dense_strides(shape);
  nb::object copy;
  if (offset || !std::ranges::equal(plain, strides)) copy = layout_of(shape, plain, 0);
  Layout* const made = PyObject_NewVar(Layout, layout_type, 2 * shape.size());
  if (!made) throw nb::python_error();
  made->offset = offset, made->size = size, made->hash = hash;
  made->dense = copy.release().ptr();
  made->tuples[0] = made->tuples[1] = nullptr;
  std::ranges::copy(strides, std::ranges::copy(shape, &made->axes[0]).out);
  made->contiguous = true;
  for (std::size_t axis = 0; axis < shape.size() && size; ++axis) {
    made->contiguous &= shape[axis] == 1 || strides[axis] == plain[axis];
  }
  enter(made);
  if (++layout_count > all_layouts.size()) {
    for (Layout* each : std::exchange(all_layouts, std::vector<Layout*>(4 * all_layouts.size()))) {
      while (each) enter(std::exchange(each, each->next));
    }
  }
  return nb::steal(reinterpret_cast<PyObject*>(made));
}

void free_layout(PyObject* self) {
  auto* const layout = reinterpret_cast<Layout*>(self);
  Layout** link = &chain_of(layout->hash);
  while (*link != layout) link = &(*link)->next;
  *link = layout->next;
  --layout_count;
  for (PyObject* held : {layout->dense, layout->tuples[0], layout->tuples[1]}) Py_XDECREF(held);
  PyObject_Free(self);
  Py_DECREF(layout_type);
}

bool is_basic(PyObject* item) {
  if (!PySlice_Check(item))
    return PyLong_CheckExact(item) || item == Py_None || item == Py_Ellipsis;
  const auto& slice = *reinterpret_cast<PySliceObject*>(item);
  return std::ranges::all_of(std::array{slice.start, slice.stop, slice.step}, [](PyObject* bound) {
    return bound == Py_None || PyLong_CheckExact(bound);
  });
}

/// Basic indexing. None unless `key` has only ints, None, `...` and slices of ints.
nb::object selected(nb::handle given, nb::handle key) {
  const Layout& layout = require_layout(given);
  PyObject* const alone = key.ptr();
  const std::span<PyObject* const> items =
      PyTuple_CheckExact(alone)
          ? std::span<PyObject* const>(PySequence_Fast_ITEMS(alone), PyTuple_GET_SIZE(alone))
          : std::span(&alone, 1);
  if (!std::ranges::all_of(items, is_basic)) return nb::none();
  const std::size_t ellipses = std::ranges::count(items, Py_Ellipsis);
  const std::size_t used = items.size() - ellipses - std::ranges::count(items, Py_None);
  if (ellipses > 1) throw nb::index_error("index: expected at most one ellipsis");
  if (used > layout.rank()) {
    refuse(PyExc_IndexError, "index: expected at most %zu indices for %R, got %zu", layout.rank(),
           tuple_of(layout.shape()).ptr(), used);
  }
  Integers shape, strides;
  std::int64_t offset = layout.offset;
  std::size_t axis = 0;
  const auto keep_the_rest = [&] {
    for (const std::size_t end = axis + layout.rank() - used; axis < end; ++axis) {
      shape.push_back(layout.shape()[axis]), strides.push_back(layout.strides()[axis]);
    }
  };
  for (PyObject* item : items) {
    if (item == Py_None) {
      shape.push_back(1), strides.push_back(0);
    } else if (item == Py_Ellipsis) {
      keep_the_rest();
    } else {
      const std::int64_t extent = layout.shape()[axis], stride = layout.strides()[axis];
      Py_ssize_t start, stop, step;
      if (PySlice_Check(item)) {
        if (PySlice_Unpack(item, &start, &stop, &step) < 0) throw nb::python_error();
        shape.push_back(PySlice_AdjustIndices(extent, &start, &stop, step));
        strides.push_back(wrapped(stride, shape.back() > 1 ? step : 1));
      } else if (start = PyNumber_AsSsize_t(item, nullptr); start < -extent || start >= extent) {
        refuse(PyExc_IndexError, "index %S is out of bounds for axis %zu with size %zd", item, axis,
               static_cast<Py_ssize_t>(extent));
      } else if (start < 0) {
        start += extent;
      }
      if (layout.size) offset += start * stride;
      ++axis;
    }
  }
  if (!ellipses) keep_the_rest();
  return layout_of(shape, strides, offset);
}

/// As `Box` in `graph/boxes.py`. The axis of one that stays is -1.
struct Box {
  Integers corner, axes, steps;
};

std::optional<Box> box_in(const Layout& view, const Layout& whole) {
  if (!whole.size) return {};
  Box box;
  for (std::size_t axis = 0; axis < whole.rank(); ++axis) {
    box.corner.push_back(view.offset / whole.strides()[axis] % whole.shape()[axis]);
  }
  Integers low = box.corner, high = box.corner;
  for (std::size_t own = 0; own < view.rank(); ++own) {
    const std::int64_t extent = view.shape()[own], stride = view.strides()[own];
    box.axes.push_back(-1), box.steps.push_back(0);
    if (extent == 1 || stride == 0) continue;
    const auto found = std::ranges::lower_bound(whole.strides(), std::abs(stride), std::greater());
    if (found == whole.strides().end() || stride % *found) return {};
    const std::int64_t axis = box.axes.back() = found - whole.strides().begin();
    const std::int64_t step = box.steps.back() = stride / *found;
    (step > 0 ? high : low)[axis] += step * (extent - 1);
    if (low[axis] < 0 || high[axis] >= whole.shape()[axis]) return {};
  }
  return box;
}

nb::object box_for_python(nb::handle view, nb::handle whole) {
  const auto box = box_in(require_layout(view), require_layout(whole));
  if (!box) return nb::none();
  return nb::make_tuple(tuple_of(box->corner), tuple_of(box->axes), tuple_of(box->steps));
}

template <int which>
PyObject* tuple_attribute(PyObject* self, void*) {
  auto& layout = *reinterpret_cast<Layout*>(self);
  return guarded([&] {
    if (!layout.tuples[which]) {
      layout.tuples[which] = tuple_of(which ? layout.strides() : layout.shape()).release().ptr();
    }
    return nb::borrow(layout.tuples[which]);
  });
}

PyObject* span_of(PyObject* self, PyObject*) {
  const Layout& layout = as_layout(self);
  long long low = layout.offset, high = layout.offset + (layout.size != 0);
  for (std::size_t axis = 0; axis < layout.rank() && layout.size; ++axis) {
    const std::int64_t reach = (layout.shape()[axis] - 1) * layout.strides()[axis];
    (reach < 0 ? low : high) += reach;
  }
  return Py_BuildValue("LL", low, high);
}

PyObject* has_repeats(PyObject* self, PyObject*) {
  return PyBool_FromLong(as_layout(self).repeats());
}

}  // namespace

Integers integers_in(nb::handle sequence) {
  Integers found;
  for (const nb::handle item : sequence) found.push_back(integer_of(item));
  return found;
}

const Layout& require_layout(nb::handle object) {
  if (!Py_IS_TYPE(object.ptr(), layout_type)) throw nb::type_error("expected a layout");
  return as_layout(object);
}

bool Layout::repeats() const {
  for (std::size_t axis = 0; axis < rank() && size; ++axis) {
    if (shape()[axis] > 1 && strides()[axis] == 0) return true;
  }
  return false;
}

nb::object dense(Axes shape) { return layout_of(shape, dense_strides(shape), 0); }

nb::object frame_of(nb::handle given, nb::handle given_whole) {
  const Layout &view = require_layout(given), &whole = require_layout(given_whole);
  if (view.contiguous && view.size == whole.size) return nb::borrow(dense_like(given));
  if (view.size <= 1) return nb::borrow(given_whole);
  if (auto box = box_in(view, whole)) {
    std::erase(box->axes, -1);
    std::ranges::sort(box->axes);
    if (std::ranges::adjacent_find(box->axes) == box->axes.end()) return nb::borrow(given_whole);
  }
  Integers ends{1};
  for (std::size_t axis = 0; axis < view.rank(); ++axis) {
    const std::int64_t stride = std::abs(view.strides()[axis]);
    if (view.shape()[axis] > 1 && stride && !std::ranges::count(ends, stride)) {
      ends.push_back(stride);
    }
  }
  std::ranges::sort(ends, std::greater());
  std::int64_t outer = whole.size;
  for (std::int64_t& end : ends) {
    if (outer % end) return nb::borrow(given_whole);
    end = std::exchange(outer, end) / end;
  }
  return dense(ends);
}

void bind_layouts(nb::module_& module) {
  static PyMemberDef members[] = {
      {"offset", T_LONGLONG, offsetof(Layout, offset), READONLY, nullptr},
      {"size", T_LONGLONG, offsetof(Layout, size), READONLY, nullptr},
      {"contiguous", T_BOOL, offsetof(Layout, contiguous), READONLY, nullptr},
      {"_dense", T_OBJECT, offsetof(Layout, dense), READONLY, nullptr},
      {},
  };
  static PyGetSetDef attributes[] = {{"shape", tuple_attribute<0>, nullptr, nullptr, nullptr},
                                     {"strides", tuple_attribute<1>, nullptr, nullptr, nullptr},
                                     {}};
  static PyMethodDef methods[] = {
      {"span", span_of, METH_NOARGS, "The first element that it touches, and one past the last."},
      {"repeats", has_repeats, METH_NOARGS, "Whether positions share an element."},
      {},
  };
  PyType_Slot slots[] = {{Py_tp_dealloc, reinterpret_cast<void*>(free_layout)},
                         {Py_tp_members, members},
                         {Py_tp_getset, attributes},
                         {Py_tp_methods, methods},
                         {}};
  layout_type = add_type(module, "Layout",
                         {"metalcore._core.Layout", offsetof(Layout, axes), sizeof(std::int64_t),
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots});
  module.def("layout_of", [](nb::handle shape, nb::handle strides, nb::handle offset) {
    const Integers extents = integers_in(shape), steps = integers_in(strides);
    if (extents.size() != steps.size()) throw nb::value_error("expected a stride for each axis");
    return layout_of(extents, steps, integer_of(offset));
  });
  module.def("dense", [](nb::handle shape) { return dense(integers_in(shape)); });
  module.def("selected", selected, nb::arg(), nb::arg().none());
  module.def("box_in", box_for_python);
  module.def("frame_of", frame_of);
}

}  // namespace metalcore::graph
