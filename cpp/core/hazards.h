// Which byte ranges commands have touched since the last barrier.
#pragma once

#include <cstdint>
#include <vector>

namespace metalcore::core {

/// The accesses to one block. An epoch is a run of commands with no barrier in it; what was noted
/// in an earlier epoch is forgotten, so a barrier need not visit the blocks.
class Accesses {
 public:
  struct Range {
    std::uint64_t begin, end;
    bool write;
  };

  bool conflict(std::uint64_t epoch, const Range& range) const {
    if (epoch != epoch_) return false;
    for (const Range& earlier : ranges_) {
      if ((range.write || earlier.write) && range.begin < earlier.end &&
          earlier.begin < range.end) {
        return true;
      }
    }
    return false;
  }

  void note(std::uint64_t epoch, const Range& range) {
    if (epoch != epoch_) {
      epoch_ = epoch;
      ranges_.clear();
    }
    for (Range& earlier : ranges_) {
      if (earlier.write == range.write && range.begin <= earlier.end &&
          earlier.begin <= range.end) {
        if (range.begin < earlier.begin) earlier.begin = range.begin;
        if (range.end > earlier.end) earlier.end = range.end;
        return;
      }
    }
    ranges_.push_back(range);
  }

 private:
  std::uint64_t epoch_ = 0;
  std::vector<Range> ranges_;
};

}  // namespace metalcore::core
