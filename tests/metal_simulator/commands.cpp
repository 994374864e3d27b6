#include "commands.h"

#include <algorithm>

#include "gpu.h"
#include "pose.h"

namespace simulator {
namespace {

struct CommandBufferDescriptor : Object {
  Ref<LogState> log_state;
};

struct LogStateDescriptor : Object {
  long level = 0, bytes = 1024;
};

/// Blocks while the queue is full, as Metal does.
CommandBuffer* new_command_buffer(CommandQueue& queue, LogState* log_state) {
  if (log_state && capturing()) violation("a log state cannot be used during a capture");
  std::unique_lock lock(queue.mutex);
  if (queue.uncommitted == queue.limit) violation("the queue is full of uncommitted buffers");
  queue.changed.wait(lock, [&] { return queue.uncommitted + queue.committed < queue.limit; });
  ++queue.uncommitted;
  auto* buffer = temporary<CommandBuffer>();
  buffer->queue = &queue;
  buffer->log_state = log_state;
  return buffer;
}

void commit(CommandBuffer& buffer) {
  if (buffer.encoding) violation("committed a command buffer with an open encoder");
  if (buffer.status.exchange(CommandBuffer::committed) != CommandBuffer::not_enqueued) {
    violation("committed a command buffer twice");
  }
  {
    const std::lock_guard lock(buffer.queue->mutex);
    for (const Ref<ResidencySet>& set : buffer.queue->residency_sets) set->use();
    --buffer.queue->uncommitted;
    ++buffer.queue->committed;
  }
  gpu::submit(buffer);
}

void wait_until_completed(CommandBuffer& buffer) {
  if (buffer.status == CommandBuffer::not_enqueued) violation("waited for an uncommitted buffer");
  std::unique_lock lock(buffer.queue->mutex);
  buffer.queue->changed.wait(lock, [&] { return buffer.settled; });
}

double time_if_ended(const CommandBuffer& buffer, const double& time) {
  return buffer.status >= CommandBuffer::completed ? time : 0;
}

}  // namespace

CommandBuffer::~CommandBuffer() {
  if (status == not_enqueued) violation("a command buffer was dropped without being committed");
}

void define_commands(Define<Device>& device) {
  device
      .method("newCommandQueueWithMaxCommandBufferCount:",
              [](Device&, UInteger limit) {
                auto* queue = make<CommandQueue>();
                queue->limit = limit;
                return queue;
              })
      .method("newFence", [](Device&) { return make<Fence>(); })
      .method(
          "newLogStateWithDescriptor:error:",
          [](Device&, LogStateDescriptor* descriptor, Error** out) -> LogState* {
            if (given(descriptor, "a descriptor").bytes < 1024)
              return refuse(out, 1, "Invalid size");
            if (pose().virtual_machine) return refuse(out, 2, "Cannot create residency set");
            return make<LogState>();
          },
          15);

  Define<Fence>("MTLFence");

  Define<LogStateDescriptor>("MTLLogStateDescriptor", 15)
      .allocatable()
      .method("setLevel:", [](LogStateDescriptor& self, long level) { self.level = level; })
      .method("setBufferSize:", [](LogStateDescriptor& self, long bytes) { self.bytes = bytes; });

  Define<LogState>("MTLLogState")
      .method("addLogHandler:", [](LogState& self, const BlockLiteral* block) {
        self.handlers.emplace_back(Block::copy(block));
      });

  Define<CommandBufferDescriptor>("MTLCommandBufferDescriptor")
      .allocatable()
      .method(
          "setLogState:", [](CommandBufferDescriptor& self, LogState* s) { self.log_state = s; },
          15);

  Define<CommandQueue>("MTLCommandQueue")
      .method("setLabel:", [](CommandQueue&, String*) {})
      .method("commandBuffer", [](CommandQueue& self) { return new_command_buffer(self, nullptr); })
      .method("commandBufferWithDescriptor:",
              [](CommandQueue& self, CommandBufferDescriptor* descriptor) {
                return new_command_buffer(self, given(descriptor, "a descriptor").log_state);
              })
      .method(
          "addResidencySet:",
          [](CommandQueue& self, ResidencySet* set) {
            if (self.residency_sets.size() == 32) violation("over 32 residency sets on a queue");
            self.residency_sets.emplace_back(&given(set, "a residency set"));
          },
          15)
      .method(
          "removeResidencySet:",
          [](CommandQueue& self, ResidencySet* set) { std::erase(self.residency_sets, set); }, 15);

  Define<CommandBuffer> buffer("MTLCommandBuffer");
  buffer
      .method("addCompletedHandler:",
              [](CommandBuffer& self, const BlockLiteral* block) {
                if (self.status != CommandBuffer::not_enqueued) violation("a handler after commit");
                self.handlers.emplace_back(Block::copy(block));
              })
      .method("commit", [](CommandBuffer& self) { commit(self); })
      .method("waitUntilCompleted", [](CommandBuffer& self) { wait_until_completed(self); })
      .method("status", [](CommandBuffer& self) -> UInteger { return self.status; })
      .method("error",
              [](CommandBuffer& self) {
                return self.status == CommandBuffer::failed ? error(self.error_code, self.error)
                                                            : nullptr;
              })
      .method("GPUStartTime", [](CommandBuffer& self) { return time_if_ended(self, self.start); })
      .method("GPUEndTime", [](CommandBuffer& self) { return time_if_ended(self, self.end); });
  define_encoders(buffer);
}

}  // namespace simulator
