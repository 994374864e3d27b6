#include "gpu.h"

#include <algorithm>
#include <deque>
#include <thread>
#include <unordered_map>

#include "pose.h"
#include "textures.h"
#include "watchdog.h"

namespace simulator::gpu {
namespace {

using namespace std::chrono_literals;

constexpr long kInternal = 1, kTimeout = 2, kPageFault = 3;

struct State {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Ref<CommandBuffer>> committed;
  bool started = false, paused = false, busy = false;
};

State& state() {
  static State& instance = *new State;
  return instance;
}

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Each run of commands that nothing orders goes backwards.
void scramble(std::vector<driver::Command>& commands) {
  for (auto first = commands.begin(); first != commands.end();) {
    const auto last = std::find_if(first + 1, commands.end(), [](auto& c) { return c.barrier; });
    std::reverse(first, last);
    first = last;
  }
  for (driver::Command& command : commands) command.barrier = true;
}

void run(CommandBuffer& buffer, Pass& pass) {
  if (buffer.error_code || pass.list.commands.empty()) return;
  if (!pass.pipelines.empty() && strikes(Fault::timeout)) {
    buffer.error_code = kTimeout;
    buffer.error = "Caused GPU Timeout Error (injected)";
    return;
  }
  resolve_argument_buffers(pass);
  scramble(pass.list.commands);
  const double before = buffer.modelled;
  watchdog::charge(buffer, pass);
  buffer.end += buffer.modelled - before;
  if (buffer.modelled > watchdog::kLimit) {
    buffer.error_code = kInternal;
    buffer.error =
        "Impacting Interactivity (0000000e:kIOGPUCommandBufferCallbackErrorImpactingInteractivity)";
  }
  if (buffer.error_code || pass.list.commands.empty()) return;
  const auto submission = processor().submit(pass.list, {.timed = true});
  while (!submission->wait(1h)) {
  }
  driver::Outcome outcome = submission->outcome();
  if (!outcome.error.empty()) {
    buffer.error_code = kPageFault;
    buffer.error = std::move(outcome.error);
  }
  for (const driver::Interval& time : outcome.times) buffer.end += time.end - time.start;
  if (std::any_of(pass.pipelines.begin(), pass.pipelines.end(),
                  [](auto& p) { return p->logging; })) {
    buffer.log.insert(buffer.log.end(), outcome.log.begin(), outcome.log.end());
  }
}

/// Handlers get no autorelease pool, and log messages come after them: Metal promises neither.
void finish(CommandBuffer& buffer) {
  buffer.passes.clear();
  buffer.status = buffer.error_code ? CommandBuffer::failed : CommandBuffer::completed;
  for (const Ref<Block>& handler : std::exchange(buffer.handlers, {})) handler->call(&buffer);
  if (buffer.log_state && !buffer.log.empty()) {
    std::this_thread::sleep_for(2ms);
    const ScopedPool pool;
    for (const std::string& message : buffer.log) {
      for (const Ref<Block>& handler : buffer.log_state->handlers) {
        handler->call<String*, String*, long, String*>(nullptr, nullptr, 3, string(message));
      }
    }
  }
  const std::lock_guard lock(buffer.queue->mutex);
  buffer.settled = true;
  --buffer.queue->committed;
  buffer.queue->changed.notify_all();
}

struct Node {
  CommandBuffer* buffer;
  Pass* pass;
  std::vector<std::size_t> after;  ///< Earlier passes that a fence or a tracked hazard puts first.
  bool done = false;
};

std::vector<Node> dependencies(const std::vector<Ref<CommandBuffer>>& buffers) {
  struct History {
    std::vector<std::size_t> writer, readers;
  };
  std::vector<Node> nodes;
  std::unordered_map<const Object*, History> histories;  // A fence's updater is its writer.
  for (CommandBuffer* buffer : buffers) {
    for (Pass& pass : buffer->passes) {
      const std::size_t self = nodes.size();
      Node& node = nodes.emplace_back(Node{buffer, &pass});
      const auto follow = [&](const std::vector<std::size_t>& others) {
        for (const std::size_t other : others) {
          if (other != self) node.after.push_back(other);
        }
      };
      for (const Ref<Fence>& fence : pass.waits) follow(histories[fence].writer);
      for (const Ref<Fence>& fence : pass.updates) histories[fence].writer = {self};
      for (const Pass::Access& access : pass.accesses) {
        if (!access.buffer->tracked) continue;
        History& history = histories[access.buffer];
        follow(history.writer);
        if (access.writes) {
          follow(history.readers);
          history = {{self}, {}};
        } else if (history.readers.empty() || history.readers.back() != self) {
          history.readers.push_back(self);
        }
      }
    }
  }
  return nodes;
}

/// The last pass goes first, preceded only by what it depends on.
void execute(const std::vector<Ref<CommandBuffer>>& buffers) {
  std::vector<Node> nodes = dependencies(buffers);
  std::unordered_map<CommandBuffer*, std::size_t> unfinished;
  for (CommandBuffer* buffer : buffers) {
    if ((unfinished[buffer] = buffer->passes.size()) == 0) finish(*buffer);
  }
  std::vector<std::size_t> stack(nodes.size());
  for (std::size_t i = 0; i < stack.size(); ++i) stack[i] = i;
  while (!stack.empty()) {
    Node& node = nodes[stack.back()];
    if (!node.after.empty()) {
      stack.push_back(node.after.back());
      node.after.pop_back();
      continue;
    }
    stack.pop_back();
    if (std::exchange(node.done, true)) continue;
    CommandBuffer& buffer = *node.buffer;
    if (buffer.start == 0) buffer.start = buffer.end = now();
    run(buffer, *node.pass);
    if (--unfinished[&buffer] == 0) finish(buffer);
  }
}

bool has_untracked_buffers(const CommandBuffer& buffer) {
  return std::any_of(buffer.passes.begin(), buffer.passes.end(), [](const Pass& pass) {
    return std::any_of(pass.accesses.begin(), pass.accesses.end(),
                       [](const Pass::Access& access) { return !access.buffer->tracked; });
  });
}

// Command buffers with tracked buffers alone run one at a time. No order of theirs can change a
// result, and a late, long kernel would hold up what a real GPU runs beside it.
void serve(State& gpu) {
  std::unique_lock lock(gpu.mutex);
  for (;;) {
    gpu.changed.wait(lock, [&] { return !gpu.paused && !gpu.committed.empty(); });
    gpu.busy = true;
    std::vector<Ref<CommandBuffer>> buffers;
    do {
      buffers.push_back(std::move(gpu.committed.front()));
      gpu.committed.pop_front();
    } while (!gpu.committed.empty() && has_untracked_buffers(*gpu.committed.front()));
    lock.unlock();
    execute(buffers);
    buffers.clear();
    lock.lock();
    gpu.busy = false;
    gpu.changed.notify_all();
  }
}

}  // namespace

void submit(CommandBuffer& buffer) {
  State& gpu = state();
  const std::lock_guard lock(gpu.mutex);
  if (!std::exchange(gpu.started, true)) std::thread(serve, std::ref(gpu)).detach();
  gpu.committed.emplace_back(&buffer);
  gpu.changed.notify_all();
}

void set_paused(bool paused) {
  State& gpu = state();
  const std::lock_guard lock(gpu.mutex);
  gpu.paused = paused;
  gpu.changed.notify_all();
}

bool wait_until_idle(std::chrono::milliseconds patience) {
  State& gpu = state();
  std::unique_lock lock(gpu.mutex);
  return gpu.changed.wait_for(lock, patience, [&] { return !gpu.busy && gpu.committed.empty(); });
}

}  // namespace simulator::gpu
