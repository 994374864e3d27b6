// A program on a device: the state behind metalcore::Program.
#pragma once

#include <list>
#include <mutex>
#include <optional>

#include "program/kernels.h"

namespace metalcore::program {

class Loaded {
 public:
  Loaded(Device device, Container container, const ProgramOptions& options);

  /// Throws ValueError. `operation` starts the message.
  const Plan& plan_for(const char* operation, Program::Sizes sizes) const;
  void prepare(const Plan& plan);
  /// The buffers have been checked against the plan.
  void run(const Plan& plan, std::span<const Buffer> inputs, std::span<const Buffer> outputs);

  Buffer state(std::size_t number);
  void set_state(std::size_t number, const Buffer& buffer);
  void reset();

  const Device device;
  Container container;
  const Manifest manifest;

 private:
  /// A plan's launches on some of the caller's buffers.
  struct Recording {
    const Plan* plan;
    Graph graph;
    std::vector<Buffer> given;  ///< The inputs, outputs and state.
  };

  void place_weights();
  void encode(const Plan& plan, std::span<const Buffer> given);
  void launch(const Call& call, std::span<const Buffer> buffers, std::uint64_t fresh);
  Recording record(const Plan& plan);
  bool redirect(Recording& recording);
  const Graph& graph_for(const Plan& plan);

  std::mutex mutex_;  ///< For all that follows.
  Kernels kernels_;
  std::optional<Buffer> scratch_;
  std::vector<Buffer> weights_, states_;
  std::vector<Buffer> given_;        ///< Those of the run that is being queued.
  std::list<Recording> recordings_;  ///< The latest first.
};

}  // namespace metalcore::program
