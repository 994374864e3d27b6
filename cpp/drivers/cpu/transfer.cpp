#include "drivers/cpu/transfer.h"

#include <algorithm>
#include <cstring>

#include "drivers/cpu/dispatch.h"

namespace metalcore::driver::cpu {
namespace {

constexpr std::uint64_t kUnitBytes = 256 << 10;
constexpr double kNanosecondsPerUnit = 10000;

struct Transfer final : Job {
  bool run(Worker&, std::uint64_t first, std::uint64_t last) override {
    const std::uint64_t offset = first * kUnitBytes;
    const std::uint64_t count = std::min(last * kUnitBytes, bytes) - offset;
    if (source) {
      std::memcpy(destination + offset, source + offset, count);
    } else {
      std::memset(destination + offset, value, count);
    }
    return true;
  }

  std::string explain(const Worker&, const Fault&) const override {
    return name() + " touched memory that is read-only or no longer mapped";
  }
  std::string name() const override { return source ? "a copy" : "a fill"; }

  const std::byte* source = nullptr;
  std::byte* destination = nullptr;
  std::uint64_t bytes = 0;
  std::uint8_t value = 0;
};

}  // namespace

std::string transfer(Team& team, const CommandList& list, const Command& command) {
  const std::span<const Binding> bindings = list.bindings_of(command);
  Transfer job;
  if (command.kind == Command::Kind::copy) job.source = address_of(list, bindings.front());
  job.destination = address_of(list, bindings.back());
  job.bytes = bindings.back().size;
  job.value = command.fill_byte;
  return team.run(job, (job.bytes + kUnitBytes - 1) / kUnitBytes, kNanosecondsPerUnit).error;
}

}  // namespace metalcore::driver::cpu
