#include "graph/step.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "graph/layout.h"

namespace metalcore::graph {
namespace {

Integers integers_of(nb::handle object, nb::handle name) {
  Integers found;
  const nb::object items = nb::getattr(object, name);
  for (const nb::handle item : nb::borrow<nb::tuple>(items))
    found.push_back(nb::cast<std::int64_t>(item));
  return found;
}

std::uint64_t width_of(const Node& node) {
  return node.nbytes / std::max<std::int64_t>(as_layout(node.layout).size, 1);
}

const Layout& layout_read(const Node& operand) {
  return as_layout(is_a(operand, stepping.view) ? operand.op : operand.layout);
}

}  // namespace

std::span<const Ref> operands_of(const Ref& node) {
  if (is_a(*node, stepping.view)) return {&node, 1};
  return std::span(node->inputs).subspan(is_a(*node, stepping.update));
}

std::optional<Walk> walk_of(const Ref& node) {
  const bool folds = is_a(*node, stepping.reduce);
  const Integers folded = folds ? integers_of(node->op, stepping.axes) : Integers();
  const nb::object frame = is_a(*node, stepping.update) ? nb::getattr(node->op, stepping.region)
                           : folds                      ? node->inputs[0]->layout
                                                        : node->layout;
  const Axes shape = as_layout(frame).shape();
  const auto operands = operands_of(node);
  Walk walk;
  if (!as_layout(frame).size) return walk.extents[0] = 0, folds ? std::optional<Walk>() : walk;
  std::array<int, 64> axes;
  int kept = folds, terms = 0;
  for (std::size_t axis = shape.size(); axis--;) {
    if (shape[axis] == 1) continue;
    axes[axis] = std::ranges::count(folded, static_cast<std::int64_t>(axis)) ? 3 * terms++ : kept++;
    if (kept > 3 || terms > 2 || !std::in_range<std::int16_t>(shape[axis])) return {};
    walk.extents[axes[axis]] = shape[axis];
  }
  bool fits = operands.size() < kMostOperands;
  const auto narrowed = [&](std::int64_t stride) {
    fits &= std::in_range<std::int32_t>(stride);
    return static_cast<std::int32_t>(stride);
  };
  // `count` of its axes, from `first`, lie along the frame's from `along`.
  const auto align = [&](Place& place, const Layout& own, std::size_t first, std::size_t count,
                         std::size_t along) {
    for (std::size_t i = 0; i < count; ++i) {
      if (own.shape()[first + i] == 1) continue;
      place.strides[axes[along + i]] = narrowed(own.strides()[first + i]);
    }
  };
  const auto describe = [&](Place& place, const Layout& own, const Node& of) {
    place.offset = own.offset * width_of(of);
    const std::size_t count = std::min(own.rank(), shape.size());
    align(place, own, own.rank() - count, count, shape.size() - count);
  };
  if (folds) {
    walk.places[0].strides[1] = 1, walk.places[0].strides[2] = walk.extents[1];
  } else {
    describe(walk.places[0], as_layout(frame), *node);
  }
  if (fits && is_a(*node, stepping.gather)) {
    const Layout& source = layout_read(*operands[0]);
    const auto before = nb::cast<std::size_t>(node->op.attr("before"));
    const std::size_t picks = operands.size() - 1, picked = layout_read(*operands[1]).rank();
    walk.places[1].offset = source.offset * width_of(*node);
    align(walk.places[1], source, picks, before, 0);
    align(walk.places[1], source, picks + before, shape.size() - before - picked, before + picked);
    for (std::size_t i = 0; i < picks; ++i) {
      const Layout& own = layout_read(*operands[i + 1]);
      walk.places[i + 2].offset = own.offset * width_of(*operands[i + 1]);
      align(walk.places[i + 2], own, 0, picked, before);
      walk.places[i + 2].strides[3] = narrowed(source.strides()[i]);
    }
    return fits ? std::optional(walk) : std::nullopt;
  }
  if (is_a(*node, stepping.check)) {
    walk.places[2].binding = nb::cast<std::uint32_t>(node->op.attr("axis"));
    walk.places[2].offset = nb::cast<std::int64_t>(node->op.attr("extent"));
    walk.places[3].offset = nb::cast<std::int64_t>(node->op.attr("otherwise"));
  }
  for (std::size_t i = 0; i < operands.size() && fits; ++i) {
    const Node& operand = *operands[i];
    Place& place = walk.places[i + 1];
    if (operand.role == Role::number) {
      std::memcpy(place.strides, operand.number.bytes.data(), sizeof place.strides);
    } else {
      describe(place, layout_read(operand), operand);
    }
  }
  return fits ? std::optional(walk) : std::nullopt;
}

std::int64_t points_of(const Walk& walk) {
  return std::accumulate(walk.extents, walk.extents + 4, std::int64_t{1}, std::multiplies());
}

StepKind::StepKind(const Context& context, const Ref& node) {
  const auto operands = operands_of(node);
  dtypes[0] = node->dtype.ptr();
  for (std::size_t i = 0; i < operands.size(); ++i) {
    dtypes[i + 1] = operands[i]->dtype.ptr();
    detail |= (operands[i]->role == Role::number) << i;
  }
  if (is_a(*node, stepping.apply) || is_a(*node, stepping.reduce)) op = node->op.ptr();
  if (is_a(*node, stepping.gather) || is_a(*node, stepping.check)) op = node->op.type().ptr();
  if (is_a(*node, stepping.reduce)) {
    detail = nb::cast<int>(stepping.team_of(context.owner, node->op, operands[0]->layout));
  }
}

nb::object StepKind::to_python() const {
  nb::list given;
  for (std::size_t i = 1; i < kMostOperands && dtypes[i]; ++i) given.append(nb::handle(dtypes[i]));
  return nb::make_tuple(nb::handle(op), detail, nb::handle(dtypes[0]), nb::tuple(given));
}

}  // namespace metalcore::graph
