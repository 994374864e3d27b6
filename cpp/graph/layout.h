// Where an array's elements lie in its storage. Equal layouts are one object, so caches key on
// identity.
#pragma once

#include <span>

#include "graph/cache.h"

namespace metalcore::graph {

using Integers = Vector<std::int64_t>;
using Axes = std::span<const std::int64_t>;

Integers integers_in(nb::handle sequence);

/// Strides and offset count elements.
struct Layout {
  PyObject_VAR_HEAD std::int64_t offset, size;
  std::uint64_t hash;
  Layout* next;     ///< In the table of all layouts.
  PyObject* dense;  ///< The layout of a copy, or null if that is this one.
  PyObject* tuples[2];
  bool contiguous;
  std::int64_t axes[1];

  std::size_t rank() const { return ob_base.ob_size / 2; }
  Axes shape() const { return {axes, rank()}; }
  Axes strides() const { return {axes + rank(), rank()}; }
  /// Whether it is broadcast, so that positions share an element.
  bool repeats() const;
};

inline const Layout& as_layout(nb::handle object) {
  return *reinterpret_cast<const Layout*>(object.ptr());
}

const Layout& require_layout(nb::handle object);

/// C order, from the start of the storage.
nb::object dense(Axes shape);
inline nb::handle dense_like(nb::handle layout) {
  return as_layout(layout).dense ? as_layout(layout).dense : layout;
}

/// A dense layout of the size of `whole`, of which `view` is a slice if that can be had.
nb::object frame_of(nb::handle view, nb::handle whole);

void bind_layouts(nb::module_& module);

}  // namespace metalcore::graph
