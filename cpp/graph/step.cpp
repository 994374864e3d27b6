#include "graph/step.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "graph/layout.h"

namespace metalcore::graph {
namespace {

std::uint64_t width_of(const Node& node) {
  return node.nbytes / std::max<std::int64_t>(as_layout(node.layout).size, 1);
}

const Layout& layout_read(const Node& operand) {
  return as_layout(is_a(operand, stepping.view) ? operand.op : operand.layout);
}

/// Lays a node's operands along the axes of its step.
class Walker {
 public:
  explicit Walker(const Ref& node)
      : node_(*node),
        operands_(operands_of(node)),
        folds_(is_a(node_, stepping.reduce)),
        frame_(is_patch(node_) ? nb::getattr(node_.op, stepping.region)
               : folds_        ? node_.inputs[0]->layout
                               : node_.layout),
        shape_(as_layout(frame_).shape()) {}

  std::optional<Walk> walk() {
    if (!as_layout(frame_).size) {
      walk_.extents[0] = 0;
      return folds_ ? std::nullopt : std::optional(walk_);
    }
    if (operands_.size() >= kMostOperands || !choose_axes()) return {};
    if (folds_) {
      walk_.places[0].strides[1] = 1, walk_.places[0].strides[2] = walk_.extents[1];
    } else {
      describe(walk_.places[0], as_layout(frame_), node_);
    }
    if (is_a(node_, stepping.gather)) {
      gather();
    } else {
      for (std::size_t i = 0; i < operands_.size(); ++i) describe(i);
      if (is_a(node_, stepping.check)) check();
      if (is_a(node_, stepping.pad)) pad();
      if (is_a(node_, stepping.concatenate)) concatenate();
    }
    return fits_ ? std::optional(walk_) : std::nullopt;
  }

 private:
  bool choose_axes() {
    const Integers folded = folds_ ? integers_in(nb::getattr(node_.op, stepping.axes)) : Integers();
    int kept = folds_, terms = 0;
    for (std::size_t axis = shape_.size(); axis--;) {
      if (shape_[axis] == 1) continue;
      axes_[axis] =
          std::ranges::count(folded, static_cast<std::int64_t>(axis)) ? 3 * terms++ : kept++;
      if (kept > 3 || terms > 2 || !std::in_range<std::int16_t>(shape_[axis])) return false;
      walk_.extents[axes_[axis]] = shape_[axis];
    }
    return true;
  }

  template <class Narrow = std::int32_t>
  Narrow narrowed(std::int64_t number) {
    fits_ &= std::in_range<Narrow>(number);
    return static_cast<Narrow>(number);
  }

  std::int64_t integer(const char* name) const {
    return nb::cast<std::int64_t>(node_.op.attr(name));
  }

  /// `count` of its axes, from `first`, lie along the frame's from `along`.
  void align(Place& place, const Layout& own, std::size_t first, std::size_t count,
             std::size_t along) {
    for (std::size_t i = 0; i < count; ++i) {
      if (own.shape()[first + i] == 1) continue;
      if (shape_[along + i] == 1) return void(fits_ = false);
      place.strides[axes_[along + i]] = narrowed(own.strides()[first + i]);
    }
  }

  void describe(Place& place, const Layout& own, const Node& of) {
    place.offset = own.offset * width_of(of);
    const std::size_t count = std::min(own.rank(), shape_.size());
    align(place, own, own.rank() - count, count, shape_.size() - count);
  }

  void describe(std::size_t number) {
    const Node& operand = *operands_[number];
    Place& place = walk_.places[number + 1];
    if (operand.role != Role::number) return describe(place, layout_read(operand), operand);
    std::memcpy(place.strides, operand.number.bytes.data(), sizeof place.strides);
  }

  void gather() {
    const Layout& source = layout_read(*operands_[0]);
    const std::size_t before = integer("before"), picks = operands_.size() - 1;
    const std::size_t after = before + layout_read(*operands_[1]).rank();
    walk_.places[1].offset = source.offset * width_of(node_);
    align(walk_.places[1], source, picks, before, 0);
    align(walk_.places[1], source, picks + before, shape_.size() - after, after);
    for (std::size_t i = 1; i <= picks; ++i) {
      const Layout& own = layout_read(*operands_[i]);
      Place& place = walk_.places[i + 1];
      place.offset = own.offset * width_of(*operands_[i]);
      align(place, own, 0, own.rank(), before);
      place.strides[3] = narrowed(source.strides()[i - 1]);
    }
  }

  void check() {
    walk_.places[2].binding = narrowed(integer("axis"));
    walk_.places[2].offset = integer("extent");
    walk_.places[3].offset = integer("otherwise");
  }

  void pad() {
    const Integers before = integers_in(nb::getattr(node_.op, "before"));
    const Layout& own = layout_read(*operands_[0]);
    std::int16_t extents[4]{1, 1, 1, 1};
    fits_ &= own.size > 0;
    for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
      if (shape_[axis] == 1) {
        fits_ &= before[axis] == 0;
        continue;
      }
      walk_.places[3].strides[axes_[axis]] = narrowed<std::int16_t>(before[axis]);
      extents[axes_[axis]] = narrowed<std::int16_t>(own.shape()[axis]);
    }
    std::memcpy(&walk_.places[3].offset, extents, sizeof extents);
  }

  void concatenate() {
    if (operands_.size() == 1) return;
    const std::int64_t axis = integer("axis");
    std::int64_t end = 0;
    for (std::size_t i = 0; i < operands_.size() && (fits_ &= shape_[axis] > 1); ++i) {
      Place& place = walk_.places[i + 1];
      place.offset -=
          end * place.strides[axes_[axis]] * static_cast<std::int64_t>(width_of(*operands_[i]));
      place.strides[3] = narrowed(end += layout_read(*operands_[i]).shape()[axis]);
      walk_.places[0].strides[3] = axes_[axis];
    }
  }

  const Node& node_;
  const std::span<const Ref> operands_;
  const bool folds_;
  const nb::object frame_;
  const Axes shape_;
  std::array<int, 64> axes_;  ///< The step's, for each of the frame's that has several elements.
  Walk walk_;
  bool fits_ = true;
};

}  // namespace

std::span<const Ref> operands_of(const Ref& node) {
  if (is_a(*node, stepping.view)) return {&node, 1};
  return std::span(node->inputs).subspan(is_patch(*node));
}

std::optional<Walk> walk_of(const Ref& node) {
  const auto kinds = {stepping.view,   stepping.apply,       stepping.convert, stepping.update,
                      stepping.reduce, stepping.gather,      stepping.check,   stepping.iota,
                      stepping.pad,    stepping.concatenate, stepping.scatter};
  if (std::ranges::none_of(kinds, [&](nb::handle kind) { return is_a(*node, kind); })) return {};
  return Walker(node).walk();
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
  if (is_a(*node, stepping.apply) || is_a(*node, stepping.reduce)) {
    op = node->op.ptr();
  } else if (!is_a(*node, stepping.view) && !is_a(*node, stepping.convert) &&
             !is_a(*node, stepping.update)) {
    op = node->op.type().ptr();
  }
  if (is_a(*node, stepping.pad)) {
    detail |= nb::cast<int>(stepping.pad_modes.attr("index")(node->op.attr("mode")))
              << kMostOperands;
  }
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
