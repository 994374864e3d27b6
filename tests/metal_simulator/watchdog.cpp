#include "watchdog.h"

#include <algorithm>
#include <map>

namespace simulator::watchdog {
namespace {

struct Price {
  double seconds;
  bool runs;
};

struct Count {
  std::uint64_t threads = 0, dispatches = 0;
};

struct State {
  std::mutex mutex;
  std::map<std::string, Price> prices;
  std::map<std::string, Count> counts;
  bool dry = false;
  double longest = 0;
};

State& state() {
  static State& instance = *new State;
  return instance;
}

}  // namespace

void price(const std::string& kernel, double seconds, bool runs) {
  const std::lock_guard lock(state().mutex);
  state().prices[kernel] = {seconds, runs};
}

void reset(bool dry) {
  State& model = state();
  const std::lock_guard lock(model.mutex);
  model.prices.clear();
  model.counts.clear();
  model.dry = dry;
  model.longest = 0;
}

void charge(CommandBuffer& buffer, Pass& pass) {
  State& model = state();
  const std::lock_guard lock(model.mutex);
  std::erase_if(pass.list.commands, [&](const driver::Command& command) {
    if (command.kind != driver::Command::Kind::dispatch) return false;
    const std::string& name = command.pipeline->info.name;
    const std::uint64_t threads = command.grid.x * command.grid.y * command.grid.z;
    model.counts[name].threads += threads;
    ++model.counts[name].dispatches;
    const auto found = model.prices.find(name);
    if (found == model.prices.end()) return model.dry;
    buffer.modelled += found->second.seconds * static_cast<double>(threads);
    return !found->second.runs;
  });
  model.longest = std::max(model.longest, buffer.modelled);
}

std::string counts() {
  const std::lock_guard lock(state().mutex);
  std::string text;
  for (const auto& [name, count] : state().counts) {
    text +=
        name + " " + std::to_string(count.threads) + " " + std::to_string(count.dispatches) + "\n";
  }
  return text;
}

double longest() {
  const std::lock_guard lock(state().mutex);
  return state().longest;
}

}  // namespace simulator::watchdog
