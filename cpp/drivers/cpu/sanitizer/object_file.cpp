#include "drivers/cpu/sanitizer/object_file.h"

#include <algorithm>

namespace metalcore::driver::cpu {
namespace {

std::uint64_t field(std::string_view bytes, std::uint64_t offset, std::uint64_t size) {
  return Cursor(bytes, offset).fixed(size);
}

void add_section(ObjectFile& file, std::string_view name, std::string_view contents) {
  name.remove_prefix(std::min(name.find_first_not_of("._"), name.size()));
  if (name == "debug_info") file.info = contents;
  if (name == "debug_abbrev") file.abbreviations = contents;
  if (name == "debug_line") file.lines = contents;
  if (name == "debug_ranges") file.ranges = contents;
}

void read_elf(ObjectFile& file, std::string_view bytes) {
  constexpr std::uint64_t kAllocated = 2;
  const auto header = [&](std::uint64_t i) {
    return Cursor(bytes, field(bytes, 40, 8) + i * 64).take(64);
  };
  const std::uint64_t names = field(header(field(bytes, 62, 2)), 24, 8);
  for (std::uint64_t i = 0; i < field(bytes, 60, 2); ++i) {
    const std::string_view section = header(i);
    const std::uint64_t size = field(section, 32, 8);
    if (field(section, 8, 8) & kAllocated) {
      file.loaded_bytes = std::max(file.loaded_bytes, field(section, 16, 8) + size);
    } else {
      add_section(file, Cursor(bytes, names + field(section, 0, 4)).string(),
                  Cursor(bytes, field(section, 24, 8)).take(size));
    }
  }
}

void read_mach_o(ObjectFile& file, std::string_view bytes) {
  constexpr std::uint64_t kSegment = 0x19;
  std::uint64_t command = 32;
  for (std::uint64_t left = field(bytes, 16, 4); left; --left) {
    const bool segment = field(bytes, command, 4) == kSegment;
    for (std::uint64_t i = 0; segment && i < field(bytes, command + 64, 4); ++i) {
      const std::string_view section = Cursor(bytes, command + 72 + i * 80).take(80);
      const std::uint64_t size = field(section, 40, 8);
      if (Cursor(section, 16).string() == "__DWARF") {
        add_section(file, Cursor(section).string(),
                    Cursor(bytes, field(section, 48, 4)).take(size));
      } else {
        file.loaded_bytes = std::max(file.loaded_bytes, field(section, 32, 8) + size);
      }
    }
    command += field(bytes, command + 4, 4);
  }
}

}  // namespace

std::string_view Cursor::take(std::uint64_t count) {
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(taken.size());
  return taken;
}

std::uint64_t Cursor::fixed(std::uint64_t bytes) {
  const std::string_view taken = take(bytes);
  std::uint64_t value = 0;
  for (std::size_t i = taken.size(); i--;) value = value << 8 | static_cast<std::uint8_t>(taken[i]);
  return value;
}

std::uint64_t Cursor::leb(bool is_signed) {
  std::uint64_t value = 0, byte = 0;
  int shift = 0;
  do {
    byte = fixed(1);
    if (shift < 64) value |= (byte & 0x7f) << shift;
    shift += 7;
  } while (byte & 0x80);
  return is_signed && (byte & 0x40) && shift < 64 ? value | ~std::uint64_t{0} << shift : value;
}

std::string_view Cursor::string() {
  const std::string_view text = take(rest_.find('\0'));
  take(1);
  return text;
}

ObjectFile::ObjectFile(std::string_view bytes) {
  if (bytes.starts_with("\177ELF")) read_elf(*this, bytes);
  if (field(bytes, 0, 4) == 0xfeedfacf) read_mach_o(*this, bytes);
}

}  // namespace metalcore::driver::cpu
