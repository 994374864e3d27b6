#include "program/loaded.h"

#include <algorithm>
#include <numeric>

#include "core/arguments.h"
#include "core/device.h"
#include "core/graph.h"
#include "core/text.h"
#include "program/products.h"

namespace metalcore::program {
namespace {

constexpr std::size_t kMostRecordings = 64;
/// Of inputs and outputs, that recordings beyond the latest two keep alive.
constexpr std::uint64_t kMostBytesKept = 64 << 20;

/// Lets the host language's other threads run first, since they may be what holds the lock.
struct Locked {
  Locked(const core::Lease& lease, std::mutex& mutex) : lock(mutex, std::defer_lock) {
    lease.device->require_usable();
    lock.lock();
  }

  const core::Blocking blocking;
  std::unique_lock<std::mutex> lock;
};

bool same_range(const Buffer& a, const Buffer& b) {
  return &a.lease() == &b.lease() && a.offset() == b.offset() && a.nbytes() == b.nbytes();
}

bool overlap(const Buffer& a, const Buffer& b) {
  return core::overlap(core::operand_of(a, false), core::operand_of(b, false));
}

Buffer untyped(const Buffer& buffer, std::uint64_t nbytes) {
  return {buffer.lease().shared_from_this(), buffer.offset(), nbytes};
}

void require_features(const Device& device, const Manifest& manifest) {
  std::vector<std::string> missing;
  for (const std::string& feature : manifest.features) {
    if (!device.has(feature)) missing.push_back(msl::printable(feature));
  }
  if (missing.empty()) return;
  core::fail<Error>("program: expected a device with the features of the target '",
                    msl::printable(manifest.target), "', got ", device.info().name,
                    ", which lacks ", core::listed(missing),
                    ". Export it for this device, or run it on the CPU driver.");
}

}  // namespace

Loaded::Loaded(Device on, Container opened, const ProgramOptions& options)
    : device(std::move(on)),
      container(std::move(opened)),
      manifest(container),
      kernels_(device, manifest) {
  require_features(device, manifest);
  if (device.recording())
    throw Error("program: expected a thread that is not recording, got one that is");
  if (options.check_weights) container.check(container.file());
  place_weights();
  scratch_ = device.empty(std::ranges::max_element(manifest.plans, {}, &Plan::scratch)->scratch,
                          {.pooled = false, .label = "program scratch"});
  for (std::size_t i = 0; i < manifest.states.size(); ++i) {
    Buffer& state =
        states_.emplace_back(device.buffer(manifest.states[i].nbytes, {.pooled = false}));
    state.set_element(manifest.states[i].element);
    if (manifest.initial[i]) state.write(*manifest.initial[i]);
  }
  if (manifest.sizes.empty()) prepare(manifest.plans[0]);
}

/// Neighbours in the file share a buffer, as far as the device's limit allows.
void Loaded::place_weights() {
  const std::vector<Bytes>& weights = manifest.weights;
  const bool mapped = device.has("unified_memory") && device.has("wrap");
  for (std::size_t first = 0, next = 0; first < weights.size(); first = next) {
    const std::byte *const start = weights[first].data(), *end = start + weights[first].size();
    for (++next; next < weights.size(); ++next) {
      const Bytes weight = weights[next];
      const std::uint64_t gap = weight.data() - end, extent = weight.data() + weight.size() - start;
      if (gap >= kWeightAlignment || extent > device.info().limits.max_buffer_size / 2) break;
      end = start + extent;
    }
    const std::span memory(const_cast<std::byte*>(start), static_cast<std::size_t>(end - start));
    const Buffer whole = mapped ? device.wrap(memory, container.owner(), false)
                                : device.empty(memory.size(), {.pooled = false});
    if (!mapped) whole.write(memory);
    for (std::size_t i = first; i < next; ++i) {
      weights_.push_back(whole.slice(weights[i].data() - start, weights[i].size()));
    }
  }
}

const Plan& Loaded::plan_for(const char* operation, Program::Sizes sizes) const {
  if (sizes.size() != manifest.sizes.size()) {
    std::vector<std::string> names;
    for (const DynamicSize& size : manifest.sizes) names.push_back(size.name);
    core::fail<ValueError>(operation, ": expected a value for each dynamic size (",
                           core::listed(names), "), got ", sizes.size());
  }
  std::size_t number = 0;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const auto& [name, values] = manifest.sizes[i];
    const auto found = std::ranges::lower_bound(values, sizes[i]);
    if (found == values.end() || sizes[i] < values[0]) {
      core::fail<ValueError>(operation, ": expected the size '", name, "' from ", values[0],
                             " to its bound of ", values.back(), ", got ", sizes[i]);
    }
    if (*found != sizes[i]) {
      core::fail<ValueError>(operation, ": expected a size '", name,
                             "' that was exported, such as ", found[-1], " or ", *found, ", got ",
                             sizes[i]);
    }
    number = number * values.size() + (found - values.begin());
  }
  return manifest.plans[number];
}

void Loaded::prepare(const Plan& plan) {
  const Locked locked(scratch_->lease(), mutex_);
  kernels_.build(plan.calls);
}

/// `fresh` has a bit for each buffer whose contents count for nothing so far.
void Loaded::launch(const Call& call, std::span<const Buffer> buffers, std::uint64_t fresh) {
  if (call.kind == Call::Kind::copy) return buffers[0].copy_to(buffers[1]);
  if (call.kind == Call::Kind::fill) return buffers[0].fill(call.byte);
  if (call.kind == Call::Kind::gemm) {
    return multiply(device, call.gemm, buffers[0], buffers[1], buffers[2]);
  }
  const Kernel& kernel = kernels_[call.kernel];
  std::vector<Argument> arguments = call.arguments;
  Launch launch = call.launch;
  launch.threadgroup_memory = call.threadgroup_memory;
  if (call.indirect) launch.indirect = &buffers.back();
  std::size_t position = 0, next = 0;
  for (const Parameter& parameter : kernel.info().parameters) {
    if (parameter.space == AddressSpace::threadgroup || position == arguments.size()) continue;
    if (arguments[position].kind == Argument::Kind::buffer) {
      if (parameter.writable && fresh >> next & 1)
        launch.overwrites |= std::uint64_t{1} << position;
      arguments[position] = buffers[next++];
    }
    ++position;
  }
  // With more arguments than parameters, the dispatch is refused before any is looked at.
  kernel.dispatch(arguments, launch);
}

void Loaded::encode(const Plan& plan, std::span<const Buffer> given) {
  const std::size_t first_output = 1 + plan.inputs.size();
  const std::size_t first_state = first_output + plan.outputs.size();
  const std::size_t first_weight = 1 + given.size();
  const std::shared_ptr<core::Graph> recorder = scratch_->lease().device->recorder();
  std::size_t recorded = recorder->recorded(0).size();
  std::vector<bool> touched(first_state);
  bool scratch_written = false;
  std::vector<Buffer> buffers;
  const Range* range = plan.ranges.data();
  for (std::size_t number = 0; number < plan.calls.size(); ++number) {
    const Call& call = manifest.calls[plan.calls[number]];
    std::uint64_t fresh = 0;
    for (buffers.clear(); buffers.size() < call.buffer_count; ++range) {
      const std::size_t region = range->region;
      if (region >= first_output && region < first_state && !touched[region]) {
        touched[region] = true;
        fresh |= std::uint64_t{1} << buffers.size();
      }
      const Buffer& whole = region == 0             ? *scratch_
                            : region < first_weight ? given[region - 1]
                                                    : weights_[region - first_weight];
      buffers.push_back(whole.slice(range->offset, range->nbytes));
    }
    // So a fault of an earlier run does not outlive that run in the scratch memory.
    scratch_->lease().blank = !scratch_written;
    try {
      launch(call, buffers, fresh);
    } catch (const OutOfMemoryError&) {
      throw;
    } catch (const Error& error) {
      core::fail<FormatError>("launch ", number, " of the program: ", error.what());
    }
    for (const core::Work& work : recorder->recorded(recorded)) {
      ++recorded;
      for (const core::Operand& operand : work.operands) {
        if (!operand.write || !operand.lease) continue;
        scratch_written |= operand.lease == &scratch_->lease();
        const auto written = [&](const Buffer& buffer) {
          return core::overlap(operand, core::operand_of(buffer, false));
        };
        if (std::ranges::any_of(given.first(plan.inputs.size()), written) ||
            std::ranges::any_of(weights_, written)) {
          core::fail<FormatError>(
              "launch ", number, " of the program: expected '", core::name_of(work.command),
              "' only to read the inputs and weights, got one that writes them");
        }
      }
    }
  }
}

Loaded::Recording Loaded::record(const Plan& plan) {
  kernels_.build(plan.calls);
  const Graph graph = device.record();
  encode(plan, given_);
  graph.end();
  return {&plan, graph, given_};
}

/// Moves a recording to this run's buffers, unless one of them could be taken for another.
bool Loaded::redirect(Recording& recording) {
  std::vector<Buffer>& old = recording.given;
  for (std::size_t i = 0; i < old.size(); ++i) {
    if (same_range(old[i], given_[i])) continue;
    for (std::size_t j = 0; j < old.size(); ++j) {
      if (j != i &&
          (overlap(old[i], old[j]) || overlap(given_[i], old[j]) || overlap(old[i], given_[j]))) {
        return false;
      }
    }
  }
  for (std::size_t i = 0; i < old.size(); ++i) {
    if (same_range(old[i], given_[i])) continue;
    const auto uses = [&](const Range& range) { return range.region == i + 1 && range.nbytes; };
    if (std::ranges::any_of(recording.plan->ranges, uses))
      recording.graph.rebind(old[i], given_[i]);
    old[i] = given_[i];
  }
  return true;
}

const Graph& Loaded::graph_for(const Plan& plan) {
  auto found = std::ranges::find_if(recordings_, [&](const Recording& each) {
    return each.plan == &plan && std::ranges::equal(each.given, given_, same_range);
  });
  // Two for a plan serve a caller that takes turns between two sets of buffers.
  if (found == recordings_.end() && std::ranges::count(recordings_, &plan, &Recording::plan) == 2) {
    found = std::ranges::find(recordings_, &plan, &Recording::plan);
    found = std::ranges::find(std::next(found), recordings_.end(), &plan, &Recording::plan);
    if (!redirect(*found)) recordings_.erase(std::exchange(found, recordings_.end()));
  }
  if (found != recordings_.end()) {
    recordings_.splice(recordings_.begin(), recordings_, found);
    return found->graph;
  }
  recordings_.push_front(record(plan));
  std::size_t count = 0;
  std::uint64_t kept = 0;
  recordings_.remove_if([&](const Recording& each) {
    if (++count <= 2) return false;
    for (const auto* arrays : {&each.plan->inputs, &each.plan->outputs}) {
      for (const ArrayInfo& array : *arrays) kept += array.nbytes;
    }
    return count > kMostRecordings || kept > kMostBytesKept;
  });
  return recordings_.front().graph;
}

void Loaded::run(const Plan& plan, std::span<const Buffer> inputs,
                 std::span<const Buffer> outputs) {
  const Locked locked(scratch_->lease(), mutex_);
  given_.clear();
  const auto add = [&](std::span<const Buffer> buffers, const std::vector<ArrayInfo>& arrays) {
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      given_.push_back(untyped(buffers[i], arrays[i].nbytes));
    }
  };
  add(inputs, plan.inputs), add(outputs, plan.outputs), add(states_, manifest.states);
  const auto name = [&](std::size_t i) -> const std::string& {
    if (i < inputs.size()) return plan.inputs[i].name;
    i -= inputs.size();
    return i < outputs.size() ? plan.outputs[i].name : manifest.states[i - outputs.size()].name;
  };
  for (std::size_t i = inputs.size(); i < given_.size(); ++i) {
    // `set_state` has compared the pieces of state with each other.
    for (std::size_t j = 0; j < std::min(i, inputs.size() + outputs.size()); ++j) {
      if (!overlap(given_[i], given_[j])) continue;
      core::fail<ValueError>("run: expected '", name(i), "', which is written, to lie apart from '",
                             name(j), "', got an overlap");
    }
  }
  if (device.recording()) {
    kernels_.build(plan.calls);
    return encode(plan, given_);
  }
  graph_for(plan).replay();
}

Buffer Loaded::state(std::size_t number) {
  const Locked locked(scratch_->lease(), mutex_);
  return states_[number];
}

void Loaded::set_state(std::size_t number, const Buffer& buffer) {
  const Locked locked(scratch_->lease(), mutex_);
  for (std::size_t other = 0; other < states_.size(); ++other) {
    if (other == number || !overlap(buffer, states_[other])) continue;
    core::fail<ValueError>("set_state: expected '", manifest.states[number].name,
                           "' to lie apart from '", manifest.states[other].name,
                           "', got an overlap");
  }
  states_[number] = buffer;
}

void Loaded::reset() {
  const Locked locked(scratch_->lease(), mutex_);
  for (std::size_t i = 0; i < states_.size(); ++i) {
    manifest.initial[i] ? states_[i].write(*manifest.initial[i]) : states_[i].fill(0);
  }
}

}  // namespace metalcore::program
