#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "drivers/commands.h"
#include "drivers/cpu/pipeline.h"
#include "drivers/cpu/team.h"

namespace metalcore::driver::cpu {

/// Where a binding starts: in its allocation, or in the list's inline bytes. Null for no buffer.
std::byte* address_of(const CommandList& list, const Binding& binding);

/// One run of a kernel. A unit is a threadgroup if the kernel runs on fibers, and else a thread.
class Dispatch : public Job {
 public:
  Dispatch(const CommandList& list, const Command& command);
  virtual ~Dispatch() = default;

  /// Returns the error, if any, and appends what the kernel printed to `log`.
  virtual std::string execute(Team& team, std::vector<std::string>& log);

  /// `Program::log`, for the dispatch that the calling thread is running.
  static void log(unsigned id, const unsigned long* words, unsigned count);

 protected:
  void prepare(Worker& worker) override;
  bool run(Worker& worker, std::uint64_t first, std::uint64_t last) override;
  std::string explain(const Worker& worker, const Fault& fault) const override;
  std::string name() const override { return "kernel '" + pipeline_.info.name + "'"; }

  bool on_fibers() const { return !program_.run_threads; }
  /// Tells `log` whose messages come next on this thread, and where they belong in the order.
  void begin_chunk(std::uint64_t first);

  const CommandList& list_;
  const std::span<const Binding> bindings_, resources_;
  const Pipeline& pipeline_;
  const mc_abi::Program& program_;
  mc_abi::Grid grid_;
  std::uint64_t threads_;  ///< 0 if 64 bits cannot count them.
  std::uint64_t units_;

 private:
  struct Message {
    std::uint64_t chunk;
    std::string text;
  };

  std::mutex log_mutex_;
  std::vector<Message> messages_;
  std::uint64_t log_room_ = 0;
  std::uint64_t dropped_ = 0;
};

}  // namespace metalcore::driver::cpu
