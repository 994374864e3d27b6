#include "core/faults.h"

#include <algorithm>
#include <utility>

#include "core/text.h"

namespace metalcore::core {

constexpr const char* kStillSpoiled =
    "\nThis failure was raised before. What it spoiled stays unreadable until a fill, a write or a "
    "copy replaces it.";

struct Fault {
  std::string message;
  bool of_index;
  std::shared_ptr<const void> alive;
  bool reported = false;

  [[noreturn]] void raise() {
    const std::string told = std::exchange(reported, true) ? message + kStillSpoiled : message;
    if (of_index) throw IndexError(told);
    throw KernelError(told);
  }
};

namespace {

constexpr std::size_t kMostUnreported = 1024;

/// The parts of the marks that lie in a range.
std::vector<Mark> marks_in(const Usage& usage, std::uint64_t begin, std::uint64_t end) {
  std::vector<Mark> found;
  for (const Mark& mark : usage.marks) {
    const std::uint64_t from = std::max(mark.begin, begin), to = std::min(mark.end, end);
    if (from < to) found.push_back({from, to, mark.fault});
  }
  return found;
}

void unmark(Usage& usage, std::uint64_t begin, std::uint64_t end) {
  if (usage.marks.empty() || begin == end) return;
  std::vector<Mark> kept = marks_in(usage, 0, begin);
  for (Mark& mark : marks_in(usage, end, ~std::uint64_t{0})) kept.push_back(std::move(mark));
  usage.marks = std::move(kept);
  usage.marked = !usage.marks.empty();
}

/// The range must bear no mark.
void add_mark(Usage& usage, Mark mark) {
  if (mark.begin == mark.end) return;
  usage.marked = true;
  for (Mark& other : usage.marks) {
    if (other.fault != mark.fault || (other.end != mark.begin && other.begin != mark.end)) continue;
    other.begin = std::min(other.begin, mark.begin);
    other.end = std::max(other.end, mark.end);
    return;
  }
  usage.marks.push_back(std::move(mark));
}

/// A copy moves marks byte for byte.
void copy_marks(const Usage& source, const driver::Binding& from, Usage& destination,
                const driver::Binding& to) {
  const std::vector<Mark> marks = marks_in(source, from.offset, from.offset + from.size);
  unmark(destination, to.offset, to.offset + to.size);
  for (const auto& [begin, end, fault] : marks) {
    add_mark(destination, {begin - from.offset + to.offset, end - from.offset + to.offset, fault});
  }
}

}  // namespace

Faults::Cause Faults::make(std::string message, bool of_index) const {
  return std::make_shared<Fault>(Fault{std::move(message), of_index, alive_});
}

std::vector<Faults::Cause> Faults::causes(const Commands& commands,
                                          driver::Outcome& outcome) const {
  const std::size_t count = commands.list.commands.size();
  std::vector<Cause> found;
  for (const auto& [command, slot] : commands.statuses) {
    if (!slot->status->failed) continue;
    const Status status = std::exchange(*slot->status, {});
    found.resize(count);
    found[command] =
        make(text("kernel '", name_of(commands.list.commands[command]), "': index ", status.index,
                  " is out of bounds for axis ", status.axis, " with size ", status.size),
             true);
  }
  for (auto& [command, message] : outcome.failures) {
    found.resize(count);
    found[command] = make(std::move(message), false);
  }
  if (outcome.failures.empty() && !outcome.error.empty()) {
    found.assign(count, make(std::move(outcome.error), false));
  }
  return found;
}

void Faults::retire(const Commands& commands, driver::Outcome& outcome) {
  const std::vector<Cause> own = causes(commands, outcome);
  if (alive_.use_count() == 1) return;
  const std::lock_guard lock(mutex_);
  std::erase_if(unreported_, [](const Cause& fault) { return fault->reported; });
  for (std::size_t i = 0; i < commands.list.commands.size(); ++i) {
    follow(commands, commands.list.commands[i], own.empty() ? nullptr : own[i]);
  }
}

void Faults::follow(const Commands& commands, const driver::Command& command, Cause own) {
  using Kind = driver::Command::Kind;
  const auto bindings = commands.list.bindings_of(command);
  const Commands::Use* const uses = commands.uses.data() + command.first_binding;
  for (std::size_t i = 0; i < bindings.size(); ++i) {
    if (uses[i].role == Role::first_written) unmark(*uses[i].usage, 0, ~std::uint64_t{0});
  }
  if (command.kind == Kind::copy && !own) {
    return copy_marks(*uses[0].usage, bindings[0], *uses[1].usage, bindings[1]);
  }

  Cause fault;
  for (std::size_t i = 0; i < bindings.size() && !fault; ++i) {
    const auto [usage, write, role] = uses[i];
    if (!usage || role == Role::overwritten || (write && command.kind != Kind::dispatch)) continue;
    const auto marks = marks_in(*usage, bindings[i].offset, bindings[i].offset + bindings[i].size);
    if (!marks.empty()) fault = marks.front().fault;
  }
  // An index that comes from spoiled data is no news, until the first fault has been told.
  if (own && !(fault && !fault->reported && (own->of_index || own->message == fault->message))) {
    fault = own;
    if (unreported_.size() < kMostUnreported &&
        (unreported_.empty() || unreported_.back() != own)) {
      unreported_.push_back(own);
    }
  }
  for (std::size_t i = 0; i < bindings.size(); ++i) {
    if (!uses[i].write) continue;
    const std::uint64_t begin = bindings[i].offset, end = begin + bindings[i].size;
    unmark(*uses[i].usage, begin, end);
    if (fault) add_mark(*uses[i].usage, {begin, end, fault});
  }
}

void Faults::require_sound(const Operand& range) {
  const Usage& usage = *range.lease->block->usage;
  if (!usage.marked) return;
  const std::lock_guard lock(mutex_);
  const auto marks = marks_in(usage, range.offset, range.offset + range.size);
  if (!marks.empty()) marks.front().fault->raise();
}

void Faults::report() {
  if (alive_.use_count() == 1) return;
  const std::lock_guard lock(mutex_);
  Cause first;
  for (const Cause& fault : std::exchange(unreported_, {})) {
    if (first) fault->reported = true;
    if (!fault->reported) first = fault;
  }
  if (first) first->raise();
}

void Faults::clear(Usage& usage, std::uint64_t begin, std::uint64_t end) {
  if (!usage.marked) return;
  const std::lock_guard lock(mutex_);
  unmark(usage, begin, end);
}

}  // namespace metalcore::core
