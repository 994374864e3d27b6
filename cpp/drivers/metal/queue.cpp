#include "drivers/metal/queue.h"

#include <algorithm>
#include <exception>
#include <string>

#include "drivers/metal/encoder.h"
#include "drivers/metal/library.h"

namespace metalcore::driver::metal {
namespace {

// A long or a timed batch takes many command buffers. Past this many unfinished ones Metal blocks
// until one ends, which it will: each is committed before the next is asked for.
constexpr NS::UInteger kMostCommandBuffers = 2048;

template <class T>
Owned<T> made(T* object, const char* what) {
  if (!object) throw Error(std::string("Metal could not make ") + what);
  return own(object);
}

}  // namespace

Queue::Queue(MTL::Device& gpu, const Capabilities& capabilities, const Limits& limits,
             bool concurrent)
    : gpu_(gpu),
      capabilities_(capabilities),
      limits_(limits),
      concurrent_(concurrent),
      queue_(made(gpu.newCommandQueue(kMostCommandBuffers), "a command queue")),
      // Every command buffer needs the whole set resident, so room is left for what is outside it.
      residency_(gpu, *queue_, capabilities.residency_sets ? limits.recommended_memory / 4 * 3 : 0),
      allocator_(gpu, residency_, !concurrent),
      fence_{made(gpu.newFence(), "a fence")} {
  queue_->setLabel(ns_string("metalcore"));
}

std::unique_ptr<driver::Submission> Queue::submit(const CommandList& list, bool timed) {
  auto submission = std::make_unique<Submission>(list.commands, timed);
  // Tracked passes overlap where Metal sees no hazard, which would blur their times.
  const bool fenced = concurrent_ || timed;
  Pacer pacer(list, limits_, timed);
  try {
    residency_.use();
    for (std::vector<Piece> pieces; !(pieces = pacer.next()).empty();) {
      commit(*submission, list, std::move(pieces), fenced);
    }
  } catch (const std::exception& error) {
    submission->fail(error.what());
  }
  return submission;
}

void Queue::commit(Submission& submission, const CommandList& list, std::vector<Piece> pieces,
                   bool fenced) {
  const AutoreleasePool pool;  // Else a long batch would hold all its command buffers to the end.
  ShaderLog* log = log_for(pieces);
  MTL::CommandBuffer* buffer =
      log ? queue_->commandBuffer(log->descriptor()) : queue_->commandBuffer();
  if (!buffer) throw Error("Metal could not make a command buffer");
  // It is committed whatever happens, since later passes may wait for its update of the fence.
  std::exception_ptr failure;
  try {
    Encoder encoder(*this, *buffer, fenced);
    for (const Piece& piece : pieces) encoder.encode(list, piece);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  submission.commit(*buffer, std::move(pieces), log);
  if (failure) std::rethrow_exception(failure);
}

ShaderLog* Queue::log_for(std::span<const Piece> pieces) {
  const auto logs = [](const Piece& piece) {
    const Command& command = *piece.command;
    return command.kind == Command::Kind::dispatch &&
           static_cast<const Pipeline*>(command.pipeline)->logs();
  };
  if (capturing_ || std::none_of(pieces.begin(), pieces.end(), logs)) return nullptr;
  if (!log_) log_.emplace(gpu_);
  return &*log_;
}

MTL::Buffer* Queue::placeholder(std::uint64_t bytes) {
  // Command buffers keep an outgrown one alive.
  if (!placeholder_ || placeholder_->length() < bytes) {
    placeholder_ =
        made(gpu_.newBuffer(std::max<std::uint64_t>(bytes, 4096), MTL::ResourceStorageModeShared),
             "a buffer to stand for an empty argument");
  }
  return placeholder_.get();
}

const Pipeline& Queue::byte_kernel(Command::Kind kind) {
  const bool copy = kind == Command::Kind::copy;
  std::unique_ptr<driver::Pipeline>& pipeline = copy ? copy_bytes_ : fill_bytes_;
  if (!pipeline) {
    Library library(gpu_, capabilities_,
                    {"#include <metalcore/transfer/bytes.metal>\n", "<source>"});
    pipeline = library.make_pipeline(copy ? "copy_bytes" : "fill_bytes", {});
  }
  return static_cast<const Pipeline&>(*pipeline);
}

}  // namespace metalcore::driver::metal
