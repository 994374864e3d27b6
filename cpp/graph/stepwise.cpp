#include "graph/stepwise.h"

#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings/bindings.h"
#include "graph/layout.h"
#include "graph/step.h"
#include "metalcore/kernel.h"

namespace metalcore::graph {
namespace {

/// A plan costs about as much as this many runs without one.
constexpr std::uint32_t kRunsWorthAPlan = 48;
/// A loop whose shapes keep changing shows as long graphs, as one form planned again and again, or
/// as fairly long graphs of which every one is new.
constexpr std::size_t kLongGraph = 128, kFairlyLongGraph = 32;
constexpr std::uint32_t kPlansOfOneForm = 8, kRunsToForgetAForm = 64, kRunsBetweenNewGraphs = 3,
                        kNewGraphsOfALoop = 3;
constexpr std::size_t kMostKnownKinds = 64;
/// What one launch takes. Its first buffer is for the values that nothing reads after the graph.
constexpr std::size_t kWritten = 8, kBindings = 16;
constexpr std::uint64_t kScratchBytes = 1 << 18;
/// A step of more points than this for each thread of a threadgroup gets a launch of its own.
constexpr std::int64_t kPointsOfAThread = 4;

/// Whether a kernel written by hand gives a plan's bits. A plan may give it an epilogue, or let it
/// read a view where that lies, and either may change the order of its sums.
bool runs_as_planned(const Node& node) {
  const bool strided = nb::cast<bool>(node.op.attr("strided"));
  return !is_a(node, stepping.summing) && std::ranges::all_of(node.inputs, [&](const Ref& input) {
    const bool moved = is_a(*input, stepping.view) && !input->op.is(input->layout);
    return input->role != Role::number && !(strided && moved);
  });
}

/// A map that is not small takes its points from `spare`. A fold would add in another order.
bool has_step(const Ref& node, std::int64_t small, std::int64_t& spare) {
  if (node->role == Role::data || node->role == Role::number || is_a(*node, stepping.empty)) {
    return true;
  }
  if (is_a(*node, stepping.library))
    return as_layout(node->layout).size < small && runs_as_planned(*node);
  const auto walk = walk_of(node);
  if (!walk || points_of(*walk) < small) return walk.has_value();
  return !is_a(*node, stepping.reduce) && (spare -= points_of(*walk)) >= 0;
}

}  // namespace

/// A kernel, and the kinds of step that it is known to take.
struct StepKernel {
  nb::object kernel;
  std::uint32_t threads = 0;
  bool checks = false;
  Vector<std::pair<StepKind, std::uint32_t>> numbers;
  nb::list described;  ///< Keeps alive what the kinds name.

  std::optional<std::uint32_t> number_of(const StepKind& kind) const {
    const auto found = std::ranges::find(numbers, kind, &decltype(numbers)::value_type::first);
    return found == numbers.end() ? std::nullopt : std::optional(found->second);
  }
};

namespace {

/// A loop that reads a value in each turn asks for the same few kinds again and again.
std::shared_ptr<const StepKernel> kernel_for(Context& context, const Vector<StepKind>& kinds,
                                             const nb::list& described) {
  const auto last = context.step_kernel;
  const auto is_known = [&](const StepKind& kind) { return last->number_of(kind).has_value(); };
  if (last && std::ranges::all_of(kinds, is_known)) return last;
  const auto made = std::make_shared<StepKernel>();
  std::vector<std::uint32_t> numbers;
  std::tie(made->kernel, made->threads, made->checks, numbers) =
      nb::cast<std::tuple<nb::object, std::uint32_t, bool, std::vector<std::uint32_t>>>(
          stepping.kernel_for(context.owner, described));
  if (last && last->kernel.is(made->kernel) && last->numbers.size() < kMostKnownKinds) {
    made->numbers = last->numbers;
    made->described.extend(last->described);
  }
  for (std::size_t i = 0; i < kinds.size(); ++i) made->numbers.emplace_back(kinds[i], numbers[i]);
  made->described.extend(described);
  return context.step_kernel = made;
}

/// Gathers steps into launches. A node becomes data when its step is added, so whatever happens,
/// `launch` must follow. No Python runs meanwhile.
class Stepper {
 public:
  Stepper(Context& context, const StepKernel& kernel)
      : context_(context),
        kernel_(*nb::inst_ptr<Kernel>(kernel.kernel)),
        threads_(kernel.threads),
        checks_(kernel.checks) {}

  bool is_idle() const { return !walks_.count; }

  /// `kept` says whether something reads it after the graph. A bad index spoils all that its launch
  /// writes, so a node that is `doubted`, as it may come from one, shares none.
  void compute(const Ref& node, std::uint32_t kind, bool kept, bool doubted) {
    if (is_a(*node, stepping.empty)) return node->become_data(context_.device.empty(node->nbytes));
    Walk walk = *walk_of(node);
    const auto operands = operands_of(node);
    const std::int64_t points = points_of(walk);
    const bool alone = doubted || (threads_ > 1 && points > kPointsOfAThread * threads_);
    if (alone || written_ == kWritten || read_ + operands.size() > kBindings) {
      launch();
    }

    Node* const old = is_patch(*node) ? node->inputs[0].get() : nullptr;
    const bool in_place = old && old->users == 1 && !old->holder;
    std::optional<Buffer> memory;
    if (in_place) {
      memory = old->data;
    } else if (old || kept || doubted || !points) {
      memory = context_.device.empty(node->nbytes);
    }
    if (old && !in_place) launch(), old->data->copy_to(*memory);
    if (!memory && (!buffers_[0] || used_ + node->nbytes > buffers_[0]->nbytes())) {
      launch();
      buffers_[0] = context_.device.empty(std::max(kScratchBytes, node->nbytes));
      used_ = 0, overwrites_ = 1, scratch_ = next_serial();
    }

    if (points) {
      apart_ = doubted;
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
    if (alone || walks_.count == kMostSteps)
      launch(alone && threads_ > 1 ? (points - 1) / threads_ + 1 : 1);
  }

  void launch(std::uint32_t groups = 1) {
    if (walks_.count) {
      if (!spares_) {
        const Buffer both = context_.device.empty(32);
        spares_.emplace(both.slice(0, 16), both.slice(16, 16));
      }
      const auto& [unwritten, unread] = *spares_;
      std::array<Argument, kBindings + 2> arguments;
      for (std::size_t i = 0; i < kBindings; ++i) {
        const bool used = buffers_[i] && (i || !apart_);
        arguments[i] = used ? *buffers_[i] : i < kWritten ? unwritten : unread;
        overwrites_ |= std::uint64_t{!used && i < kWritten} << i;
      }
      const Walks walks = walks_;
      arguments[kBindings] = Argument::of(walks);
      arguments.back() = Argument::status();
      walks_.count = 0, apart_ = false;
      kernel_.dispatch({arguments.data(), arguments.size() - !checks_},
                       {.groups = Size3{groups, 1, 1},
                        .threadgroup = Size3{threads_, 1, 1},
                        .overwrites = std::exchange(overwrites_, 0)});
    }
    std::fill(buffers_.begin() + 1, buffers_.end(), std::nullopt);
    written_ = 1, read_ = kWritten, launch_ = next_serial();
  }

 private:
  /// A node's mark says whether it lies in the scratch buffer, or is bound for this launch.
  void bind(Node& node, Place& place, bool writes = false) {
    if (node.mark == scratch_ && !apart_) {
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
  const bool checks_;
  bool apart_ = false;  ///< This launch leaves the scratch buffer alone.
  Walks walks_;
  std::array<std::optional<Buffer>, kBindings> buffers_;
  std::optional<std::pair<Buffer, Buffer>> spares_;  ///< For the bindings that are not used.
  std::size_t written_ = 1, read_ = kWritten;
  std::uint64_t used_ = 0, overwrites_ = 0;
  std::uint64_t scratch_ = next_serial(), launch_ = next_serial();
};

void run_library(Context& context, Ref node, Vector<Ref>& held) {
  nb::list layouts, buffers;
  for (const Ref& input : Vector<Ref>(node->inputs)) {
    layouts.append(input->layout);
    buffers.append(context.to_python(*input->data));
  }
  const Buffer memory = context.device.empty(node->nbytes);
  buffers.append(context.to_python(memory));
  if (node->nbytes) stepping.run_library(context.owner, nb::object(node->op), layouts, buffers);
  if (node->role == Role::data) return;
  if (node->holder) held.push_back(node);
  node->become_data(memory);
}

/// All of a graph's structure but its offsets, and without `shaped` its shapes.
std::uint64_t form_of(const Listing& listing, bool shaped) {
  std::uint64_t hash = shaped;
  for (const Ref& node : listing.nodes) {
    const nb::handle op = node->op;
    const bool itself = !op.is_valid() || is_a(*node, stepping.apply);
    hash = mixed(hash, reinterpret_cast<std::uintptr_t>((itself ? op : op.type()).ptr()));
    hash = mixed(hash, reinterpret_cast<std::uintptr_t>(node->dtype.ptr()));
    if (shaped) hash = mixed(hash, as_layout(node->layout).hash);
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
  const std::size_t count = listing.nodes.size();
  std::uint32_t new_in_a_row = 0;
  if (!nb::cast<bool>(stepping.settings.attr("stepwise"))) {
    // Graphs that differ only in their offsets come to share a plan.
    if (count >= kFairlyLongGraph && sight(context, form_of(listing, true), -1).count == 1) {
      new_in_a_row = sight(context, 1, kRunsBetweenNewGraphs).count;
    }
    const bool churns =
        new_in_a_row > kPlansOfOneForm || count >= kLongGraph ||
        sight(context, form_of(listing, false), kRunsToForgetAForm).count > kPlansOfOneForm;
    if (!churns || sight(context, listing.key.hash, -1).count > kRunsWorthAPlan) return false;
  }
  // Larger maps may lose about the time that a plan would take: over all the runs without one, or
  // in this run if graphs never come again. A loop that repeats shows a few new ones too, until it
  // is cut in one place.
  const auto small = nb::cast<std::int64_t>(stepping.settings.attr("small"));
  std::int64_t spare =
      count >= kLongGraph || new_in_a_row > kPlansOfOneForm ? count * small / 8 : 0;
  if (new_in_a_row > kNewGraphsOfALoop) spare *= kRunsWorthAPlan;
  return std::ranges::all_of(listing.nodes,
                             [&](const Ref& node) { return has_step(node, small, spare); });
}

bool run_steps(Context& context, Vector<Ref> nodes, Vector<Ref>& held) {
  const std::uint64_t turn = ++context.runs;
  // A view is read where it lies, unless that is written by its reader or is itself a view.
  const std::uint64_t stored = next_serial();
  for (const Ref& node : nodes) {
    node->seen = 0;
    node->slot = is_a(*node, stepping.check);
    for (const Ref& input : node->inputs) {
      node->slot |= input->slot;
      // A kernel written by hand reads whole buffers.
      if (is_a(*node, stepping.library)) {
        input->mark = stored;
        continue;
      }
      ++input->seen;
      if (!is_a(*input, stepping.view)) continue;
      const bool overlaps = is_patch(*node) && input->inputs[0].get() == node->inputs[0].get();
      if (overlaps || is_a(*node, stepping.view)) input->mark = stored;
    }
    // What a write may take over is no part of the scratch buffer.
    if (is_patch(*node)) node->inputs[0]->mark = stored, --node->inputs[0]->seen;
  }
  struct Step {
    Ref node;
    std::size_t kind;
    bool kept, doubted;
  };
  Vector<Step> steps;
  for (const Ref& node : nodes) {
    if (node->role == Role::number || node->role == Role::data) continue;
    if (is_a(*node, stepping.view) && !node->holder && node->mark != stored) continue;
    steps.push_back({node, 0, node->holder || node->users > node->seen, node->slot != 0});
    // No other thread may come to read it now.
    node->unshare();
  }
  nodes.clear();

  Vector<StepKind> kinds;
  nb::list described;
  for (Step& step : steps) {
    if (context.runs != turn) return false;
    if (is_a(*step.node, stepping.empty) || is_a(*step.node, stepping.library)) continue;
    const StepKind kind(context, step.node);
    step.kind = std::ranges::find(kinds, kind) - kinds.begin();
    if (step.kind == kinds.size()) kinds.push_back(kind), described.append(kind.to_python());
  }
  const auto kernel = kernel_for(context, kinds, described);
  Vector<std::uint32_t> numbers;
  for (const StepKind& kind : kinds) numbers.push_back(*kernel->number_of(kind));

  Stepper stepper(context, *kernel);
  for (auto next = steps.begin(); next != steps.end();) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (context.runs != turn) return false;
    if (is_a(*next->node, stepping.library)) {
      run_library(context, std::move(next++->node), held);
      continue;
    }
    const bindings::SignalsHeld whole_launch;
    try {
      do {
        const Ref node = std::move(next->node);
        stepper.compute(node, numbers.empty() ? 0 : numbers[next->kind], next->kept, next->doubted);
        if (node->holder) held.push_back(node);
      } while (++next != steps.end() && !stepper.is_idle() && !is_a(*next->node, stepping.library));
    } catch (...) {
      stepper.launch();
      throw;
    }
    stepper.launch();
  }
  return true;
}

void bind_steps(nb::module_& module) {
  module.def("know_steps", [](const nb::kwargs& given) {
    const auto take = [&](const char* name) { return nb::object(given[name]).release(); };
    const auto name = [](const char* text) { return PyUnicode_InternFromString(text); };
    stepping = {take("Layout"),
                take("Empty"),
                take("Convert"),
                take("Apply"),
                take("Update"),
                take("Reduce"),
                take("Gather"),
                take("Place"),
                take("Iota"),
                take("Pad"),
                take("Concatenate"),
                take("Scatter"),
                take("LibraryPrimitive"),
                take("Summing"),
                take("kernel_for"),
                take("team_of"),
                take("run_library"),
                take("pad_modes"),
                take("settings"),
                name("region"),
                name("axes")};
  });
}

}  // namespace metalcore::graph
