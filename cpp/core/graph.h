#pragma once

#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "core/queue.h"
#include "core/work.h"
#include "metalcore/graph.h"

namespace metalcore::core {

/// The state behind metalcore::Graph, whose methods these mirror.
class Graph {
 public:
  /// Makes a graph this thread's recorder.
  static std::shared_ptr<Graph> begin(std::shared_ptr<Device> device);
  explicit Graph(std::shared_ptr<Device> device) : device_(std::move(device)) {}
  ~Graph();

  void record(const Work& work);
  /// Whether `access` would need a barrier after the commands recorded so far.
  bool conflicts(const Operand& access);

  /// The commands recorded so far, from number `first` on. They point into the graph.
  std::vector<Work> recorded(std::size_t first);

  void end();
  std::vector<metalcore::Graph::Command> commands();
  void replay();
  void rebind(std::span<const metalcore::Graph::Change> changes);
  void rebind(const Buffer& old, const Buffer& replacement);

 private:
  struct Node {
    explicit Node(const Work& work);
    Work work() const {
      return {command, pipeline ? &pipeline : nullptr, operands, bytes, has_status};
    }
    /// Takes over `operand`, whose inline value, if it has one, is in `values`.
    void set(std::size_t slot, Operand operand, std::span<const std::byte> values);
    /// Replaces those that the handles of parameter `owner` name.
    void set_resources(std::size_t owner, std::span<const Operand> resources);
    /// Points the field whose resource is at `slot` to `buffer`.
    void set_pointer(Device& device, std::size_t slot, const Buffer& buffer);

    driver::Command command;
    std::shared_ptr<const driver::Pipeline> pipeline;
    std::vector<Operand> operands;
    std::vector<std::shared_ptr<Lease>> leases;  ///< Keep the operands' memory.
    std::vector<std::byte> bytes;
    bool has_status;
  };
  /// The nodes as the queue takes them. Replays in flight together cannot share statuses, so a
  /// graph that has any keeps as many versions as it has had replays in flight.
  struct Version {
    std::shared_ptr<const Replay> replay;
    std::vector<std::uint32_t> changed;  ///< Nodes that differ from `replay`.
    bool reshaped = true;                ///< They differ by more than the driver can update.
    std::uint64_t last_use = 0;
  };
  /// Nodes by index, changed and not yet in place.
  using Edits = std::vector<std::pair<std::size_t, Node>>;

  /// Locks a graph that has ended.
  std::unique_lock<std::mutex> lock_ended(const char* operation);
  void stop_recording();
  /// Swaps the edited nodes in, leaving the old ones in `edits` to be dropped outside the lock.
  void apply(Edits& edits);
  /// Buffers that were made empty in the recording, and that nothing else holds, take turns in the
  /// same memory.
  void share_temporaries();
  void resolve_hazards();
  void reshape();
  Version& idle_version();
  void refresh(Version& version);

  const std::shared_ptr<Device> device_;
  const std::thread::id thread_ = std::this_thread::get_id();

  std::mutex mutex_;  ///< Taken after the queue's submission lock.
  bool recording_ = false;
  std::vector<Node> nodes_;
  std::vector<Operand> memory_;  ///< One operand for each lease that the nodes name.
  std::vector<Version> versions_;
};

}  // namespace metalcore::core
