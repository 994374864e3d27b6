// Command queues and buffers, as the encoders fill them and the GPU reads them.
#pragma once

#include <condition_variable>
#include <mutex>
#include <vector>

#include "metal.h"
#include "residency.h"

namespace simulator {

struct Fence : Object {
  bool updated = false;  ///< By a pass that has been encoded.
};

struct CommandQueue : Object {
  UInteger limit = 0;
  std::vector<Ref<ResidencySet>> residency_sets;

  std::mutex mutex;
  std::condition_variable changed;  ///< A command buffer has ended.
  UInteger uncommitted = 0, committed = 0;
};

/// What one encoder recorded.
struct Pass {
  struct Access {
    Ref<Buffer> buffer;
    bool writes;
  };

  driver::CommandList list;  ///< `barrier` marks each command that is ordered after all before it.
  std::vector<Access> accesses;
  std::vector<Ref<PipelineState>> pipelines;
  std::vector<Ref<Fence>> waits, updates;
};

struct CommandBuffer : Object {
  enum Status : UInteger { not_enqueued = 0, committed = 2, completed = 4, failed = 5 };

  ~CommandBuffer() override;

  Ref<CommandQueue> queue;
  Ref<LogState> log_state;
  std::vector<Pass> passes;
  std::vector<Ref<Block>> handlers;
  bool encoding = false;
  std::atomic<Status> status = not_enqueued;
  bool settled = false;  ///< Every handler has run. Guarded by the queue's mutex.

  // What the GPU found.
  long error_code = 0;
  std::string error;
  std::vector<std::string> log;
  double start = 0, end = 0;
  double modelled = 0;  ///< The part of that time that is not the host's.
};

void define_encoders(Define<CommandBuffer>& buffer);

}  // namespace simulator
