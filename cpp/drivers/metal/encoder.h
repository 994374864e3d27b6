#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "drivers/commands.h"
#include "drivers/metal/metal_cpp.h"
#include "drivers/metal/pacing.h"
#include "drivers/metal/pipeline.h"

namespace metalcore::driver::metal {

class Queue;

/// Turns commands into the compute and blit passes of one command buffer. It must die before that
/// is committed, and inside the same autorelease pool.
class Encoder {
 public:
  /// `fenced`: each pass waits for the one before it, even across command buffers.
  Encoder(Queue& queue, MTL::CommandBuffer& buffer, bool fenced)
      : queue_(queue), buffer_(buffer), fenced_(fenced) {}
  Encoder(const Encoder&) = delete;
  Encoder& operator=(const Encoder&) = delete;
  ~Encoder() { end_pass(); }

  /// Throws Error, leaving what was encoded before fit to commit.
  void encode(const CommandList& list, const Piece& piece);

 private:
  static constexpr std::size_t kThreadgroupSlots = 31;

  void dispatch(const CommandList& list, const Piece& piece);
  void bind_buffer(const CommandList& list, const Parameter& parameter, const Binding& binding);
  void bind_samplers(const CommandList& list, const Parameter& parameter, const Binding& binding);
  void bind_resource(const Pipeline& pipeline, const Binding& resource);
  void size_threadgroup_memory(const Pipeline& pipeline, std::span<const Binding> bindings);
  void transfer(const Command& command, std::span<const Binding> bindings);
  void transfer_texels(const Command& command, const Binding& source, const Binding& destination);
  void transfer_unaligned(const Command& command, const Binding& source,
                          const Binding& destination);

  void begin_compute(const Pipeline& pipeline, bool barrier);
  void begin_blit(bool barrier);
  template <class Pass>
  Pass* open(Pass* pass);
  template <class Pass>
  void close(Pass*& pass);
  void end_pass();

  Queue& queue_;
  MTL::CommandBuffer& buffer_;
  const bool fenced_;
  MTL::ComputeCommandEncoder* compute_ = nullptr;  ///< At most one of the two is open.
  MTL::BlitCommandEncoder* blit_ = nullptr;
  // What the open compute pass has set.
  const Pipeline* pipeline_ = nullptr;
  bool has_textures_ = false;
  std::array<std::uint32_t, kThreadgroupSlots> threadgroup_lengths_{};
};

}  // namespace metalcore::driver::metal
