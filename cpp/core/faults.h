// Follows failures from the commands that had them to the reads of what those should have written.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "core/work.h"

namespace metalcore::core {

/// Marks change as batches end, in queue order. While no fault is alive that costs nothing.
class Faults {
 public:
  /// Applies a batch that has ended to the marks, and clears its statuses.
  void retire(const Commands& commands, driver::Outcome& outcome);

  /// Throws the fault that marks any of `range`, whose writers must have ended.
  void require_sound(const Operand& range);
  /// Throws the first fault that nothing has thrown yet, and counts the others as thrown.
  void report();

  /// Whether any fault is unreported or marks memory.
  bool any() const { return alive_.use_count() > 1; }

  /// For memory that the host has overwritten or the allocator has taken back.
  void clear(Usage& usage, std::uint64_t begin = 0, std::uint64_t end = ~std::uint64_t{0});

 private:
  using Cause = std::shared_ptr<Fault>;

  Cause make(std::string message, bool of_index) const;
  /// The fault of each command, if any has one.
  std::vector<Cause> causes(const Commands& commands, driver::Outcome& outcome) const;
  void follow(const Commands& commands, const driver::Command& command, Cause own);

  /// Every fault holds a share.
  const std::shared_ptr<const void> alive_ = std::make_shared<char>();
  std::mutex mutex_;  ///< Guards all marks too. No other lock is taken under it.
  std::vector<Cause> unreported_;
};

}  // namespace metalcore::core
