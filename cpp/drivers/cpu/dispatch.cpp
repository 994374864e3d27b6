#include "drivers/cpu/dispatch.h"

#include <signal.h>

#include <algorithm>
#include <sstream>

namespace metalcore::driver::cpu {
namespace {

/// Around threadgroup memory, so that reading a little way outside, as some shaders do, is
/// harmless.
constexpr std::uint64_t kMargin = 256 << 10;
constexpr std::uint64_t kMaxMessagesPerBatch = 1 << 16;

/// What a parameter that a function constant switched off points to.
alignas(256) constexpr std::byte kNothing[512] = {};

struct Running {
  Dispatch* dispatch;
  std::uint64_t chunk;
};
thread_local Running running;

}  // namespace

std::byte* address_of(const CommandList& list, const Binding& binding) {
  if (!binding.allocation && !binding.size) return nullptr;
  return (binding.allocation ? reinterpret_cast<std::byte*>(binding.allocation->address)
                             : const_cast<std::byte*>(list.bytes.data())) +
         binding.offset;
}

Dispatch::Dispatch(const CommandList& list, const Command& command)
    : list_(list),
      bindings_(list.arguments_of(command)),
      resources_(list.resources_of(command)),
      pipeline_(static_cast<const Pipeline&>(*command.pipeline).for_resources(resources_)),
      program_(pipeline_.image.program()) {
  const auto set_axis = [&](int axis, std::uint64_t threads, std::uint64_t size) {
    grid_.threads[axis] = static_cast<std::uint32_t>(threads);
    grid_.group_size[axis] = static_cast<std::uint32_t>(size);
    grid_.groups[axis] = (grid_.threads[axis] - 1) / grid_.group_size[axis] + 1;
    grid_.origin[axis] = command.origin[axis];
  };
  set_axis(0, command.grid.x, command.threadgroup.x);
  set_axis(1, command.grid.y, command.threadgroup.y);
  set_axis(2, command.grid.z, command.threadgroup.z);
  if (__builtin_mul_overflow(command.grid.x * command.grid.y, command.grid.z, &threads_)) {
    threads_ = 0;
  }
  units_ =
      on_fibers() ? std::uint64_t{grid_.groups[0]} * grid_.groups[1] * grid_.groups[2] : threads_;
}

std::string Dispatch::execute(Team& team, std::vector<std::string>& log) {
  if (threads_ == 0) return name() + ": a grid must have fewer than 2^64 threads";
  const double threads_per_unit = static_cast<double>(threads_) / static_cast<double>(units_);
  log_room_ = kMaxMessagesPerBatch - std::min<std::uint64_t>(log.size(), kMaxMessagesPerBatch);

  // The estimate falls slowly, since sharing small work costs less than not sharing large work.
  double& estimate = pipeline_.nanoseconds_per_thread;
  Team::Result result = team.run(*this, units_, estimate * threads_per_unit);
  estimate = std::max(result.nanoseconds_per_unit / threads_per_unit, estimate * 0.7);

  std::stable_sort(messages_.begin(), messages_.end(),
                   [](const Message& a, const Message& b) { return a.chunk < b.chunk; });
  for (Message& message : messages_) log.push_back(std::move(message.text));
  if (dropped_) log.push_back(name() + ": " + std::to_string(dropped_) + " more messages dropped");
  return std::move(result.error);
}

void Dispatch::prepare(Worker& worker) {
  std::byte* memory = nullptr;
  if (on_fibers()) {
    if (!worker.fibers) worker.fibers.emplace();
    const std::uint64_t bytes = 2 * kMargin + pipeline_.variable_bytes +
                                bindings_.size() * pipeline_.spacing +
                                Limits{}.max_threadgroup_memory;
    if (!worker.threadgroup_memory || worker.threadgroup_memory->size() < bytes) {
      worker.threadgroup_memory.emplace(2 * bytes, Mapping::Use::sparse);
    }
    memory = worker.threadgroup_memory->data() + kMargin;
  }
  worker.arguments.assign(pipeline_.slot_count, const_cast<std::byte*>(kNothing));
  std::uint64_t used = pipeline_.variable_bytes;
  for (std::size_t i = 0; i < bindings_.size(); ++i) {
    void*& argument = worker.arguments[pipeline_.slots[i]];
    if (pipeline_.info.parameters[i].space == AddressSpace::threadgroup) {
      used = round_up(used, pipeline_.spacing);
      argument = memory + used;
      used += bindings_[i].size;
    } else {
      argument = address_of(list_, bindings_[i]);
    }
  }
  if (on_fibers()) worker.fibers->prepare(grid_, worker.arguments, memory);
}

void Dispatch::begin_chunk(std::uint64_t first) {
  if (!pipeline_.log_formats.empty()) running = {this, first};
}

bool Dispatch::run(Worker& worker, std::uint64_t first, std::uint64_t last) {
  begin_chunk(first);
  if (on_fibers()) {
    for (std::uint64_t group = first; group < last; ++group) worker.fibers->run(program_, group);
  } else {
    program_.run_threads(grid_, worker.arguments.data(), first, last);
  }
  return true;
}

std::string Dispatch::explain(const Worker&, const Fault& fault) const {
  std::ostringstream text;
  text << name();
  constexpr std::uint64_t kNearStack = 64 << 10;
  if (fault.signal != SIGSEGV && fault.signal != SIGBUS) {
    text << " reached a trap, or code with undefined behaviour such as a missing return";
  } else if (fault.address - fault.stack_pointer + kNearStack < 2 * kNearStack) {
    text << " overflowed its stack of "
         << (on_fibers() ? mc_abi::kStackBytes : Thread::kStackBytes) / 1024
         << " KiB a thread, by recursion or with large local arrays";
  } else {
    text << " made an invalid memory access at address 0x" << std::hex << fault.address
         << ". METALCORE_SANITIZE=1 finds the line.";
  }
  return text.str();
}

void Dispatch::log(unsigned id, const unsigned long* words, unsigned count) {
  Dispatch& self = *running.dispatch;
  const std::lock_guard lock(self.log_mutex_);
  if (self.messages_.size() == self.log_room_) {
    ++self.dropped_;
    return;
  }
  try {
    const std::vector<std::uint64_t> arguments(words, words + count);
    self.messages_.push_back(
        {running.chunk, msl::format_log(self.pipeline_.log_formats.at(id), arguments)});
  } catch (const std::exception&) {
    ++self.dropped_;  // Nothing can be thrown through a kernel.
  }
}

}  // namespace metalcore::driver::cpu
