// Which accesses of one threadgroup are ordered.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <memory>

#include "drivers/cpu/kernel/abi.h"

namespace metalcore::driver::cpu {

/// A threadgroup's clock, which ticks whenever threads meet. A barrier orders what came before it
/// for the whole group, and a SIMD-group call for the lanes that make it together.
class Ordering {
 public:
  /// The clock stops at `last_time`, and from then on everything counts as ordered.
  explicit Ordering(std::uint32_t last_time) : last_time_(last_time) {
    if (last_time) lanes_.reset(new LaneTimes[mc_abi::kMaxThreads]);
  }

  std::uint32_t now() const { return now_; }

  void restart() {
    now_ = barrier_ = diverged_ = 0;
    std::fill(std::begin(simd_groups_), std::end(simd_groups_), 0);
  }

  void barrier() { barrier_ = tick(); }

  void meet(std::uint32_t simd_group, std::uint32_t met, std::uint32_t alive) {
    if (met == alive) {
      simd_groups_[simd_group] = tick();
      return;
    }
    LaneTimes* const lanes = lanes_.get() + simd_group * kWidth;
    if (!(diverged_ >> simd_group & 1)) std::fill_n(lanes, kWidth, LaneTimes{});
    diverged_ |= 1u << simd_group;
    const std::uint32_t time = tick();
    LaneTimes joined{};
    for (std::uint32_t rest = met; rest; rest &= rest - 1) {
      const int lane = std::countr_zero(rest);
      for (std::uint32_t i = 0; i < kWidth; ++i) {
        joined.of[i] = std::max(joined.of[i], lanes[lane].of[i]);
      }
      joined.of[lane] = time;
    }
    for (std::uint32_t rest = met; rest; rest &= rest - 1) lanes[std::countr_zero(rest)] = joined;
  }

  /// Whether what thread `earlier` did at `time` comes before what thread `later` does now.
  bool ordered(std::uint32_t earlier, std::uint32_t time, std::uint32_t later) const {
    if (time < barrier_ || now_ == last_time_) return true;
    const std::uint32_t simd_group = later / kWidth;
    if (earlier / kWidth != simd_group) return false;
    return time < simd_groups_[simd_group] ||
           ((diverged_ >> simd_group & 1) && time < lanes_[later].of[earlier % kWidth]);
  }

 private:
  static constexpr std::uint32_t kWidth = mc_abi::kSimdWidth;

  /// When a lane last heard, directly or not, from each lane of its SIMD group.
  struct LaneTimes {
    std::uint32_t of[kWidth];
  };

  std::uint32_t tick() { return now_ += now_ < last_time_; }

  const std::uint32_t last_time_;
  std::uint32_t now_ = 0;
  std::uint32_t barrier_ = 0;
  std::uint32_t simd_groups_[mc_abi::kMaxThreads / kWidth] = {};
  std::uint32_t diverged_ = 0;  ///< A bit per SIMD group whose `lanes_` are in use.
  std::unique_ptr<LaneTimes[]> lanes_;
};

}  // namespace metalcore::driver::cpu
