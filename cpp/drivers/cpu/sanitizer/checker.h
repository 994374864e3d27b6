// Checking the accesses of one worker's share of a dispatch.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "drivers/cpu/fibers.h"
#include "drivers/cpu/sanitizer/finding.h"
#include "drivers/cpu/sanitizer/ordering.h"

namespace metalcore::driver::cpu {

/// What the checkers of a dispatch share. A stamp is `first_stamp` plus, from the top, the bits of
/// the unit, the lane and the time.
struct CheckPlan {
  std::uint64_t first_stamp = 0;
  int lane_bits = 0;
  int time_bits = 0;
  mc_abi::Span image = {};
  std::vector<std::atomic<const mc_abi::Checks*>> workers;  ///< Null for one that has not joined.
};

class Checker final : private GroupObserver {
 public:
  /// `regions` has the writable ones first. It takes over `fibers`' checks.
  Checker(const CheckPlan& plan, std::vector<Region> regions, Fibers& fibers);

  /// False if there is a finding.
  bool run(const mc_abi::Program& program, std::uint64_t first, std::uint64_t last);

  const Finding& finding() const { return finding_; }
  std::span<const Region> regions() const { return regions_; }

 private:
  /// The access being checked.
  struct Access {
    std::uint64_t address;
    std::uint64_t size;
    std::uint32_t kind;
    Record record;
    Record floor;  ///< Records below it are of an earlier dispatch or threadgroup.
    bool found_written = false;
  };

  /// A write that races with another, unless it stores the same value. Hooks come before their
  /// access, so that is known only later.
  struct Overwrite {
    std::uint64_t address;
    std::uint32_t size;
    std::uint32_t before;
    Record record;
    Record other;
  };

  static bool hook(void* self, unsigned long address, unsigned long size, unsigned kind,
                   unsigned lane, unsigned long code);
  /// Lets the kernel record first stores to a writable buffer itself.
  void offer(const Region& region);
  bool check(std::uint64_t address, std::uint64_t size, std::uint32_t kind, Record record);
  bool check_pieces(const Cells& cells, Access& access);
  bool descend(const Cells& cells, Access& access, std::uint64_t address, int level, int wanted);
  bool check_cell(Cell& cell, Record written, Access& access, std::uint64_t address,
                  std::uint32_t size);
  bool concurrent(Record earlier, Record later) const;
  bool races(Record earlier, const Access& access) const;
  void note_overwrite(std::uint64_t address, std::uint32_t size, Record record, Record other);
  bool settle_overwrites();
  bool settle();
  Event event_of(Record record, std::uint32_t kind) const;
  /// Returns false.
  bool report(Finding::Kind kind, const Access& access, std::uint64_t address, Event other = {});

  void lanes_met(std::uint32_t simd_group, std::uint32_t met, std::uint32_t alive) override;
  bool barrier_reached(std::uint32_t count) override;

  const CheckPlan& plan_;
  const std::vector<Region> regions_;
  Fibers& fibers_;
  mc_abi::Checks& checks_;
  const Record floor_;
  const int thread_shift_;
  const int unit_shift_;
  const std::uint32_t lane_mask_;
  Ordering ordering_;
  Finding finding_;
  std::uint32_t overwrite_count_ = 0;
  Overwrite overwrites_[16];
};

}  // namespace metalcore::driver::cpu
