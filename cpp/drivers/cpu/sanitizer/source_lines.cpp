#include "drivers/cpu/sanitizer/source_lines.h"

#include <map>
#include <optional>

namespace metalcore::driver::cpu {
namespace {

enum Tag { kCompileUnit = 0x11, kInlinedSubroutine = 0x1d };
enum Attribute {
  kLineTable = 0x10,
  kLowAddress = 0x11,
  kHighAddress = 0x12,
  kRanges = 0x55,
  kCallFile = 0x58,
  kCallLine = 0x59,
};
constexpr std::uint64_t kAddressForm = 0x01;

struct Place {
  std::uint64_t file = 0;
  std::uint64_t line = 0;
};

struct Abbreviation {
  std::uint64_t tag = 0;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> attributes;  ///< Each with its form.
};

std::map<std::uint64_t, Abbreviation> read_abbreviations(Cursor cursor) {
  std::map<std::uint64_t, Abbreviation> table;
  while (const std::uint64_t code = cursor.unsigned_leb()) {
    Abbreviation& entry = table[code];
    entry.tag = cursor.unsigned_leb();
    cursor.take(
        1);  // Whether it has children: an entry that holds an address precedes them anyway.
    for (;;) {
      const std::uint64_t attribute = cursor.unsigned_leb(), form = cursor.unsigned_leb();
      if (!attribute) break;
      entry.attributes.emplace_back(attribute, form);
    }
  }
  return table;
}

/// A number's value, or 0 for a string or a block, which is skipped.
std::uint64_t read_form(Cursor& cursor, std::uint64_t form) {
  // clang-format off
  switch (form) {
    case 0x0b: case 0x0c: case 0x11: return cursor.fixed(1);
    case 0x05: case 0x12: return cursor.fixed(2);
    case 0x06: case 0x0e: case 0x10: case 0x13: case 0x17: return cursor.fixed(4);
    case 0x01: case 0x07: case 0x14: case 0x20: return cursor.fixed(8);
    case 0x0d: case 0x0f: case 0x15: return cursor.unsigned_leb();
    case 0x08: cursor.string(); break;
    case 0x0a: cursor.take(cursor.fixed(1)); break;
    case 0x03: cursor.take(cursor.fixed(2)); break;
    case 0x04: cursor.take(cursor.fixed(4)); break;
    case 0x09: case 0x18: cursor.take(cursor.unsigned_leb()); break;
  }
  // clang-format on
  return 0;
}

bool in_ranges(Cursor cursor, std::uint64_t base, std::uint64_t address) {
  for (;;) {
    const std::uint64_t start = cursor.fixed(8), end = cursor.fixed(8);
    if (!start && !end) return false;
    if (start == ~std::uint64_t{0}) {
      base = end;
    } else if (base + start <= address && address < base + end) {
      return true;
    }
  }
}

struct Unit {
  std::uint64_t line_table = 0;
  std::vector<Place> calls;  ///< Outermost first.
};

/// Nothing if the unit does not hold `address`.
std::optional<Unit> read_unit(const ObjectFile& file, Cursor cursor, std::uint64_t address) {
  if (cursor.fixed(2) > 4) return std::nullopt;
  auto abbreviations = read_abbreviations(Cursor(file.abbreviations, cursor.fixed(4)));
  cursor.take(1);
  Unit unit;
  std::uint64_t base = 0;
  while (!cursor.empty()) {
    const Abbreviation& entry = abbreviations[cursor.unsigned_leb()];
    std::map<std::uint64_t, std::uint64_t> values;
    for (const auto& [attribute, form] : entry.attributes) {
      values[attribute] = read_form(cursor, form);
      if (attribute == kHighAddress && form != kAddressForm)
        values[attribute] += values[kLowAddress];
    }
    if (entry.tag != kCompileUnit && entry.tag != kInlinedSubroutine) continue;
    if (entry.tag == kCompileUnit) base = values[kLowAddress];
    const bool holds = values.contains(kRanges)
                           ? in_ranges(Cursor(file.ranges, values[kRanges]), base, address)
                           : values[kLowAddress] <= address && address < values[kHighAddress];
    if (entry.tag == kCompileUnit) {
      if (!holds) return std::nullopt;
      unit.line_table = values[kLineTable];
    } else if (holds) {
      unit.calls.push_back({values[kCallFile], values[kCallLine]});
    }
  }
  return unit;
}

class LineTable {
 public:
  explicit LineTable(Cursor section) : program_(section.take(section.fixed(4))) {
    const std::uint64_t version = program_.fixed(2);
    Cursor header(program_.take(program_.fixed(4)));
    instruction_bytes_ = header.fixed(1);
    header.take(version >= 4 ? 2 : 1);
    line_base_ = static_cast<std::int8_t>(header.fixed(1));
    line_range_ = header.fixed(1);
    operand_counts_ = header.take(header.fixed(1) - 1);
    std::vector<std::string> folders{""};
    for (std::string_view name; !(name = header.string()).empty();) {
      folders.push_back(std::string(name) + "/");
    }
    for (std::string_view name; !(name = header.string()).empty();) {
      const std::uint64_t folder = header.unsigned_leb();
      header.unsigned_leb();
      header.unsigned_leb();
      const bool relative = name[0] != '/' && folder < folders.size();
      files_.push_back((relative ? folders[folder] : "") + std::string(name));
    }
  }

  SourceLine name(Place place) const {
    return {place.file < files_.size() ? files_[place.file] : "", place.line};
  }

  Place find(std::uint64_t address) const;

 private:
  Cursor program_;
  std::uint64_t instruction_bytes_ = 1;
  std::int64_t line_base_ = 0;
  std::uint64_t line_range_ = 1;
  std::string_view operand_counts_;
  std::vector<std::string> files_{""};
};

Place LineTable::find(std::uint64_t address) const {
  enum { kExtended, kCopy, kAdvance, kAdvanceLine, kSetFile, kAdvanceFar = 8, kAdvanceFixed };
  enum { kEndSequence = 1, kSetAddress };
  const std::uint64_t first_special = operand_counts_.size() + 1;
  Cursor cursor = program_;
  Place place{1, 1};
  std::uint64_t at = 0;
  std::optional<Place> before;  // This sequence's last row, if it starts at or before `address`.
  while (!cursor.empty() && line_range_) {
    const std::uint64_t opcode = cursor.fixed(1);
    bool row = opcode == kCopy, ends = false;
    if (opcode >= first_special) {
      at += (opcode - first_special) / line_range_ * instruction_bytes_;
      place.line += line_base_ + (opcode - first_special) % line_range_;
      row = true;
    } else if (opcode == kExtended) {
      Cursor operands(cursor.take(cursor.unsigned_leb()));
      const std::uint64_t extended = operands.fixed(1);
      if (extended == kSetAddress) at = operands.fixed(8);
      row = ends = extended == kEndSequence;
    } else if (opcode == kAdvance) {
      at += cursor.unsigned_leb() * instruction_bytes_;
    } else if (opcode == kAdvanceLine) {
      place.line += cursor.signed_leb();
    } else if (opcode == kSetFile) {
      place.file = cursor.unsigned_leb();
    } else if (opcode == kAdvanceFar) {
      at += (255 - first_special) / line_range_ * instruction_bytes_;
    } else if (opcode == kAdvanceFixed) {
      at += cursor.fixed(2);
    } else {
      for (int i = 0; i < operand_counts_[opcode - 1]; ++i) cursor.unsigned_leb();
    }
    if (!row) continue;
    if (before && at > address) return *before;
    if (ends) {
      before.reset();
      place = {1, 1};
      at = 0;
    } else if (at <= address) {
      before = place;
    }
  }
  return {};
}

}  // namespace

std::vector<SourceLine> source_lines(const ObjectFile& file, std::uint64_t address) {
  for (Cursor units(file.info); !units.empty();) {
    const std::optional<Unit> unit = read_unit(file, Cursor(units.take(units.fixed(4))), address);
    if (!unit) continue;
    const LineTable table(Cursor(file.lines, unit->line_table));
    std::vector<SourceLine> lines{table.name(table.find(address))};
    for (auto call = unit->calls.rbegin(); call != unit->calls.rend(); ++call) {
      lines.push_back(table.name(*call));
    }
    return lines;
  }
  return {};
}

}  // namespace metalcore::driver::cpu
