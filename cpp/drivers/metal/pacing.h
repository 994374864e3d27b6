// Cuts a batch into command buffers short enough that macOS lets them finish.
//
// While the display is on, macOS stops a command buffer that keeps the GPU for about a second. So
// each command's time is estimated, from its sizes or from what its caller says, and the estimate
// is corrected by the times that Metal reports.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "drivers/commands.h"

namespace metalcore::driver::metal {

/// A command, or a box of its threadgroups.
struct Piece {
  const Command* command;
  Size3 origin;     ///< In threadgroups.
  Size3 grid;       ///< In threads.
  double nominal;   ///< Seconds, at the rates of the slowest cores.
  double slowdown;  ///< By which its kernel had been seen to exceed such a time.
};

class Pacer {
 public:
  /// With `timed`, no two commands share a command buffer.
  Pacer(const CommandList& list, const Limits& limits, bool timed);

  /// What the next command buffer holds; nothing at the end of the batch.
  std::vector<Piece> next();

 private:
  Piece peek() const;
  void advance(const Piece& piece);

  const CommandList& list_;
  const std::uint64_t cores_;
  const bool timed_;
  std::size_t command_ = 0;
  std::uint64_t groups_done_ = 0;  ///< Of that command, with x fastest.
};

/// Learns from a command buffer that held `pieces` and ran for `seconds`. Any thread may call it.
void learn(std::span<const Piece> pieces, double seconds);
/// The same for one that macOS stopped.
void learn_of_stop(std::span<const Piece> pieces);

}  // namespace metalcore::driver::metal
