#include "drivers/metal/pacing.h"

#include <algorithm>

#include "drivers/metal/pipeline.h"

namespace metalcore::driver::metal {
namespace {

// Times are in seconds. The budget leaves room for an estimate to be ten times too low.
constexpr double kBudget = 50e-3;
constexpr double kShortestStopped = 1;
constexpr double kPerCommand = 5e-6;
constexpr double kPerCommandBuffer = 100e-6;

// A second's work for one core of an M1: half of its peak arithmetic, and its share of the memory's
// bandwidth.
constexpr double kOperations = 80e9;
constexpr double kBytes = 7e9;
constexpr std::uint64_t kFewestCores = 7;

/// Assumed where the caller gives no estimate.
constexpr double kOperationsPerThread = 64;
/// Such a guess holds only for a dispatch at most this many times as large as one that was timed.
constexpr double kExtrapolation = 4;
/// Fewer would leave cores idle, and so end no sooner.
constexpr std::uint64_t kFewestGroupsPerCore = 4;
/// A kernel whose time depends on its data may be slow again, so a slowdown is forgotten in steps.
constexpr double kSteepestFall = 0.25;

Pace* pace_of(const Command& command) {
  return command.kind == Command::Kind::dispatch
             ? &static_cast<const Pipeline*>(command.pipeline)->pace
             : nullptr;
}

Size3 groups_of(const Size3& grid, const Size3& group) {
  return {(grid.x + group.x - 1) / group.x, (grid.y + group.y - 1) / group.y,
          (grid.z + group.z - 1) / group.z};
}

std::uint64_t volume(const Size3& size) { return size.x * size.y * size.z; }

/// The largest box of at most `most` cells of `whole` that starts at `origin` and skips none.
Size3 box_at(const Size3& origin, const Size3& whole, std::uint64_t most) {
  if (origin.x || most < whole.x) return std::min(most, whole.x - origin.x);
  if (origin.y || most < whole.x * whole.y) {
    return {whole.x, std::min(most / whole.x, whole.y - origin.y)};
  }
  return {whole.x, whole.y, std::min(most / (whole.x * whole.y), whole.z - origin.z)};
}

double expected(const Piece& piece) { return piece.nominal * piece.slowdown; }

/// What it takes of a budget: the whole, if nothing is known of its time.
double share(const Piece& piece) {
  const Pace* pace = pace_of(*piece.command);
  const bool known = !pace || piece.command->estimated_work > 0 ||
                     piece.nominal <= kExtrapolation * pace->largest_timed;
  return known ? expected(piece) : kBudget;
}

}  // namespace

Pacer::Pacer(const CommandList& list, const Limits& limits, bool timed)
    : list_(list),
      cores_(limits.compute_units ? limits.compute_units : kFewestCores),
      timed_(timed) {}

Piece Pacer::peek() const {
  const Command& command = list_.commands[command_];
  double bytes = 0;
  for (const Binding& binding : list_.bindings_of(command)) bytes += double(binding.size);
  const double moving = bytes / (kBytes * double(cores_));
  Piece piece{&command, {0, 0, 0}, command.grid, kPerCommand + moving, 1};
  const Pace* pace = pace_of(command);
  if (!pace) return piece;

  piece.slowdown = pace->slowdown;
  const double threads = command.indirect ? 0 : double(volume(command.grid));
  const double work =
      command.estimated_work > 0 ? command.estimated_work : threads * kOperationsPerThread;
  const double computing = work / (kOperations * double(cores_));
  piece.nominal = kPerCommand + std::max(moving, computing);
  const bool divisible = command.estimated_work > 0 && !command.indirect &&
                         static_cast<const Pipeline*>(command.pipeline)->reads_origin();
  const double time = (kPerCommand + computing) * piece.slowdown;
  if (!divisible || (groups_done_ == 0 && time <= kBudget)) return piece;

  const Size3 &group = command.threadgroup, whole = groups_of(command.grid, group);
  const double all = double(volume(whole));
  const double fitting = std::min(all, all * kBudget / time);
  const Size3& at = piece.origin = {groups_done_ % whole.x, groups_done_ / whole.x % whole.y,
                                    groups_done_ / whole.x / whole.y};
  const Size3 box =
      box_at(at, whole, std::max(std::uint64_t(fitting), kFewestGroupsPerCore * cores_));
  piece.grid = {std::min(box.x * group.x, command.grid.x - at.x * group.x),
                std::min(box.y * group.y, command.grid.y - at.y * group.y),
                std::min(box.z * group.z, command.grid.z - at.z * group.z)};
  piece.nominal = (kPerCommand + computing) * double(volume(box)) / all;
  return piece;
}

void Pacer::advance(const Piece& piece) {
  const Command& command = *piece.command;
  if (piece.grid != command.grid) {
    groups_done_ += volume(groups_of(piece.grid, command.threadgroup));
    if (groups_done_ < volume(groups_of(command.grid, command.threadgroup))) return;
  }
  ++command_;
  groups_done_ = 0;
}

std::vector<Piece> Pacer::next() {
  std::vector<Piece> pieces;
  for (double used = 0; command_ < list_.commands.size();) {
    const Piece piece = peek();
    used += share(piece);
    if (!pieces.empty() && (timed_ || used > kBudget)) break;
    advance(pieces.emplace_back(piece));
  }
  return pieces;
}

// Metal times only whole command buffers, so each kernel in one shares its blame.
void learn(std::span<const Piece> pieces, double seconds) {
  double sum = 0;
  for (const Piece& piece : pieces) sum += expected(piece);
  const double ratio = std::max((seconds - kPerCommandBuffer) / sum, kSteepestFall);
  for (const Piece& piece : pieces) {
    Pace* pace = pace_of(*piece.command);
    if (!pace) continue;
    pace->slowdown = std::max(piece.slowdown * ratio, 1.0);
    if (piece.nominal > pace->largest_timed) pace->largest_timed = piece.nominal;
  }
}

void learn_of_stop(std::span<const Piece> pieces) {
  double sum = 0;
  for (const Piece& piece : pieces) sum += expected(piece);
  learn(pieces, std::max(sum, kShortestStopped));
}

}  // namespace metalcore::driver::metal
