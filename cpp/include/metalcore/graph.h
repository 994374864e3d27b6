#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "metalcore/kernel.h"

namespace metalcore {

namespace core {
class Graph;
}

/// Recorded commands that can be replayed. It keeps their buffers alive.
class Graph {
 public:
  struct Command {
    std::string name;                   ///< The kernel's, or `copy` or `fill`.
    std::vector<Parameter> parameters;  ///< A kernel's buffer and threadgroup parameters.
    bool barrier;                       ///< Whether it waits for the commands before it.
  };

  /// A new value for one argument of one dispatch.
  struct Change {
    std::size_t command;
    std::string parameter;
    Argument value;
  };

  explicit Graph(std::shared_ptr<core::Graph> graph) : graph_(std::move(graph)) {}

  /// Stops recording. The methods below need this first.
  void end() const;
  std::vector<Command> commands() const;
  /// Queues the commands; while another graph records, adds them to it. If they name lent
  /// memory it waits for them.
  void replay() const;

  // Later replays see these; those already queued do not. If one throws, nothing has changed.
  void rebind(std::span<const Change> changes) const;
  /// Puts `replacement` wherever `old`, or a slice of it, is used.
  void rebind(const Buffer& old, const Buffer& replacement) const;

 private:
  std::shared_ptr<core::Graph> graph_;
};

}  // namespace metalcore
