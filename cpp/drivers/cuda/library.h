// A source that has been through the front end. NVRTC sees a kernel only when it is asked for.
#pragma once

#include "drivers/cuda/program.h"
#include "drivers/driver.h"

namespace metalcore::driver::cuda {

/// `target` outlives the library and its pipelines. Throws CompileError.
std::unique_ptr<Library> make_library(const Target& target, const msl::Source& source);

}  // namespace metalcore::driver::cuda
