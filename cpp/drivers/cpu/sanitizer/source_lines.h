// From a code address to source lines, by DWARF 4.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "drivers/cpu/sanitizer/object_file.h"

namespace metalcore::driver::cpu {

struct SourceLine {
  std::string file;
  std::uint64_t line = 0;
};

/// The line of the instruction at `address`, then that of each call which was inlined to put it
/// there, innermost first. Empty if the file does not say.
std::vector<SourceLine> source_lines(const ObjectFile& file, std::uint64_t address);

}  // namespace metalcore::driver::cpu
