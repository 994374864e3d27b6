#include "core/graph.h"

#include <algorithm>
#include <deque>
#include <map>
#include <unordered_map>
#include <utility>

#include "core/arguments.h"
#include "core/device.h"
#include "core/text.h"

namespace metalcore {
namespace core {

Graph::Node::Node(const Work& work)
    : command(work.command),
      pipeline(work.pipeline ? *work.pipeline : nullptr),
      operands(work.operands.begin(), work.operands.end()),
      bytes(work.bytes.begin(), work.bytes.end()),
      has_status(work.has_status) {
  for (const Operand& operand : operands) {
    leases.push_back(operand.lease ? operand.lease->shared_from_this() : nullptr);
  }
}

void Graph::Node::set(std::size_t slot, Operand operand, std::span<const std::byte> values) {
  if (!operand.lease) {
    const Operand& old = operands[slot];
    operand.offset = !old.lease && old.size >= operand.size ? old.offset : bytes.size();
    bytes.resize(std::max<std::size_t>(bytes.size(), operand.offset + values.size()));
    std::ranges::copy(values, bytes.data() + operand.offset);
  }
  // The new buffer may be a part of a block whose other parts count.
  if (operand.lease && operands[slot].role != Role::plain) operand.role = Role::overwritten;
  leases[slot] = operand.lease ? operand.lease->shared_from_this() : nullptr;
  operands[slot] = operand;
}

void Graph::Node::set_resources(std::size_t owner, std::span<const Operand> resources) {
  if (resources.empty() && !command.resource_count) return;
  const auto earlier = std::move(leases);
  command.resource_count -= std::erase_if(
      operands, [&](const Operand& operand) { return operand.field && operand.owner == owner; });
  operands.insert(operands.end() - command.indirect, resources.begin(), resources.end());
  command.resource_count += resources.size();
  leases.clear();
  for (const Operand& operand : operands) {
    leases.push_back(operand.lease ? operand.lease->shared_from_this() : nullptr);
  }
}

void Graph::Node::set_pointer(Device& device, std::size_t slot, const Buffer& buffer) {
  const Operand was = operands[slot];
  const Site outer{pipeline->info, pipeline->info.parameters[was.owner]};
  const Site site{pipeline->info, *was.field, &outer};
  if (was.at == Operand::kNotInline) {
    fail<ValueError>("rebind: ", site, " lies in device memory. Rebind '", outer.parameter.name,
                     "' by name.");
  }
  Operand now = bind_buffer(device, site, buffer);
  now.field = was.field, now.owner = was.owner, now.at = was.at;
  now.lease->block->allocation->store_handle(&bytes[operands[was.owner].offset + was.at],
                                             now.offset, true);
  set(slot, now, {});
}

std::shared_ptr<Graph> Graph::begin(std::shared_ptr<Device> device) {
  auto graph = std::make_shared<Graph>(device);
  const std::lock_guard lock(device->recorders_mutex);
  if (!device->recorders.emplace(graph->thread_, graph).second) {
    throw Error("record: expected a thread that is not recording, got one inside another record");
  }
  ++device->recorder_count;
  graph->recording_ = true;
  return graph;
}

Graph::~Graph() {
  if (recording_ && device_->usable()) stop_recording();
  // A forked child must not touch its parent's driver or locks.
  if (!device_->usable()) new auto(std::move(versions_));
}

void Graph::stop_recording() {
  const std::lock_guard lock(device_->recorders_mutex);
  device_->recorders.erase(thread_);
  --device_->recorder_count;
  recording_ = false;
}

void Graph::record(const Work& work) {
  const std::lock_guard lock(mutex_);
  for (Operand& operand : nodes_.emplace_back(work).operands) {
    if (operand.lease && operand.lease->blank.exchange(false) && operand.write) {
      operand.role = Role::first_written;
    }
  }
}

bool Graph::conflicts(const Operand& access) {
  const std::lock_guard lock(mutex_);
  for (const Node& node : nodes_) {
    for (const Operand& operand : node.operands) {
      if ((operand.write || access.write) && overlap(operand, access)) return true;
    }
  }
  return false;
}

std::vector<Work> Graph::recorded(std::size_t first) {
  const std::lock_guard lock(mutex_);
  std::vector<Work> works;
  for (std::size_t i = first; i < nodes_.size(); ++i) works.push_back(nodes_[i].work());
  return works;
}

void Graph::end() {
  device_->require_usable();
  const std::lock_guard lock(mutex_);
  if (!recording_) return;
  stop_recording();
  share_temporaries();
  resolve_hazards();
}

void Graph::share_temporaries() {
  struct Life {
    long holders = 0;
    bool temporary = false;
    std::shared_ptr<Lease> home;
  };
  std::unordered_map<const Lease*, Life> lives;
  for (const Node& node : nodes_) {
    for (const Operand& operand : node.operands) {
      if (!operand.lease) continue;
      Life& life = lives[operand.lease];
      if (!life.holders++) life.temporary = operand.role == Role::first_written;
      life.temporary &= !operand.field && !operand.lease->loans;
    }
  }
  for (auto& [lease, life] : lives) {
    life.temporary &= lease->weak_from_this().use_count() == life.holders;
  }

  // Each size has a queue, so that the memory which is taken has been idle the longest.
  std::map<std::pair<std::uint64_t, Storage>, std::deque<std::shared_ptr<Lease>>> idle;
  const auto queue_for = [&](const Lease& l) -> auto& {
    return idle[{l.nbytes, l.block->storage}];
  };
  for (Node& node : nodes_) {
    std::vector<std::shared_ptr<Lease>> ended;
    for (std::size_t slot = 0; slot < node.operands.size(); ++slot) {
      Operand& operand = node.operands[slot];
      if (!operand.lease || !lives[operand.lease].temporary) continue;
      Life& life = lives[operand.lease];
      if (auto& queue = queue_for(*operand.lease); !life.home) {
        life.home = queue.empty() ? node.leases[slot] : queue.front();
        if (!queue.empty()) queue.pop_front();
      }
      if (!--life.holders) ended.push_back(life.home);
      operand.offset += life.home->block->origin - operand.lease->block->origin;
      operand.lease = (node.leases[slot] = life.home).get();
    }
    for (const auto& lease : ended) queue_for(*lease).push_back(lease);
  }
}

std::unique_lock<std::mutex> Graph::lock_ended(const char* operation) {
  device_->require_usable();
  std::unique_lock lock(mutex_);
  if (recording_) fail<Error>(operation, ": expected a finished graph, got one still recording");
  return lock;
}

void Graph::reshape() {
  for (Version& version : versions_) version.reshaped = true;
}

void Graph::resolve_hazards() {
  std::unordered_map<const Usage*, Accesses> seen;
  std::unordered_map<Lease*, bool> written;
  std::uint64_t epoch = 1;
  for (Node& node : nodes_) {
    const bool barrier =
        needs_barrier(node.operands, epoch, [&](Usage& usage) -> auto& { return seen[&usage]; });
    if (std::exchange(node.command.barrier, barrier) != barrier) reshape();
    for (const Operand& operand : node.operands) {
      if (operand.lease) written[operand.lease] |= operand.write;
    }
  }
  memory_.clear();
  for (const auto& [lease, write] : written) memory_.push_back({lease, 0, 0, write});
}

std::vector<metalcore::Graph::Command> Graph::commands() {
  const auto lock = lock_ended("commands");
  std::vector<metalcore::Graph::Command> result;
  for (const Node& node : nodes_) {
    result.push_back({name_of(node.command), {}, node.command.barrier});
    if (node.pipeline) result.back().parameters = node.pipeline->info.parameters;
  }
  return result;
}

Graph::Version& Graph::idle_version() {
  for (Version& version : versions_) {
    if (version.last_use <= device_->queue.completed() || version.replay->statuses.empty()) {
      return version;
    }
  }
  return versions_.emplace_back();
}

void Graph::refresh(Version& version) {
  if (!version.reshaped && version.changed.empty()) return;
  auto replay = std::make_shared<Replay>();
  for (const Node& node : nodes_) {
    // Statuses stay where they were, or the driver would have to update their commands too.
    StatusPool::Held status;
    if (node.has_status) {
      status = version.replay ? version.replay->statuses[replay->statuses.size()].slot
                              : device_->queue.statuses.take();
    }
    replay->append(node.work(), node.command.barrier, std::move(status));
    if (node.pipeline) replay->pipelines.push_back(node.pipeline);
  }
  if (version.reshaped) {
    replay->graph = device_->driver->make_graph(replay->list);
  } else if ((replay->graph = version.replay->graph)) {
    replay->graph->update(replay->list, version.changed);
  }
  version.replay = std::move(replay);
  version.changed.clear();
  version.reshaped = false;
}

void Graph::replay() {
  device_->require_usable();
  if (const auto outer = device_->recorder()) {
    auto lock = lock_ended("replay");
    const std::vector<Node> nodes = nodes_;
    lock.unlock();
    for (const Node& node : nodes) outer->record(node.work());
    return;
  }
  std::uint64_t serial = 0;
  std::vector<Buffer> lent_and_written;
  bool lent = false;
  device_->queue.replay([&](auto commit) {
    const auto lock = lock_ended("replay");
    if (nodes_.empty()) return;
    Version& version = idle_version();
    refresh(version);
    serial = version.last_use = commit(version.replay, memory_);
    for (const Operand& operand : memory_) {
      Lease& lease = *operand.lease;
      if (lease.loans.load(std::memory_order_relaxed) == 0) continue;
      lent = true;
      if (operand.write) lent_and_written.emplace_back(lease.shared_from_this(), 0, lease.nbytes);
    }
  });
  if (lent) device_->queue.wait(serial);
  for (const Buffer& buffer : lent_and_written) buffer.wait(false);
}

void Graph::apply(Edits& edits) {
  bool moved = false;
  for (auto& [index, node] : edits) {
    // Other textures may need other code.
    const bool has_resources = node.command.resource_count || nodes_[index].command.resource_count;
    if (has_resources) moved = true, reshape();
    for (std::size_t slot = 0; !has_resources && slot < node.operands.size(); ++slot) {
      const Operand &was = nodes_[index].operands[slot], &now = node.operands[slot];
      const bool resized = was.size != now.size;
      moved |= was.lease != now.lease || (now.lease && (resized || was.offset != now.offset));
      if (!was.lease != !now.lease || (!now.lease && resized)) reshape();
    }
    std::swap(nodes_[index], node);
  }
  for (Version& version : versions_) {
    std::vector<std::uint32_t>& changed = version.changed;
    for (const auto& [index, _] : edits) changed.push_back(static_cast<std::uint32_t>(index));
    std::ranges::sort(changed);
    changed.erase(std::unique(changed.begin(), changed.end()), changed.end());
  }
  if (moved) resolve_hazards();
}

void Graph::rebind(std::span<const metalcore::Graph::Change> changes) {
  device_->require_usable();
  struct Bound {
    std::size_t slot;
    Operand operand;
    std::vector<std::byte> bytes;
    Resources resources;
  };
  std::vector<Bound> bound;
  for (const auto& [index, name, value] : changes) {
    auto lock = lock_ended("rebind");
    if (index >= nodes_.size()) {
      fail<ValueError>("rebind: expected a command below ", nodes_.size(), ", got ", index);
    }
    const Node& node = nodes_[index];
    const driver::Command command = node.command;
    const auto parameters =
        node.pipeline ? std::span(node.pipeline->info.parameters) : std::span<const Parameter>();
    const auto parameter = std::ranges::find(parameters, name, &Parameter::name);
    if (parameter == parameters.end() || parameter->space == AddressSpace::threadgroup) {
      fail<ValueError>("rebind: expected a buffer parameter of '", name_of(command), "', got '",
                       name, "'");
    }
    const std::size_t slot = parameter - parameters.begin();
    if (value.kind == Argument::Kind::status || node.operands[slot].role == Role::status) {
      fail<ValueError>("rebind: expected a parameter that is no status, before or after, got '",
                       name, "'");
    }
    lock.unlock();  // Binding may wait for the queue.
    const KernelInfo& kernel = command.pipeline->info;
    Bound& b = bound.emplace_back(Bound{slot});
    b.operand = bind_argument(*device_, kernel, slot, value, b.bytes, b.resources);
    check_reach({kernel, *parameter}, b.operand, command);
  }

  Edits edits;
  const auto lock = lock_ended("rebind");
  std::unordered_map<std::size_t, std::size_t> edit_of;
  for (std::size_t i = 0; i < changes.size(); ++i) {
    const std::size_t index = changes[i].command;
    if (edit_of.emplace(index, edits.size()).second) edits.emplace_back(index, nodes_[index]);
    Node& node = edits[edit_of[index]].second;
    node.set(bound[i].slot, bound[i].operand, bound[i].bytes);
    node.set_resources(bound[i].slot, bound[i].resources.operands);
  }
  apply(edits);
}

void Graph::rebind(const Buffer& old, const Buffer& replacement) {
  device_->require_usable();
  if (replacement.lease().device != device_ || replacement.nbytes() != old.nbytes()) {
    fail<ValueError>("rebind: expected a buffer of ", old.nbytes(), " bytes on ",
                     device_->driver->info.name, ", got ", replacement.nbytes(), " bytes on ",
                     replacement.lease().device->driver->info.name);
  }
  device_->initialise(replacement.lease());
  const Operand from = operand_of(old, false);

  Edits edits;
  const auto lock = lock_ended("rebind");
  for (std::size_t index = 0; index < nodes_.size(); ++index) {
    for (std::size_t slot = 0; slot < nodes_[index].operands.size(); ++slot) {
      const Operand& was = nodes_[index].operands[slot];
      const bool inside = was.lease == from.lease && was.offset >= from.offset &&
                          was.offset + was.size <= from.offset + from.size;
      if (!inside) {
        if (!overlap(was, from)) continue;
        fail<ValueError>("rebind: expected a buffer that holds each range it overlaps, but '",
                         name_of(nodes_[index].command), "' uses memory on both sides of its edge");
      }
      if (edits.empty() || edits.back().first != index) edits.emplace_back(index, nodes_[index]);
      Node& node = edits.back().second;
      Buffer part = replacement.slice(was.offset - from.offset, was.size);
      // The recorded call may have reinterpreted the old buffer; the same type may be again.
      if (replacement.element() == old.element()) part.set_element(Scalar::untyped);
      if (was.field) {
        node.set_pointer(*device_, slot, part);
      } else if (node.pipeline && slot < node.pipeline->info.parameters.size()) {
        const KernelInfo& kernel = node.pipeline->info;
        node.set(slot, bind_buffer(*device_, {kernel, kernel.parameters[slot]}, part), {});
      } else if (was.write && !part.writable()) {
        throw ValueError("rebind: expected a writable buffer, got wrapped read-only memory");
      } else {
        node.set(slot, operand_of(part, was.write), {});
      }
    }
  }
  if (edits.empty()) throw ValueError("rebind: expected a buffer that the graph uses, got another");
  for (const auto& [index, node] : edits) {
    if (node.command.kind == driver::Command::Kind::copy &&
        overlap(node.operands[0], node.operands[1])) {
      fail<ValueError>("rebind: expected the two sides of copy ", index,
                       " to stay apart, got an overlap");
    }
  }
  apply(edits);
}

}  // namespace core

void Graph::end() const { graph_->end(); }
std::vector<Graph::Command> Graph::commands() const { return graph_->commands(); }
void Graph::replay() const { graph_->replay(); }
void Graph::rebind(std::span<const Change> changes) const { graph_->rebind(changes); }
void Graph::rebind(const Buffer& old, const Buffer& replacement) const {
  graph_->rebind(old, replacement);
}

}  // namespace metalcore
