// A command list as a CUDA graph: one chain of nodes, which CUDA replays fastest.
#pragma once

#include "drivers/cuda/blas.h"
#include "drivers/cuda/launcher.h"

namespace metalcore::driver::cuda {

class Graph final : public driver::Graph {
 public:
  Graph(Context& context, Launcher& launcher, Blas& blas, const CommandList& list);
  ~Graph() override;

  void update(const CommandList& list, std::span<const std::uint32_t> changed) override;

  /// Null if the list could not be made into a graph. It is then submitted command by command,
  /// which also reports anything that is wrong with it.
  GraphExec executable() const { return executable_; }
  bool logs() const { return logs_; }

 private:
  void build(const CommandList& list);
  void destroy();
  /// Adds the node of command `index` to the graph, or sets it anew in the executable.
  bool put(const CommandList& list, std::size_t index);

  Context& context_;
  Launcher& launcher_;
  Blas& blas_;
  GraphHandle graph_ = nullptr;
  GraphExec executable_ = nullptr;
  std::vector<Node> nodes_;
  bool logs_ = false;
};

}  // namespace metalcore::driver::cuda
