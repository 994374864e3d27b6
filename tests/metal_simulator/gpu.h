// Runs committed command buffers on a thread of its own, in the worst order that Metal allows.
#pragma once

#include <chrono>

#include "commands.h"

namespace simulator::gpu {

void submit(CommandBuffer& buffer);

/// While it is paused, committed work piles up.
void set_paused(bool paused);

/// True once no work is left and the GPU holds no object.
bool wait_until_idle(std::chrono::milliseconds patience);

}  // namespace simulator::gpu
