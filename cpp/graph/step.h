// One node as a step of a kernel that serves any shapes.
#pragma once

#include <optional>

#include "graph/context.h"

namespace metalcore::graph {

constexpr std::size_t kMostOperands = 4, kMostSteps = 26;

/// From `compiler/stepwise.py`.
inline struct Stepping {
  nb::handle view, empty, convert, apply, update, reduce, gather, check;
  nb::handle iota, pad, concatenate, scatter, library, summing;
  nb::handle kernel_for, team_of, run_library, pad_modes, settings;
  nb::handle region, axes;  ///< Names of attributes.
} stepping;

/// As in `shaders/array/walks.h`.
struct alignas(16) Place {
  std::int32_t strides[4]{};
  std::int64_t offset = 0;
  std::uint32_t binding = 0, kind = 0;
};

struct Walk {
  Place places[kMostOperands];
  std::uint32_t extents[4]{1, 1, 1, 1};
};

struct Walks {
  Walk steps[kMostSteps];
  std::uint32_t count = 0;
};

inline bool is_a(const Node& node, nb::handle type) {
  return node.op.is_valid() &&
         PyObject_TypeCheck(node.op.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr()));
}

/// Whether its value is its first input's, with a region replaced.
inline bool is_patch(const Node& node) {
  return is_a(node, stepping.update) || is_a(node, stepping.scatter);
}

std::span<const Ref> operands_of(const Ref& node);
/// A node's step, but for where its operands' memory starts. Nothing if it can have none.
std::optional<Walk> walk_of(const Ref& node);
std::int64_t points_of(const Walk& walk);

/// As `Kind` in `compiler/stepwise.py`.
struct StepKind {
  StepKind(const Context& context, const Ref& node);
  bool operator==(const StepKind&) const = default;
  nb::object to_python() const;

  PyObject* op = Py_None;
  int detail = 0;
  std::array<PyObject*, kMostOperands> dtypes{};
};

}  // namespace metalcore::graph
