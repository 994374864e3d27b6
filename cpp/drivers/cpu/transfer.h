#pragma once

#include <string>

#include "drivers/commands.h"
#include "drivers/cpu/team.h"

namespace metalcore::driver::cpu {

/// Runs a copy or a fill. Returns the error, if any: wrapped memory may have gone from under it.
std::string transfer(Team& team, const CommandList& list, const Command& command);

}  // namespace metalcore::driver::cpu
