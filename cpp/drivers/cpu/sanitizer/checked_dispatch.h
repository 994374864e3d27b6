#pragma once

#include <memory>
#include <vector>

#include "drivers/cpu/dispatch.h"
#include "drivers/cpu/sanitizer/checker.h"

namespace metalcore::driver::cpu {

/// One run of a sanitized kernel. Its first finding stops it and is its error.
class CheckedDispatch final : public Dispatch {
 public:
  CheckedDispatch(const CommandList& list, const Command& command, Shadow& shadow)
      : Dispatch(list, command), shadow_(shadow) {}
  ~CheckedDispatch() override { shadow_.end(); }

  std::string execute(Team& team, std::vector<std::string>& log) override;

 private:
  void place_buffers();
  void cover_buffers(std::uint64_t& offset);

  void prepare(Worker& worker) override;
  bool run(Worker& worker, std::uint64_t first, std::uint64_t last) override;
  std::string explain(const Worker& worker, const Fault& fault) const override;
  /// So that a small dispatch gives the same report every time. A huge one would not end in time.
  Clock::duration time_alone() const override {
    return std::chrono::milliseconds(units_ > 1 << 20 ? 2 : 20);
  }

  Shadow& shadow_;
  CheckPlan plan_;
  std::vector<Region> buffers_;
  std::uint64_t threadgroup_room_ = 0;    ///< Of shadow, for each worker.
  std::uint64_t threadgroup_offset_ = 0;  ///< Where the first worker's starts.
  std::vector<std::unique_ptr<Checker>> checkers_;
};

}  // namespace metalcore::driver::cpu
