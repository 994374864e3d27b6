#include "drivers/cpu/sanitizer/checker.h"

#include <utility>

namespace metalcore::driver::cpu {
namespace {

using Kind = Finding::Kind;
using mc_abi::kAtomic;
using mc_abi::kRead;
using mc_abi::kWrite;

constexpr unsigned long kNoUnit = ~0ul;

// Another worker's thread may be writing these bytes: that is the race being looked for.
__attribute__((no_sanitize("thread"))) std::uint32_t peek(std::uint64_t address,
                                                          std::uint32_t size) {
  std::uint32_t value = 0;
  for (std::uint32_t i = 0; i < size; ++i) {
    value = value << 8 | reinterpret_cast<const volatile std::uint8_t*>(address)[i];
  }
  return value;
}

}  // namespace

Checker::Checker(const CheckPlan& plan, std::vector<Region> regions, Fibers& fibers)
    : plan_(plan),
      regions_(std::move(regions)),
      fibers_(fibers),
      checks_(fibers.group().checks),
      floor_(plan.first_stamp << kStampShift),
      thread_shift_(kStampShift + plan.time_bits),
      unit_shift_(thread_shift_ + plan.lane_bits),
      lane_mask_((1u << plan.lane_bits) - 1),
      ordering_((1u << plan.time_bits) - 1) {
  checks_ = {.check = hook, .checker = this, .unit = kNoUnit, .fenced = kNoUnit};
  for (const Region& region : regions_) {
    if (!region.cells.levels[0] && checks_.unwritten_count + 1 < std::size(checks_.unwritten)) {
      checks_.unwritten[checks_.unwritten_count++] = {region.start, region.size};
    }
  }
  checks_.unwritten[checks_.unwritten_count++] = plan.image;
}

bool Checker::run(const mc_abi::Program& program, std::uint64_t first, std::uint64_t last) {
  bool clean = true;
  if (program.run_threads) {
    clean = fibers_.run_loop(program, first, last) && settle();
  } else {
    for (std::uint64_t group = first; clean && group < last; ++group) {
      __atomic_store_n(&checks_.unit, group, __ATOMIC_RELEASE);
      ordering_.restart();
      clean = fibers_.run(program, group, this) && settle();
    }
  }
  __atomic_store_n(&checks_.unit, kNoUnit, __ATOMIC_RELEASE);
  return clean;
}

inline bool Checker::concurrent(Record earlier, Record later) const {
  if ((earlier ^ later) >> thread_shift_ == 0) return false;
  if ((earlier ^ later) >> unit_shift_ != 0) return true;
  const auto time =
      static_cast<std::uint32_t>(earlier >> kStampShift & ((1u << plan_.time_bits) - 1));
  return !ordering_.ordered(earlier >> thread_shift_ & lane_mask_, time,
                            later >> thread_shift_ & lane_mask_);
}

// With a fence, atomics can order plain accesses in ways that are not followed here.
inline bool Checker::races(Record earlier, const Access& access) const {
  return earlier >= access.floor && concurrent(earlier, access.record) &&
         !(earlier & access.record & kAtomicRecord) && checks_.fenced != checks_.unit;
}

// Of two concurrent reads the older is kept: a later write by the newer reader must still find a
// conflict, and the older reader, which ran first, has already had its turn to write.
[[gnu::always_inline]] inline bool Checker::check_cell(Cell& cell, Record written, Access& access,
                                                       std::uint64_t address, std::uint32_t size) {
  const bool writes = access.kind & kWrite;
  access.found_written |= written >= access.floor;
  if (races(written, access)) [[unlikely]] {
    if (!writes || ((written | access.record) & kAtomicRecord)) {
      return report(Kind::race, access, address, event_of(written, kWrite));
    }
    note_overwrite(address, size, access.record, written);
    cell.write.store(access.record, std::memory_order_release);
    return true;
  }
  const Record read = cell.read.load(std::memory_order_relaxed);
  if (writes) {
    if (races(read, access)) return report(Kind::race, access, address, event_of(read, kRead));
    if (written < access.floor || !(written & access.record & kAtomicRecord) ||
        !concurrent(written, access.record)) {
      cell.write.store(access.record, std::memory_order_release);
    }
  } else if (read < access.floor || (read & ~access.record & kAtomicRecord) ||
             !concurrent(read, access.record)) {
    cell.read.store(access.record, std::memory_order_relaxed);
  }
  return true;
}

bool Checker::descend(const Cells& cells, Access& access, std::uint64_t address, int level,
                      int wanted) {
  Cell& cell = cells.at(level, address);
  const Record written = cell.write.load(std::memory_order_acquire);
  const std::uint32_t size = 4 >> level;
  if (written < access.floor || !(written & kSplitRecord)) {
    if (level == wanted) return check_cell(cell, written, access, address, size);
    Cell* const halves = &cells.at(level + 1, address & ~std::uint64_t{size - 1});
    for (Cell* half : {halves, halves + 1}) {
      half->read.store(cell.read.load(std::memory_order_relaxed), std::memory_order_relaxed);
      half->write.store(written, std::memory_order_release);
    }
    cell.write.store(access.floor | kSplitRecord, std::memory_order_release);
  }
  if (level < wanted) return descend(cells, access, address, level + 1, wanted);
  return descend(cells, access, address, level + 1, level + 1) &&
         descend(cells, access, address + size / 2, level + 1, level + 1);
}

bool Checker::check_pieces(const Cells& cells, Access& access) {
  const std::uint64_t end = access.address + access.size;
  for (std::uint64_t address = access.address; address < end;) {
    const std::uint64_t left = end - address;
    const int level = address % 4 == 0 && left >= 4 ? 0 : address % 2 == 0 && left >= 2 ? 1 : 2;
    if (!descend(cells, access, address, 0, level)) return false;
    address += 4 >> level;
  }
  return true;
}

void Checker::offer(const Region& region) {
  const std::uint64_t start = round_up(region.start, 4), end = (region.start + region.size) / 4 * 4;
  if (start >= end || overwrite_count_ || plan_.image.size >> kStampShift) return;
  checks_.claims = {{start, end - start},
                    reinterpret_cast<unsigned long*>(&region.cells.at(0, start)),
                    floor_,
                    Record{1} << unit_shift_,
                    plan_.image.start + 1};
}

[[gnu::always_inline]] inline bool Checker::check(std::uint64_t address, std::uint64_t size,
                                                  std::uint32_t kind, Record record) {
  if (overwrite_count_ && (kind & kWrite) && !settle_overwrites()) return false;
  Access access{address, size, kind, record, floor_};
  for (const Region& region : regions_) {
    if (!region.holds(address, size)) continue;
    if ((kind & kWrite) && !region.writable) return report(Kind::read_only, access, address);
    if (!region.cells.levels[0]) return true;
    if (region.threadgroup) {
      access.floor = record >> unit_shift_ << unit_shift_;
    } else if (kind == kWrite && !plan_.time_bits) {
      offer(region);
    }

    Cell& cell = region.cells.at(0, address);
    const Record written = cell.write.load(std::memory_order_acquire);
    const bool one_cell = size == 4 && address % 4 == 0 && !(written & kSplitRecord);
    if (!(one_cell ? check_cell(cell, written, access, address, 4)
                   : check_pieces(region.cells, access))) {
      return false;
    }
    // The kernel goes on, since if the write is only late then a race is the better report.
    if (region.threadgroup && (kind & kRead) && !access.found_written) {
      report(Kind::uninitialised, access, address);
    }
    return true;
  }
  return address - plan_.image.start < plan_.image.size ||
         report(Kind::out_of_range, access, address);
}

bool Checker::hook(void* self, unsigned long address, unsigned long size, unsigned kind,
                   unsigned lane, unsigned long code) {
  Checker& checker = *static_cast<Checker*>(self);
  const std::uint64_t offset = code - 1 - checker.plan_.image.start;
  const Record record = checker.floor_ + (Record{checker.checks_.unit} << checker.unit_shift_) +
                        (Record{lane & checker.lane_mask_} << checker.thread_shift_) +
                        (Record{checker.ordering_.now()} << kStampShift) +
                        (offset >> kStampShift ? 0 : offset & kCodeMask) +
                        (kind & kAtomic ? kAtomicRecord : 0);
  return checker.check(address, size, kind, record);
}

void Checker::note_overwrite(std::uint64_t address, std::uint32_t size, Record record,
                             Record other) {
  if (overwrite_count_ == std::size(overwrites_)) return;
  // If the other thread is still running on another worker, its value may not be there yet.
  const std::uint64_t unit = (other - floor_) >> unit_shift_;
  for (const auto& worker : plan_.workers) {
    const mc_abi::Checks* const checks = worker.load();
    if (checks && checks != &checks_ && __atomic_load_n(&checks->unit, __ATOMIC_ACQUIRE) == unit) {
      return;
    }
  }
  checks_.claims.words.size = 0;  // The next store must come here, to settle this one.
  overwrites_[overwrite_count_++] = {address, size, peek(address, size), record, other};
}

bool Checker::settle_overwrites() {
  for (const Overwrite& write : std::span(overwrites_, std::exchange(overwrite_count_, 0))) {
    if (peek(write.address, write.size) == write.before) continue;
    const Access access{write.address, write.size, kWrite, write.record, 0};
    return report(Kind::race, access, write.address, event_of(write.other, kWrite));
  }
  return true;
}

bool Checker::settle() { return settle_overwrites() && finding_.kind == Kind::none; }

Event Checker::event_of(Record record, std::uint32_t kind) const {
  return {.unit = (record - floor_) >> unit_shift_,
          .lane = static_cast<std::uint32_t>(record >> thread_shift_ & lane_mask_),
          .access = kind | (record & kAtomicRecord ? std::uint32_t{kAtomic} : 0),
          .code = record & kCodeMask};
}

bool Checker::report(Kind kind, const Access& access, std::uint64_t address, Event other) {
  if (finding_.kind == Kind::none || kind == Kind::race) {
    const std::uint32_t what = kind == Kind::uninitialised ? std::uint32_t{kRead} : access.kind;
    const std::uint64_t size = kind == Kind::race ? 1 : access.size;
    finding_ = {kind, address, size, event_of(access.record, what), other};
  }
  return false;
}

void Checker::lanes_met(std::uint32_t simd_group, std::uint32_t met, std::uint32_t alive) {
  ordering_.meet(simd_group, met, alive);
}

bool Checker::barrier_reached(std::uint32_t count) {
  if (!settle()) return false;
  const mc_abi::Lane* const lanes = fibers_.group().lanes;
  const auto waits = [&](std::uint32_t i) { return lanes[i].state == mc_abi::State::at_barrier; };
  const auto event = [&](std::uint32_t i) {
    const auto code = reinterpret_cast<std::uint64_t>(lanes[i].context.code);
    return Event{checks_.unit, i, 0, waits(i) ? code - 1 - plan_.image.start : 0};
  };
  std::uint32_t first = 0;
  while (!waits(first)) ++first;
  for (std::uint32_t i = 0; i < count; ++i) {
    if (waits(i) && lanes[i].site == lanes[first].site) continue;
    finding_ = {.kind = Kind::divergent_barrier, .event = event(first), .other = event(i)};
    return false;
  }
  ordering_.barrier();
  return true;
}

}  // namespace metalcore::driver::cpu
