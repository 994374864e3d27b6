#include "graph/stepwise.h"

#include <algorithm>

#include "bindings/bindings.h"
#include "graph/layout.h"
#include "metalcore/kernel.h"

namespace metalcore::graph {
namespace {

/// A plan costs about as much as this many runs without one.
constexpr std::uint32_t kRunsWorthAPlan = 48;
/// A loop whose shapes keep changing shows as long graphs, or as one form planned again and again.
constexpr std::size_t kLongGraph = 256;
constexpr std::uint32_t kPlansOfOneForm = 8, kRunsToForgetAForm = 64;
constexpr std::size_t kMostOperands = 5;

/// From `compiler/stepwise.py`.
struct Stepping {
  nb::handle view, empty, convert, apply, update, reduce, map_kernel, fold_kernel, settings;
  nb::handle shape, region, axes;  ///< Names of attributes.
} stepping;

/// As in `shaders/array/walks.h`.
struct Walk {
  std::int64_t offsets[kMostOperands]{};
  std::int64_t strides[kMostOperands][4]{};
  std::uint32_t extents[4]{1, 1, 1, 1};
};

Integers integers_of(nb::handle object, nb::handle name) {
  Integers found;
  const nb::object items = nb::getattr(object, name);
  for (const nb::handle item : nb::borrow<nb::tuple>(items))
    found.push_back(nb::cast<std::int64_t>(item));
  return found;
}

bool is_a(const Node& node, nb::handle type) {
  return node.op.is_valid() &&
         PyObject_TypeCheck(node.op.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr()));
}

/// The points that a node's kernel visits, and the axis of a `Walk` for each of their axes.
struct Frame {
  explicit Frame(const Node& node) {
    Integers folded;
    if (is_a(node, stepping.reduce)) folded = integers_of(node.op, stepping.axes);
    layout = is_a(node, stepping.update)   ? nb::getattr(node.op, stepping.region)
             : is_a(node, stepping.reduce) ? node.inputs[0]->layout
                                           : node.layout;
    shape = as_layout(layout).shape();
    axes.assign(shape.size(), -1);
    int kept = is_a(node, stepping.reduce) ? 1 : 0, terms = 0;
    for (std::size_t axis = shape.size(); axis--;) {
      points *= shape[axis];
      const bool folds = std::ranges::count(folded, static_cast<std::int64_t>(axis));
      if (shape[axis] > 1) axes[axis] = folds ? 3 * terms++ : kept++;
    }
    fits = kept <= 3 && terms <= 2 && node.inputs.size() < kMostOperands;
  }

  /// Of an operand that is broadcast to these points.
  void describe(Walk& walk, std::size_t operand, nb::handle place) const {
    const Axes own = as_layout(place).shape(), strides = as_layout(place).strides();
    walk.offsets[operand] = as_layout(place).offset;
    for (std::size_t back = 1; back <= std::min(own.size(), axes.size()); ++back) {
      if (own.end()[-back] > 1) walk.strides[operand][axes.end()[-back]] = strides.end()[-back];
    }
  }

  nb::object layout;
  Axes shape;
  Integers axes;
  std::int64_t points = 1;
  bool fits;
};

bool has_step(const Node& node, std::int64_t small) {
  if (node.role == Role::data || node.role == Role::number || is_a(node, stepping.empty))
    return true;
  const bool view = is_a(node, stepping.view), folds = is_a(node, stepping.reduce);
  if (!view && !folds && !is_a(node, stepping.apply) && !is_a(node, stepping.convert) &&
      !is_a(node, stepping.update)) {
    return false;
  }
  const Frame frame(node);
  return frame.fits && frame.points < small && (frame.points || !folds);
}

class Stepper {
 public:
  explicit Stepper(Context& context, Vector<Ref>& held)
      : context_(context), held_(held), turn_(++context.runs) {}

  /// Makes data of a node. False if other work was queued first, as a signal handler may do.
  bool compute(const Ref& node) {
    if (node->role == Role::data) return true;
    if (is_a(*node, stepping.empty)) return settle(node, context_.device.empty(node->nbytes));
    const bool updates = is_a(*node, stepping.update), folds = is_a(*node, stepping.reduce);
    const Vector<Ref> operands =
        is_a(*node, stepping.view)
            ? Vector<Ref>{node}
            : Vector<Ref>(node->inputs.begin() + updates, node->inputs.end());
    for (const Ref& operand : operands) {
      if (is_a(*operand, stepping.view) && !compute(operand->inputs[0])) return false;
    }
    if (updates && is_a(*operands[0], stepping.view) &&
        operands[0]->inputs[0].get() == node->inputs[0].get() && !compute(operands[0])) {
      return false;
    }

    const Frame frame(*node);
    std::uint32_t team = 0;
    const nb::object kernel =
        frame.points ? kernel_for(*node, frame, operands, team) : nb::object();
    if (context_.runs != turn_) return false;

    Walk walk;
    std::array<Argument, kMostOperands + 1> arguments;
    std::size_t count = 1;
    for (const Ref& operand : frame.points ? operands : Vector<Ref>()) {
      if (operand->role == Role::number) {
        arguments[count++] =
            std::as_bytes(std::span(operand->number.bytes)).first(operand->number.width);
        continue;
      }
      const bool view = is_a(*operand, stepping.view);
      frame.describe(walk, count, view ? operand->op : operand->layout);
      arguments[count++] = *(view ? operand->inputs[0] : operand)->data;
    }
    for (std::size_t axis = 0; axis < frame.shape.size(); ++axis) {
      if (frame.axes[axis] >= 0) walk.extents[frame.axes[axis]] = frame.shape[axis];
    }
    Launch launch{.grid = Size3{folds ? team : walk.extents[0], walk.extents[1], walk.extents[2]}};
    if (folds) {
      walk.strides[0][1] = 1, walk.strides[0][2] = walk.extents[1];
      if (team > 1) launch.threadgroup = Size3{team, 1, 1};
    } else if (frame.points) {
      frame.describe(walk, 0, frame.layout);
    }
    launch.overwrites = !updates;

    const bindings::SignalsHeld whole_step;
    Node* const old = updates ? node->inputs[0].get() : nullptr;
    const bool in_place = old && old->users == 1 && !old->holder;
    const Buffer memory = in_place ? *old->data : context_.device.empty(node->nbytes);
    if (old && !in_place) old->data->copy_to(memory);
    arguments[0] = memory;
    arguments[count++] = std::as_bytes(std::span(&walk, 1));
    if (frame.points) nb::inst_ptr<Kernel>(kernel)->dispatch({arguments.data(), count}, launch);
    if (in_place && (node->home = old->home)) node->home->occupant = node.get();
    return settle(node, memory);
  }

 private:
  nb::object kernel_for(const Node& node, const Frame& frame, const Vector<Ref>& operands,
                        std::uint32_t& team) const {
    if (is_a(node, stepping.reduce)) {
      const nb::object found =
          stepping.fold_kernel(context_.owner, node.op, nb::getattr(frame.layout, stepping.shape),
                               node.dtype, operands[0]->dtype);
      team = nb::cast<std::uint32_t>(found[1]);
      return found[0];
    }
    nb::list dtypes;
    unsigned numbers = 0;
    for (const Ref& operand : operands) {
      numbers |= (operand->role == Role::number) << dtypes.size();
      dtypes.append(operand->dtype);
    }
    const nb::object op = is_a(node, stepping.apply) ? node.op : nb::none();
    return stepping.map_kernel(context_.owner, op, node.dtype, numbers, *dtypes);
  }

  bool settle(const Ref& node, const Buffer& memory) {
    if (node->holder) held_.push_back(node);
    node->become_data(memory);
    return true;
  }

  Context& context_;
  Vector<Ref>& held_;
  const std::uint64_t turn_;
};

/// All of a graph's structure but its shapes and offsets.
std::uint64_t form_of(const Listing& listing) {
  std::uint64_t hash = 0;
  for (const Ref& node : listing.nodes) {
    const nb::handle op = node->op;
    const bool itself = !op.is_valid() || is_a(*node, stepping.apply);
    hash = mixed(hash, reinterpret_cast<std::uintptr_t>((itself ? op : op.type()).ptr()));
    hash = mixed(hash, reinterpret_cast<std::uintptr_t>(node->dtype.ptr()));
  }
  return hash;
}

Sighting& sight(Context& context, std::uint64_t hash, std::uint64_t within) {
  Sighting& last = context.sightings[mixed(hash, 0) % context.sightings.size()];
  if (last.hash != hash || context.runs - last.run > within) last = {.hash = hash};
  last.run = context.runs;
  ++last.count;
  return last;
}

}  // namespace

bool prefers_steps(Context& context, const Listing& listing) {
  if (this_thread.jit_depth || this_thread.recording) return false;
  if (std::ranges::any_of(listing.facts, [](unsigned fact) { return fact & kLent; })) return false;
  const auto forced = stepping.settings.attr("stepwise");
  if (!nb::cast<bool>(forced)) {
    const bool churns =
        listing.nodes.size() >= kLongGraph ||
        sight(context, form_of(listing), kRunsToForgetAForm).count > kPlansOfOneForm;
    if (!churns || sight(context, listing.key.hash, -1).count > kRunsWorthAPlan) return false;
  }
  const auto small = nb::cast<std::int64_t>(stepping.settings.attr("small"));
  return std::ranges::all_of(listing.nodes,
                             [&](const Ref& node) { return has_step(*node, small); });
}

bool run_steps(Context& context, Vector<Ref> nodes, Vector<Ref>& held) {
  Stepper stepper(context, held);
  // A view is read where it lies, and must be gone by the time that what it views is written.
  std::erase_if(nodes, [](const Ref& node) {
    return node->role == Role::number || (is_a(*node, stepping.view) && !node->holder);
  });
  for (Ref& listed : nodes) {
    const Ref node = std::move(listed);
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!stepper.compute(node)) return false;
  }
  return true;
}

void bind_steps(nb::module_& module) {
  module.def("know_steps", [](const nb::args& given) {
    auto take = [&, place = 0]() mutable { return nb::object(given[place++]).release(); };
    const auto name = [](const char* text) { return PyUnicode_InternFromString(text); };
    stepping = {take(), take(), take(), take(),        take(),         take(),
                take(), take(), take(), name("shape"), name("region"), name("axes")};
  });
}

}  // namespace metalcore::graph
