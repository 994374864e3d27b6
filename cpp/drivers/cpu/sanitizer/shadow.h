// What the sanitizer remembers about each byte that a kernel may write.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <optional>

#include "drivers/cpu/mapping.h"

namespace metalcore::driver::cpu {

/// One access, in 64 bits. From the top: its stamp, which is who made it and when; the place in
/// the code; and two flags. Stamps only grow, so the records of earlier dispatches and threadgroups
/// are those below some floor, and nothing has to be cleared.
using Record = std::uint64_t;

constexpr int kStampShift = 22;
constexpr int kStampBits = 64 - kStampShift;
constexpr int kMaxStampBitsPerDispatch = kStampBits - 2;
constexpr Record kCodeMask = (Record{1} << kStampShift) - 4;  ///< An offset inside a hook's call.
constexpr Record kAtomicRecord = 2;
constexpr Record kSplitRecord = 1;  ///< No access: the two halves have cells of their own.

/// For 4, 2 or 1 bytes, at level 0, 1 or 2. Workers update cells without locking: at worst a record
/// is lost, and every record is true.
struct Cell {
  std::atomic<Record> write;
  std::atomic<Record> read;
};

/// The cells of a range of memory.
struct Cells {
  Cell& at(int level, std::uint64_t address) const {
    return levels[level][(address - start) >> (2 - level)];
  }

  std::uint64_t start = 0;  ///< A multiple of 4.
  Cell* levels[3] = {};
};

/// A device's store of cells, lent to one dispatch at a time.
class Shadow {
 public:
  /// Room for ranges of `bytes` in all, each counted with 8 more. Returns the first of
  /// 2^stamp_bits fresh stamps, a multiple of that number. Throws std::bad_alloc.
  std::uint64_t begin(std::uint64_t bytes, int stamp_bits);
  /// Gives a large store back to the system.
  void end();

  /// The cells for [start, start + size), in the room from `offset` on, which it advances.
  Cells cover(std::uint64_t& offset, std::uint64_t start, std::uint64_t size) const;

  /// A place, far from any other, for the inline bytes of a dispatch's buffer number `index`.
  std::byte* inline_slot(std::uint64_t index);

 private:
  std::deque<Mapping> inline_slots_;
  std::optional<Mapping> mapping_;
  std::uint64_t capacity_ = 0;
  std::uint64_t next_stamp_ = 1;
};

}  // namespace metalcore::driver::cpu
