#include "drivers/cuda/cubin.h"

#include <algorithm>
#include <cstring>

#include "metalcore/error.h"

namespace metalcore::driver::cuda {
namespace {

// ELF64, declared here because macOS has no <elf.h>.
struct FileHeader {
  char identity[16];
  std::uint16_t type, machine;
  std::uint32_t version;
  std::uint64_t entry, segments, sections;
  std::uint32_t flags;
  std::uint16_t size, segment_size, segment_count, section_size, section_count, section_names;
};

struct Section {
  std::uint32_t name, type;
  std::uint64_t flags, address, offset, size;
  std::uint32_t link, info;
  std::uint64_t alignment, entry_size;
};

struct Symbol {
  std::uint32_t name;
  std::uint8_t info, other;
  std::uint16_t section;
  std::uint64_t value, size;
};

constexpr std::uint32_t kSymbolTable = 2, kNotStored = 8;
constexpr std::uint8_t kVariable = 1;

// As in kernel/primitives.h.
struct Placement {
  std::uint32_t offset, size, alignment;
};
constexpr std::string_view kPlacementName = "9mc_target12mc_placementI";

[[noreturn]] void malformed(std::string_view what) {
  throw CompileError("NVRTC made a cubin that metalcore cannot read: " + std::string(what));
}

std::uint64_t round_up(std::uint64_t value, std::uint64_t step) {
  return (value + step - 1) / step * step;
}

}  // namespace

template <class T>
T Cubin::read(std::uint64_t offset) const {
  if (offset > image_.size() || sizeof(T) > image_.size() - offset) malformed("it is cut short");
  T value;
  std::memcpy(&value, image_.data() + offset, sizeof(T));
  return value;
}

Cubin::Cubin(std::string image) : image_(std::move(image)) {
  if (!image_.starts_with("\177ELF\2")) malformed("it is not 64-bit ELF");
  const auto header = read<FileHeader>(0);
  const auto section = [&](std::uint64_t index) {
    return read<Section>(header.sections + index * header.section_size);
  };
  for (std::uint16_t i = 0; i < header.section_count; ++i) {
    const Section table = section(i);
    if (table.type != kSymbolTable) continue;
    const std::uint64_t names = section(table.link).offset;
    for (std::uint64_t at = 0; at < table.size; at += sizeof(Symbol)) {
      const auto symbol = read<Symbol>(table.offset + at);
      if ((symbol.info & 15) != kVariable || symbol.section >= header.section_count) continue;
      if (names + symbol.name >= image_.size()) malformed("a name lies outside it");
      const Section home = section(symbol.section);
      variables_.push_back({image_.c_str() + names + symbol.name, symbol.size,
                            home.type == kNotStored ? 0 : home.offset + symbol.value});
    }
  }
}

std::vector<std::uint64_t> Cubin::words(std::string_view name) const {
  const auto variable = std::ranges::find(variables_, name, &Variable::name);
  if (variable == variables_.end()) malformed("it has no " + std::string(name));
  std::vector<std::uint64_t> words(variable->size / 8);
  for (std::size_t i = 0; variable->offset != 0 && i < words.size(); ++i) {
    words[i] = read<std::uint64_t>(variable->offset + i * 8);
  }
  return words;
}

std::uint64_t Cubin::place_threadgroup_variables() {
  std::uint64_t end = 0;
  for (const Variable& variable : variables_) {
    if (variable.name.find(kPlacementName) == std::string::npos) continue;
    auto placement = read<Placement>(variable.offset);
    end = round_up(end, std::max(placement.alignment, 16u));
    placement.offset = static_cast<std::uint32_t>(end);
    std::memcpy(image_.data() + variable.offset, &placement, sizeof placement);
    end += round_up(placement.size, 16);
  }
  return end;
}

}  // namespace metalcore::driver::cuda
