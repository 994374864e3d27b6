// Just enough of 64-bit ELF and Mach-O to find a kernel's debug information.
#pragma once

#include <cstdint>
#include <string_view>

namespace metalcore::driver::cpu {

/// Reads little-endian data. Past the end it gives zeros.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes, std::uint64_t offset = 0) : rest_(bytes) { take(offset); }

  bool empty() const { return rest_.empty(); }
  std::string_view take(std::uint64_t count);
  std::uint64_t fixed(std::uint64_t bytes);
  std::uint64_t unsigned_leb() { return leb(false); }
  std::int64_t signed_leb() { return static_cast<std::int64_t>(leb(true)); }
  std::string_view string();

 private:
  std::uint64_t leb(bool is_signed);

  std::string_view rest_;
};

/// Views of an object file's bytes. A section that is missing is empty.
struct ObjectFile {
  explicit ObjectFile(std::string_view bytes);

  std::uint64_t loaded_bytes = 0;  ///< From address 0 to the end of its last section in memory.
  std::string_view info, abbreviations, lines, ranges;
};

}  // namespace metalcore::driver::cpu
