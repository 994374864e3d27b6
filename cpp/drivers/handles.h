// Textures and samplers as a lowered kernel holds them. Its side is msl/stdlib/textures.h.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "drivers/driver.h"

namespace metalcore::driver {

/// Rows, and then layers or slices, follow one another with no padding. All zero for no texture.
struct TextureHandle {
  std::uint64_t texels;
  std::uint32_t width, height, depth, format;
};

constexpr std::uint32_t code_of(const PixelFormat& format) {
  return format.channels | format.channel_bytes << 4 | static_cast<int>(format.encoding) << 8 |
         format.blue_first << 12;
}

inline TextureHandle handle_of(const Allocation& memory) {
  const auto& [x, y, z] = memory.texture->size;
  return {memory.address, static_cast<std::uint32_t>(x), static_cast<std::uint32_t>(y),
          static_cast<std::uint32_t>(z), code_of(memory.texture->format)};
}

/// Four bits each, from the lowest.
constexpr std::uint64_t code_of(const Sampler& s) {
  const int parts[] = {static_cast<int>(s.mag_filter),
                       static_cast<int>(s.min_filter),
                       static_cast<int>(s.address[0]),
                       static_cast<int>(s.address[1]),
                       static_cast<int>(s.address[2]),
                       static_cast<int>(s.border),
                       !s.normalized};
  std::uint64_t code = 0;
  for (int i = 0; i < 7; ++i) code |= static_cast<std::uint64_t>(parts[i]) << 4 * i;
  return code;
}

constexpr Sampler sampler_of(std::uint64_t code) {
  const auto part = [&](int i) { return static_cast<std::uint8_t>(code >> 4 * i & 15); };
  return {Sampler::Filter{part(0)},
          Sampler::Filter{part(1)},
          {Sampler::Address{part(2)}, Sampler::Address{part(3)}, Sampler::Address{part(4)}},
          Sampler::Border{part(5)},
          !part(6)};
}

/// The macros that tell a lowered kernel which formats it will read and write, so that it has code
/// for no others. Empty for what it assumes without them, which is rgba8unorm.
inline std::string format_macros(std::span<const Binding> resources) {
  std::string macros;
  for (const bool written : {false, true}) {
    std::vector<std::uint32_t> codes;
    for (const Binding& binding : resources) {
      const Parameter& field = *binding.field;
      if (field.space != AddressSpace::texture ||
          (written ? !field.writable : field.access == TextureAccess::write)) {
        continue;
      }
      const std::uint32_t code =
          binding.allocation ? code_of(binding.allocation->texture->format) : 0;
      if (!std::ranges::count(codes, code)) codes.push_back(code);
    }
    if (codes.empty() || (codes.size() == 1 && codes[0] == code_of(PixelFormat{}))) continue;
    std::ranges::sort(codes);
    macros += written ? "#define MC_WRITTEN_FORMATS " : "#define MC_READ_FORMATS ";
    for (const std::uint32_t code : codes) macros += std::to_string(code) + ',';
    macros.back() = '\n';
  }
  return macros;
}

}  // namespace metalcore::driver
