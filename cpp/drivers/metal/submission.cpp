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
std::string suspects(std::span<const Piece> pieces) {
  std::vector<std::string> names;
  for (const Piece& piece : pieces) {
    const Command& command = *piece.command;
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

/// Metal has no code for this: it is an internal error, told apart by its text.
bool held_up_the_display(const NS::Error* error) {
  return text_of(error).find("Interactivity") != std::string::npos;
}

const char* explain(const NS::Error* error) {
  if (held_up_the_display(error)) {
    return "kept the GPU from the display for too long, and macOS stopped it. The device is still "
           "usable, and will give such work shorter command buffers, so run it again. If one "
           "dispatch takes over half a second, split its grid, or give it estimated_work and a "
           "[[grid_origin]]";
  }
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
  /// Runs on a thread of Metal's. The commands are valid until `unfinished` reaches 0.
  void complete(const MTL::CommandBuffer& buffer, std::span<const Piece> pieces) noexcept {
    const AutoreleasePool pool;
    {
      const std::lock_guard lock(mutex);
      if (buffer.status() != MTL::CommandBufferStatusCompleted) {
        const NS::Error* error = buffer.error();
        // Later command buffers may fail only because an earlier one did.
        if (outcome.error.empty()) {
          outcome.error = suspects(pieces) + " " + explain(error) + " (" + text_of(error) + ")";
        }
        if (held_up_the_display(error) ||
            (error && error->code() == MTL::CommandBufferErrorTimeout)) {
          learn_of_stop(pieces);
        }
      } else {
        const Interval ran{buffer.GPUStartTime(), buffer.GPUEndTime()};
        learn(pieces, ran.end - ran.start);
        if (!outcome.times.empty()) {
          Interval& all = outcome.times[static_cast<std::size_t>(pieces[0].command - first)];
          all =
              all.end ? Interval{std::min(all.start, ran.start), std::max(all.end, ran.end)} : ran;
        }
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

void Submission::commit(MTL::CommandBuffer& buffer, std::vector<Piece> pieces, ShaderLog* log) {
  if (log) {
    log_ = log;
    last_logging_ = own(buffer.retain());
  }
  const std::shared_ptr<Progress> progress = progress_;
  const auto held = std::make_shared<const std::vector<Piece>>(std::move(pieces));
  ++progress->unfinished;
  buffer.addCompletedHandler(^(MTL::CommandBuffer* done) {
    progress->complete(*done, *held);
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
