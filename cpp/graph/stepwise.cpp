#include "graph/stepwise.h"

#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "bindings/bindings.h"
#include "graph/layout.h"
#include "metalcore/kernel.h"

namespace metalcore::graph {
namespace {

/// A plan costs about as much as this many runs without one.
constexpr std::uint32_t kRunsWorthAPlan = 48;
/// A loop whose shapes keep changing shows as long graphs, or as one form planned again and again.
constexpr std::size_t kLongGraph = 128;
constexpr std::uint32_t kPlansOfOneForm = 8, kRunsToForgetAForm = 64;
constexpr std::size_t kMostOperands = 4;
/// What one launch takes. Its first buffer is for the values that nothing reads after the graph.
constexpr std::size_t kMostSteps = 26, kWritten = 8, kBindings = 16;
constexpr std::uint64_t kScratchBytes = 1 << 18;
/// A step of more points than this for each thread of a threadgroup gets a launch of its own.
constexpr std::int64_t kPointsOfAThread = 4;

/// From `compiler/stepwise.py`.
struct Stepping {
  nb::handle view, empty, convert, apply, update, reduce, kernel_for, team_of, settings;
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

std::span<const Ref> operands_of(const Ref& node) {
  if (is_a(*node, stepping.view)) return {&node, 1};
  return std::span(node->inputs).subspan(is_a(*node, stepping.update));
}

std::uint64_t width_of(const Node& node) {
  return node.nbytes / std::max<std::int64_t>(as_layout(node.layout).size, 1);
}

/// A node's step, but for where its operands' memory starts. Nothing if it has too many axes.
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
  const auto describe = [&](Place& place, const Layout& own, const Node& of) {
    place.offset = own.offset * width_of(of);
    for (std::size_t back = 1; back <= std::min(own.rank(), shape.size()); ++back) {
      if (own.shape().end()[-back] == 1) continue;
      fits &= std::in_range<std::int32_t>(own.strides().end()[-back]);
      place.strides[axes[shape.size() - back]] = own.strides().end()[-back];
    }
  };
  if (folds) {
    walk.places[0].strides[1] = 1, walk.places[0].strides[2] = walk.extents[1];
  } else {
    describe(walk.places[0], as_layout(frame), *node);
  }
  for (std::size_t i = 0; i < operands.size() && fits; ++i) {
    const Node& operand = *operands[i];
    Place& place = walk.places[i + 1];
    if (operand.role == Role::number) {
      std::memcpy(place.strides, operand.number.bytes.data(), sizeof place.strides);
    } else {
      describe(place, as_layout(is_a(operand, stepping.view) ? operand.op : operand.layout),
               operand);
    }
  }
  return fits ? std::optional(walk) : std::nullopt;
}

std::int64_t points_of(const Walk& walk) {
  return std::accumulate(walk.extents, walk.extents + 4, std::int64_t{1}, std::multiplies());
}

/// A map that is not small takes its points from `spare`. A fold would add in another order.
bool has_step(const Ref& node, std::int64_t small, std::int64_t& spare) {
  if (node->role == Role::data || node->role == Role::number || is_a(*node, stepping.empty)) {
    return true;
  }
  const auto kinds = {stepping.view, stepping.apply, stepping.convert, stepping.update,
                      stepping.reduce};
  if (std::ranges::none_of(kinds, [&](nb::handle kind) { return is_a(*node, kind); })) return false;
  const auto walk = walk_of(node);
  if (!walk || points_of(*walk) < small) return walk.has_value();
  return !is_a(*node, stepping.reduce) && (spare -= points_of(*walk)) >= 0;
}

/// As `Kind` in `compiler/stepwise.py`.
struct StepKind {
  StepKind(const Context& context, const Ref& node) {
    const auto operands = operands_of(node);
    dtypes[0] = node->dtype.ptr();
    for (std::size_t i = 0; i < operands.size(); ++i) {
      dtypes[i + 1] = operands[i]->dtype.ptr();
      detail |= (operands[i]->role == Role::number) << i;
    }
    if (is_a(*node, stepping.apply) || is_a(*node, stepping.reduce)) op = node->op.ptr();
    if (is_a(*node, stepping.reduce)) {
      detail = nb::cast<int>(stepping.team_of(context.owner, node->op, operands[0]->layout));
    }
  }
  bool operator==(const StepKind&) const = default;

  nb::object to_python() const {
    nb::list given;
    for (std::size_t i = 1; i < kMostOperands && dtypes[i]; ++i)
      given.append(nb::handle(dtypes[i]));
    return nb::make_tuple(nb::handle(op), detail, nb::handle(dtypes[0]), nb::tuple(given));
  }

  PyObject* op = Py_None;
  int detail = 0;
  std::array<PyObject*, kMostOperands> dtypes{};
};

/// Gathers steps into launches. A node becomes data when its step is added, so whatever happens,
/// `launch` must follow. No Python runs meanwhile.
class Stepper {
 public:
  Stepper(Context& context, const Kernel& kernel, std::uint32_t threads)
      : context_(context), kernel_(kernel), threads_(threads) {}

  bool is_idle() const { return !walks_.count; }

  /// `kept` says whether something reads it after the graph.
  void compute(const Ref& node, std::uint32_t kind, bool kept) {
    if (is_a(*node, stepping.empty)) return node->become_data(context_.device.empty(node->nbytes));
    Walk walk = *walk_of(node);
    const auto operands = operands_of(node);
    const std::int64_t points = points_of(walk);
    const bool alone = threads_ > 1 && points > kPointsOfAThread * threads_;
    if (alone || written_ == kWritten || read_ + operands.size() > kBindings) {
      launch();
    }

    Node* const old = is_a(*node, stepping.update) ? node->inputs[0].get() : nullptr;
    const bool in_place = old && old->users == 1 && !old->holder;
    std::optional<Buffer> memory;
    if (in_place) {
      memory = old->data;
    } else if (old || kept || !points) {
      memory = context_.device.empty(node->nbytes);
    }
    if (old && !in_place) launch(), old->data->copy_to(*memory);
    if (!memory && (!buffers_[0] || used_ + node->nbytes > buffers_[0]->nbytes())) {
      launch();
      buffers_[0] = context_.device.empty(std::max(kScratchBytes, node->nbytes));
      used_ = 0, overwrites_ = 1, scratch_ = next_serial();
    }

    if (points) {
      for (std::size_t i = 0; i < operands.size(); ++i) {
        Node& operand = *operands[i];
        if (operand.role == Role::number) continue;
        bind(is_a(operand, stepping.view) ? *operand.inputs[0] : operand, walk.places[i + 1]);
      }
      if (!memory) {
        memory = buffers_[0]->slice(used_, node->nbytes);
        node->mark = scratch_, node->seen = static_cast<int>(used_);
        used_ += (node->nbytes + 15) / 16 * 16;
      } else if (in_place) {
        bind(*old, walk.places[0], true);
        node->mark = old->mark, node->slot = old->slot;
      } else {
        overwrites_ |= std::uint64_t{!old} << written_;
        node->mark = launch_, node->slot = static_cast<int>(written_);
        buffers_[written_++] = memory;
      }
      if (!in_place) bind(*node, walk.places[0]);
      walk.places[0].kind = kind;
      walks_.steps[walks_.count++] = walk;
    }
    if (in_place && (node->home = old->home)) node->home->occupant = node.get();
    node->become_data(*memory);
    if (alone || walks_.count == kMostSteps) launch(alone ? (points - 1) / threads_ + 1 : 1);
  }

  void launch(std::uint32_t groups = 1) {
    if (walks_.count) {
      if (!spare_) spare_ = context_.device.empty(16);
      std::array<Argument, kBindings + 1> arguments;
      for (std::size_t i = 0; i < kBindings; ++i) {
        arguments[i] = buffers_[i] ? *buffers_[i] : *spare_;
      }
      const Walks walks = walks_;
      arguments.back() = Argument::of(walks);
      walks_.count = 0;
      kernel_.dispatch(arguments, {.groups = Size3{groups, 1, 1},
                                   .threadgroup = Size3{threads_, 1, 1},
                                   .overwrites = std::exchange(overwrites_, 0)});
    }
    std::fill(buffers_.begin() + 1, buffers_.end(), std::nullopt);
    written_ = 1, read_ = kWritten, launch_ = next_serial();
  }

 private:
  /// A node's mark says whether it lies in the scratch buffer, or is bound for this launch.
  void bind(Node& node, Place& place, bool writes = false) {
    if (node.mark == scratch_) {
      place.offset += node.seen;
      return;
    }
    if (node.mark != launch_ || (writes && static_cast<std::size_t>(node.slot) >= kWritten)) {
      node.mark = launch_, node.slot = static_cast<int>(writes ? written_++ : read_++);
      buffers_[node.slot] = node.data;
    }
    place.binding = node.slot;
  }

  Context& context_;
  const Kernel& kernel_;
  const std::uint32_t threads_;
  Walks walks_;
  std::array<std::optional<Buffer>, kBindings> buffers_;
  std::optional<Buffer> spare_;  ///< For the bindings that are not used.
  std::size_t written_ = 1, read_ = kWritten;
  std::uint64_t used_ = 0, overwrites_ = 0;
  std::uint64_t scratch_ = next_serial(), launch_ = next_serial();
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
  const auto count = std::ssize(listing.nodes);
  std::int64_t spare = listing.nodes.size() >= kLongGraph ? count * small / 8 : 0;
  return std::ranges::all_of(listing.nodes,
                             [&](const Ref& node) { return has_step(node, small, spare); });
}

bool run_steps(Context& context, Vector<Ref> nodes, Vector<Ref>& held) {
  const std::uint64_t turn = ++context.runs;
  // A view is read where it lies, unless that is written by its reader or is itself a view.
  const std::uint64_t stored = next_serial();
  for (const Ref& node : nodes) {
    node->seen = 0;
    for (const Ref& input : node->inputs) {
      ++input->seen;
      if (!is_a(*input, stepping.view)) continue;
      const bool overlaps =
          is_a(*node, stepping.update) && input->inputs[0].get() == node->inputs[0].get();
      if (overlaps || is_a(*node, stepping.view)) input->mark = stored;
    }
    // What a write may take over is no part of the scratch buffer.
    if (is_a(*node, stepping.update)) node->inputs[0]->mark = stored, --node->inputs[0]->seen;
  }
  struct Step {
    Ref node;
    std::size_t kind;
    bool kept;
  };
  Vector<Step> steps;
  for (const Ref& node : nodes) {
    if (node->role == Role::number || node->role == Role::data) continue;
    if (is_a(*node, stepping.view) && !node->holder && node->mark != stored) continue;
    steps.push_back({node, 0, node->holder || node->users > node->seen});
    // No other thread may come to read it now.
    node->unshare();
  }
  nodes.clear();

  Vector<StepKind> kinds;
  nb::list described;
  for (Step& step : steps) {
    if (context.runs != turn) return false;
    if (is_a(*step.node, stepping.empty)) continue;
    const StepKind kind(context, step.node);
    step.kind = std::ranges::find(kinds, kind) - kinds.begin();
    if (step.kind == kinds.size()) kinds.push_back(kind), described.append(kind.to_python());
  }
  const auto [kernel, threads, numbers] =
      nb::cast<std::tuple<nb::object, std::uint32_t, std::vector<std::uint32_t>>>(
          stepping.kernel_for(context.owner, described));

  Stepper stepper(context, *nb::inst_ptr<Kernel>(kernel), threads);
  for (auto next = steps.begin(); next != steps.end();) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (context.runs != turn) return false;
    const bindings::SignalsHeld whole_launch;
    try {
      do {
        const Ref node = std::move(next->node);
        stepper.compute(node, numbers.empty() ? 0 : numbers[next->kind], next->kept);
        if (node->holder) held.push_back(node);
      } while (++next != steps.end() && !stepper.is_idle());
    } catch (...) {
      stepper.launch();
      throw;
    }
    stepper.launch();
  }
  return true;
}

void bind_steps(nb::module_& module) {
  module.def("know_steps", [](const nb::args& given) {
    auto take = [&, place = 0]() mutable { return nb::object(given[place++]).release(); };
    const auto name = [](const char* text) { return PyUnicode_InternFromString(text); };
    stepping = {take(), take(), take(), take(),         take(),      take(),
                take(), take(), take(), name("region"), name("axes")};
  });
}

}  // namespace metalcore::graph
