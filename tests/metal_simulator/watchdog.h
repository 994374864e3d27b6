// macOS's watchdog, on modelled time: the host is no guide to how long a GPU would take.
#pragma once

#include <string>

#include "commands.h"

namespace simulator::watchdog {

/// A command buffer whose modelled time exceeds this many seconds is stopped.
constexpr double kLimit = 0.5;

/// Each thread of `kernel` takes `seconds` from now on, and is executed only if it `runs`.
void price(const std::string& kernel, double seconds, bool runs);
/// Forgets every price and every count. With `dry`, no kernel that has no price is executed.
void reset(bool dry);

/// Adds the pass to its buffer's modelled time, and takes out the dispatches that are not executed.
void charge(CommandBuffer& buffer, Pass& pass);

/// A line for each kernel: its name, its threads and its dispatches since `reset`.
std::string counts();
/// The longest modelled time of a command buffer since `reset`.
double longest();

}  // namespace simulator::watchdog
