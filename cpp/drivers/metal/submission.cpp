#include "drivers/metal/submission.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <utility>
#include <vector>

namespace metalcore::driver::metal {
namespace {

constexpr std::size_t kMostSuspectsNamed = 8;

/// Metal does not say which dispatch failed, so each kernel of the command buffer is named.
std::string suspects(std::span<const Command> commands) {
  std::vector<std::string> names;
  for (const Command& command : commands) {
    if (command.kind != Command::Kind::dispatch) continue;
    const std::string& name = command.pipeline->info.name;
    if (std::find(names.begin(), names.end(), name) == names.end()) names.push_back(name);
  }
  if (names.empty()) return "a copy or a fill";
  std::string text = names.size() == 1 ? "kernel " : "one of the kernels ";
  for (std::size_t i = 0; i < std::min(names.size(), kMostSuspectsNamed); ++i) {
    text += (i ? ", '" : "'") + names[i] + "'";
  }
  if (names.size() > kMostSuspectsNamed) {
    text += " and " + std::to_string(names.size() - kMostSuspectsNamed) + " more";
  }
  return text;
}

const char* explain(const NS::Error* error) {
  switch (error ? error->code() : 0) {
    case MTL::CommandBufferErrorTimeout:
      return "timed out, and macOS stopped it; split the work into shorter dispatches";
    case MTL::CommandBufferErrorPageFault:
      return "touched memory outside its buffers; the CPU device's sanitizer finds the line";
    case MTL::CommandBufferErrorAccessRevoked:
      return "was refused: macOS has barred this process from the GPU after repeated hangs, until "
             "it restarts";
    case MTL::CommandBufferErrorOutOfMemory:
      return "needs more memory at once than the GPU can have";
    case MTL::CommandBufferErrorStackOverflow:
      return "overflowed its stack";
    default:
      return "failed on the GPU";
  }
}

}  // namespace

struct Submission::Progress {
  /// Runs on a thread of Metal's. `commands` is valid until `unfinished` reaches 0.
  void complete(const MTL::CommandBuffer& buffer, std::span<const Command> commands) noexcept {
    const AutoreleasePool pool;
    {
      const std::lock_guard lock(mutex);
      if (buffer.status() != MTL::CommandBufferStatusCompleted) {
        const NS::Error* error = buffer.error();
        // Later command buffers may fail only because an earlier one did.
        if (outcome.error.empty()) {
          outcome.error = suspects(commands) + " " + explain(error) + " (" + text_of(error) + ")";
        }
      } else if (!outcome.times.empty()) {
        outcome.times[static_cast<std::size_t>(commands.data() - first)] = {buffer.GPUStartTime(),
                                                                            buffer.GPUEndTime()};
      }
      --unfinished;
    }
    ended.notify_all();
  }

  const Command* first = nullptr;
  std::mutex mutex;
  std::condition_variable ended;
  std::atomic<std::size_t> unfinished = 0;
  Outcome outcome;
};

Submission::Submission(std::span<const Command> commands, bool timed)
    : progress_(std::make_shared<Progress>()) {
  progress_->first = commands.data();
  if (timed) progress_->outcome.times.resize(commands.size());
}

void Submission::commit(MTL::CommandBuffer& buffer, std::span<const Command> commands,
                        ShaderLog* log) {
  if (log) {
    log_ = log;
    last_logging_ = own(buffer.retain());
  }
  const std::shared_ptr<Progress> progress = progress_;
  ++progress->unfinished;
  buffer.addCompletedHandler(^(MTL::CommandBuffer* done) {
    progress->complete(*done, commands);
  });
  buffer.commit();
}

void Submission::fail(const std::string& reason) {
  const std::lock_guard lock(progress_->mutex);
  if (progress_->outcome.error.empty()) progress_->outcome.error = reason;
}

bool Submission::wait(std::chrono::microseconds timeout) {
  const auto ended = [this] { return progress_->unfinished == 0; };
  if (ended()) return true;
  if (timeout.count() <= 0) return false;
  // A longer timeout could overflow the clock.
  constexpr std::chrono::microseconds kLongest = std::chrono::hours(24 * 365);
  std::unique_lock lock(progress_->mutex);
  return progress_->ended.wait_for(lock, std::min(timeout, kLongest), ended);
}

Outcome Submission::outcome() {
  std::vector<std::string> messages;
  if (last_logging_) {
    // Messages may trail the completion handler; they do not trail this wait.
    const AutoreleasePool pool;
    last_logging_->waitUntilCompleted();
    last_logging_.reset();
    messages = log_->take();
  }
  const std::lock_guard lock(progress_->mutex);
  Outcome outcome = std::move(progress_->outcome);
  if (!outcome.error.empty()) outcome.times.clear();
  outcome.log = std::move(messages);
  return outcome;
}

}  // namespace metalcore::driver::metal
