#include "drivers/cuda/graph.h"

#include <algorithm>

namespace metalcore::driver::cuda {
namespace {

CopyParams copy_params(const Binding& source, const Binding& destination) {
  CopyParams params{.width = source.size, .height = 1, .depth = 1};
  params.source.memory_type = params.destination.memory_type = kUnifiedMemory;
  params.source.address = address_of(source);
  params.destination.address = address_of(destination);
  return params;
}

FillParams fill_params(const Binding& destination, std::uint8_t byte) {
  return {address_of(destination), destination.size, byte, 1, destination.size, 1};
}

}  // namespace

Graph::Graph(Context& context, Launcher& launcher, Blas& blas, const CommandList& list)
    : context_(context), launcher_(launcher), blas_(blas) {
  Context::Scope scope(context_);
  build(list);
}

Graph::~Graph() {
  Context::Scope scope(context_);
  destroy();
}

void Graph::update(const CommandList& list, std::span<const std::uint32_t> changed) {
  Context::Scope scope(context_);
  if (executable_ &&
      std::ranges::all_of(changed, [&](std::uint32_t index) { return put(list, index); })) {
    return;
  }
  // CUDA refuses some changes in place, such as a copy from another kind of memory.
  destroy();
  build(list);
}

void Graph::build(const CommandList& list) {
  nodes_.assign(list.commands.size(), nullptr);
  bool whole = api.cuGraphCreate(&graph_, 0) == Result::success;
  for (std::size_t index = 0; whole && index < nodes_.size(); ++index) whole = put(list, index);
  if (!whole || api.cuGraphInstantiateWithFlags(&executable_, graph_, 0) != Result::success) {
    executable_ = nullptr;
    destroy();
  }
}

// CUDA lets replays that are under way finish.
void Graph::destroy() {
  if (executable_) api.cuGraphExecDestroy(executable_);
  if (graph_) api.cuGraphDestroy(graph_);
  executable_ = nullptr;
  graph_ = nullptr;
}

bool Graph::put(const CommandList& list, std::size_t index) {
  const Command& command = list.commands[index];
  const std::span<const Binding> bindings = list.bindings_of(command);
  const Node* previous = index > 0 ? &nodes_[index - 1] : nullptr;
  const auto add_or_set = [&](auto add, auto set, const auto& params, auto... context) {
    return (executable_ ? set(executable_, nodes_[index], &params, context...)
                        : add(&nodes_[index], graph_, previous, index > 0, &params, context...)) ==
           Result::success;
  };
  switch (command.kind) {
    case Command::Kind::copy:
      return add_or_set(api.cuGraphAddMemcpyNode, api.cuGraphExecMemcpyNodeSetParams,
                        copy_params(bindings[0], bindings[1]), context_.handle());
    case Command::Kind::fill:
      return add_or_set(api.cuGraphAddMemsetNode, api.cuGraphExecMemsetNodeSetParams,
                        fill_params(bindings[0], command.fill_byte), context_.handle());
    case Command::Kind::gemm:
      return blas_.put(list, command, graph_, executable_, previous, nodes_[index]);
    case Command::Kind::dispatch:
      break;
  }
  if (command.indirect) return false;
  try {
    Spills spills;
    const KernelParams& params = launcher_.prepare(list, command, spills);
    logs_ |= pipeline_of(command).lowered().logs;
    if (!spills.empty()) return false;
    if (!executable_ && launcher_.can_chain(list, command) && api.cuGraphAddDependencies_v2) {
      const ChainEdge edge;
      return api.cuGraphAddKernelNode_v2(&nodes_[index], graph_, nullptr, 0, &params) ==
                 Result::success &&
             api.cuGraphAddDependencies_v2(graph_, previous, &nodes_[index], &edge, 1) ==
                 Result::success;
    }
    return add_or_set(api.cuGraphAddKernelNode_v2, api.cuGraphExecKernelNodeSetParams_v2, params);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace metalcore::driver::cuda
