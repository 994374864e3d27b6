#include "drivers/cpu/sanitizer/finding.h"

#include <algorithm>
#include <array>
#include <sstream>

#include "drivers/cpu/sanitizer/source_lines.h"

namespace metalcore::driver::cpu {
namespace {

using Triple = std::array<std::uint64_t, 3>;
using std::to_string;

std::string triple(const Triple& t) {
  return "(" + to_string(t[0]) + ", " + to_string(t[1]) + ", " + to_string(t[2]) + ")";
}

template <class Extents>
Triple unflatten(std::uint64_t index, const Extents& extents) {
  return {index % extents[0], index / extents[0] % extents[1], index / extents[0] / extents[1]};
}

std::string thread_of(const Event& event, const Pipeline& pipeline, const mc_abi::Grid& grid) {
  if (pipeline.image.program().run_threads) {
    return "thread " + triple(unflatten(event.unit, grid.threads));
  }
  const Triple group = unflatten(event.unit, grid.groups);
  Triple size, position;
  for (int a = 0; a < 3; ++a) {
    position[a] = group[a] * grid.group_size[a];
    size[a] = std::min<std::uint64_t>(grid.group_size[a], grid.threads[a] - position[a]);
  }
  const Triple local = unflatten(event.lane, size);
  for (int a = 0; a < 3; ++a) position[a] += local[a];
  return "thread " + triple(position) + ", at " + triple(local) + " in threadgroup " +
         triple(group);
}

bool is_library(const std::string& file) {
  return file.ends_with("<metal_stdlib>") || file.find("<metalcore>/") != std::string::npos;
}

/// The user's lines that lead to the event, innermost first.
std::vector<std::string> lines_of(const Event& event, const Pipeline& pipeline) {
  std::vector<std::string> lines;
  for (const SourceLine& line : source_lines(ObjectFile(pipeline.symbols), event.code)) {
    if (line.file.ends_with("/kernel/entry.h")) {
      // The calls from the entry point to the kernel all stand at the line of the kernel's name.
      const std::string name = lines.empty() ? "" : lines.back();
      while (lines.size() > 1 && lines.back() == name) lines.pop_back();
      break;
    }
    if (line.line && !is_library(line.file)) {
      lines.push_back(line.file + ":" + to_string(line.line));
    }
  }
  if (lines.empty()) lines.push_back("unknown line");
  lines.erase(std::unique(lines.begin(), lines.end()), lines.end());
  return lines;
}

std::string verb_of(const Event& event) {
  return std::string(event.access & mc_abi::kAtomic ? "atomic " : "") +
         (event.access & mc_abi::kWrite ? "write" : "read");
}

std::string name_of(const Region& region) {
  if (region.variable) return "threadgroup variable '" + std::string(region.variable->name) + "'";
  const Parameter& parameter = *region.parameter;
  const bool is_field = region.field && !parameter.is_handle();
  return (is_field ? "field '" + region.field->name + "' of " : "") + "argument '" +
         parameter.name + "' (" + std::string(table_of(parameter.space)) + " " +
         to_string(parameter.index) + ")";
}

std::int64_t element_size(const Region& region) {
  const std::uint64_t size = region.variable
                                 ? region.variable->element_size
                                 : (region.field ? region.field : region.parameter)->size;
  return static_cast<std::int64_t>(std::max<std::uint64_t>(size, 1));
}

struct Attribution {
  const Region* region = nullptr;
  std::int64_t offset = 0;
  bool wrapped = false;  ///< The offset is negative, and an unsigned index made it large.
};

/// The region that holds the access, or else the one that it misses by least.
Attribution attribute(const Finding& finding, std::span<const Region> regions) {
  constexpr std::int64_t kWrap = std::int64_t{1} << 32, kNearWrap = 1 << 20;
  Attribution best;
  std::int64_t least = std::int64_t{1} << 40;
  for (const Region& region : regions) {
    const auto offset = static_cast<std::int64_t>(finding.address - region.start);
    if (region.holds(finding.address, finding.size)) return {&region, offset};
    if (offset / 2 > least + static_cast<std::int64_t>(region.size) + 64 * kWrap) continue;
    const auto consider = [&](std::int64_t distance, Attribution candidate) {
      if (distance < least) least = distance, best = candidate;
    };
    consider(offset < 0 ? ~offset : offset - static_cast<std::int64_t>(region.size),
             {&region, offset});
    if (const std::int64_t below = kWrap - offset % kWrap; offset > 0 && below < kNearWrap) {
      consider(below, {&region, -below, true});
    }
  }
  return best;
}

std::string element_of(const Attribution& where) {
  if (const TextureInfo* texture = where.region->texture; texture && where.offset >= 0) {
    const Triple size{texture->size.x, texture->size.y};
    return "texel " + triple(unflatten(where.offset / texture->format.texel_bytes(), size)) +
           " of " + name_of(*where.region);
  }
  const std::int64_t size = element_size(*where.region);
  const std::int64_t index = (where.offset - (where.offset < 0 ? size - 1 : 0)) / size;
  return "element " + to_string(index) + " of " + name_of(*where.region);
}

std::string stray_texel(const Finding& finding, std::span<const Region> regions) {
  const auto region = std::ranges::find_if(
      regions, [&](const Region& r) { return r.texture && r.start == finding.address; });
  if (region == regions.end()) return verb_of(finding.event) + " of a texture that is no argument";
  std::string place;
  for (int axis = 0; axis < 3; ++axis) {
    const auto top =
        static_cast<std::int64_t>(finding.size << (64 - mc_abi::kTexelBits * (axis + 1)));
    place += (axis ? ", " : "(") + to_string(top >> (64 - mc_abi::kTexelBits));
  }
  const Size3 size = region->texture->size;
  return "out-of-range " + verb_of(finding.event) + " of texel " + place + ") of " +
         name_of(*region) + ", whose size is " + triple({size.x, size.y, size.z});
}

std::string headline(const Finding& finding, std::span<const Region> regions) {
  if (finding.kind == Finding::Kind::divergent_barrier) {
    return "a barrier that not every thread of the threadgroup reaches";
  }
  if (finding.size & mc_abi::kStrayTexel) return stray_texel(finding, regions);
  const Attribution where = attribute(finding, regions);
  std::ostringstream text;
  if (!where.region) {
    text << "out-of-range " << verb_of(finding.event) << " of address 0x" << std::hex
         << finding.address << ", which is near no argument";
  } else if (finding.kind == Finding::Kind::out_of_range) {
    text << "out-of-range " << verb_of(finding.event) << " of " << element_of(where)
         << ", which has " << where.region->size / element_size(*where.region) << " ("
         << finding.size << " bytes at offset " << where.offset << " of " << where.region->size
         << (where.wrapped ? ": an unsigned index went below zero)" : ")");
  } else if (finding.kind == Finding::Kind::read_only) {
    text << "write to " << element_of(where) << ", which is declared read-only";
  } else if (finding.kind == Finding::Kind::race) {
    text << "data race on " << element_of(where);
  } else {
    text << "read of uninitialised " << element_of(where);
  }
  return text.str();
}

}  // namespace

std::string describe(const Finding& finding, std::span<const Region> regions,
                     const Pipeline& pipeline, const mc_abi::Grid& grid) {
  std::string text = headline(finding, regions);
  const auto add = [&](const Event& event, const std::string& what) {
    const std::vector<std::string> lines = lines_of(event, pipeline);
    text += "\n  " + lines[0] + ": " + what + " by " + thread_of(event, pipeline, grid);
    for (std::size_t i = 1; i < lines.size(); ++i) text += "\n    called from " + lines[i];
  };
  if (finding.kind != Finding::Kind::divergent_barrier) {
    add(finding.event, verb_of(finding.event));
    if (finding.kind == Finding::Kind::race) add(finding.other, verb_of(finding.other));
    return text;
  }
  add(finding.event, "barrier reached");
  if (finding.other.code) {
    add(finding.other, "another barrier reached");
  } else {
    text += "\n  " + thread_of(finding.other, pipeline, grid) + " has exited";
  }
  return text;
}

}  // namespace metalcore::driver::cpu
