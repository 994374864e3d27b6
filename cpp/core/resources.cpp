#include "core/resources.h"

#include <cstring>

#include "core/device.h"
#include "core/text.h"
#include "core/values.h"
#include "drivers/handles.h"

namespace metalcore::core {
namespace {

constexpr std::uint64_t kPointerBytes = 8;

void check_format(const Site& site, const PixelFormat& format) {
  using Encoding = PixelFormat::Encoding;
  const Parameter& parameter = site.parameter;
  const bool real = parameter.scalar >= Scalar::float16;
  const bool is_unsigned = parameter.scalar == Scalar::uint16 || parameter.scalar == Scalar::uint32;
  const bool fits = real ? format.encoding != Encoding::uint && format.encoding != Encoding::sint
                         : format.encoding == (is_unsigned ? Encoding::uint : Encoding::sint);
  if (!fits) {
    fail<TypeError>(site, ": expected a ",
                    real          ? "unorm, snorm or float"
                    : is_unsigned ? "uint"
                                  : "sint",
                    " format for '", parameter.type, "', got ", format.name());
  }
  if (parameter.access == TextureAccess::read_write && !format.allows_read_write()) {
    fail<TypeError>(site, ": expected a format that Metal can both read and write for '",
                    parameter.type, "' (r or rgba; 8unorm, or any uint, sint or float), got ",
                    format.name());
  }
}

Operand bind_texture(Device& device, const Site& site, const Texture& texture) {
  const Parameter& parameter = site.parameter;
  const TextureInfo& info = texture.info();
  require_device(device, site, texture.lease(), "texture");
  if (info.type != parameter.texture_type) {
    fail<TypeError>(site, ": expected a texture of type '", name_of(parameter.texture_type),
                    "' for '", parameter.type, "', got one of type '", name_of(info.type), "'");
  }
  check_format(site, info.format);
  const bool reads = parameter.access != TextureAccess::write;
  if ((parameter.writable && info.access < TextureAccess::write) ||
      (reads && info.access == TextureAccess::write)) {
    fail<ValueError>(site, ": expected a texture with access '", name_of(parameter.access),
                     "' for '", parameter.type, "', got one with access '", name_of(info.access),
                     "'");
  }
  return {&texture.lease(), 0, info.nbytes(), parameter.writable};
}

void check_sampler(const Site& site, const Sampler& sampler) {
  if (sampler.normalized) return;
  bool clamps = sampler.min_filter == sampler.mag_filter;
  for (const auto mode : sampler.address) clamps &= mode <= Sampler::Address::clamp_to_border;
  if (!clamps) {
    fail<ValueError>(site,
                     ": expected a sampler of pixel coordinates to clamp and to have one "
                     "filter, got one that repeats, mirrors or has two");
  }
}

/// Lays out the value of one parameter.
class HandleWriter {
 public:
  HandleWriter(Device& device, std::size_t owner, Resources& resources)
      : device_(device), owner_(static_cast<std::uint8_t>(owner)), resources_(resources) {}

  /// What a pointer or a reference to structs leads to.
  std::vector<std::byte> structs(const Site& site, const Argument& argument, bool is_inline) {
    const Parameter& parameter = site.parameter;
    if (argument.kind != Argument::Kind::list) {
      fail<TypeError>(site, ": expected a value for each field of '", parameter.type,
                      "', which holds pointers or textures that the queue must see, got ",
                      describe(argument));
    }
    const auto all =
        parameter.reference ? std::span(&argument, 1) : std::span(argument.items, argument.count);
    std::vector<std::byte> bytes(std::max<std::size_t>(all.size(), 1) * parameter.size);
    for (std::size_t i = 0; i < all.size(); ++i) {
      fields(site, all[i], {bytes.data(), i * parameter.size, is_inline});
    }
    return bytes;
  }

  std::vector<std::byte> table(const Site& site, const Argument& argument) {
    std::vector<std::byte> bytes(site.parameter.size);
    in_struct_ = false;
    elements(site, argument, {bytes.data(), 0, true});
    return bytes;
  }

  /// For what cannot travel in the command.
  Operand in_memory(std::span<const std::byte> bytes, bool write) {
    const Buffer& buffer = resources_.scratch.emplace_back(
        metalcore::Device(device_.shared_from_this()).empty(bytes.size()));
    buffer.write(bytes);
    return operand_of(buffer, write);
  }

 private:
  struct Place {
    std::byte* base;
    std::uint64_t offset;
    bool is_inline;

    Place operator+(std::uint64_t bytes) const { return {base, offset + bytes, is_inline}; }
    std::byte* pointer() const { return base + offset; }
  };

  static std::span<const Argument> list_of(const Site& site, const Argument& argument,
                                           std::size_t count, const char* what) {
    if (argument.kind != Argument::Kind::list || argument.count != count) {
      fail<TypeError>(site, ": expected ", count, what, " for '", site.parameter.type, "', got ",
                      describe(argument));
    }
    return {argument.items, count};
  }

  void fields(const Site& site, const Argument& argument, Place place) {
    const std::vector<Parameter>& all = site.parameter.fields;
    const auto values = list_of(site, argument, all.size(), " fields");
    for (std::size_t i = 0; i < all.size(); ++i) {
      elements({site.kernel, all[i], &site}, values[i], place + all[i].offset);
    }
  }

  void elements(const Site& site, const Argument& argument, Place place) {
    const Parameter& parameter = site.parameter;
    const bool as_bytes = parameter.space == AddressSpace::value && !parameter.holds_handles() &&
                          argument.kind == Argument::Kind::bytes;
    if (as_bytes) return value(site, argument, place);
    if (!parameter.length) return element(site, argument, place);
    const std::uint64_t stride = parameter.space <= AddressSpace::constant
                                     ? kPointerBytes
                                     : parameter.size / parameter.length;
    const auto values = list_of(site, argument, parameter.length, " elements");
    for (std::size_t i = 0; i < values.size(); ++i) element(site, values[i], place + i * stride);
  }

  void element(const Site& site, const Argument& argument, Place place) {
    const Parameter& parameter = site.parameter;
    const auto require = [&](bool given, const char* what) {
      if (given) return;
      fail<TypeError>(site, ": expected ", what, " for '", parameter.type, "', got ",
                      describe(argument));
    };
    const bool none = argument.kind == Argument::Kind::none;
    if (parameter.space == AddressSpace::sampler) {
      require(argument.kind == Argument::Kind::sampler, "a sampler");
      check_sampler(site, *argument.sampler);
      const std::uint64_t handle = in_struct_ ? device_.driver->sampler_handle(*argument.sampler)
                                              : driver::code_of(*argument.sampler);
      std::memcpy(place.pointer(), &handle, sizeof handle);
    } else if (parameter.space == AddressSpace::texture) {
      require(none || argument.kind == Argument::Kind::texture, "a texture");
      refer(parameter, none ? Operand{} : bind_texture(device_, site, *argument.texture), place);
    } else if (parameter.space == AddressSpace::value) {
      parameter.fields.empty() ? value(site, argument, place) : fields(site, argument, place);
    } else if (!none && !parameter.fields.empty()) {
      refer(parameter, in_memory(structs(site, argument, false), parameter.writable), place);
    } else if (!none) {
      require(argument.kind == Argument::Kind::buffer, "a buffer or an array");
      refer(parameter, bind_buffer(device_, site, *argument.buffer), place);
    }
  }

  void value(const Site& site, const Argument& argument, Place place) {
    if (site.parameter.length && argument.kind != Argument::Kind::bytes) {
      fail<TypeError>(site, ": expected bytes for '", site.parameter.type, "', got ",
                      describe(argument));
    }
    std::vector<std::byte> bytes;
    pack_value(device_, site, argument, bytes);
    std::memcpy(place.pointer(), bytes.data(), site.parameter.size);
  }

  void refer(const Parameter& field, Operand operand, Place place) {
    if (operand.lease) {
      operand.lease->block->allocation->store_handle(place.pointer(), operand.offset, in_struct_);
    }
    operand.field = &field;
    operand.owner = owner_;
    operand.at = place.is_inline ? static_cast<std::uint32_t>(place.offset) : Operand::kNotInline;
    resources_.operands.push_back(operand);
  }

  Device& device_;
  const std::uint8_t owner_;
  Resources& resources_;
  bool in_struct_ = true;
};

}  // namespace

Operand bind_handles(Device& device, const Site& site, std::size_t owner, const Argument& argument,
                     std::vector<std::byte>& bytes, Resources& resources) {
  const Parameter& parameter = site.parameter;
  HandleWriter writer(device, owner, resources);
  std::vector<std::byte> value;
  if (parameter.fields.empty()) {
    value = writer.table(site, argument);
  } else {
    const bool many = !parameter.reference && argument.kind == Argument::Kind::list;
    const bool is_inline = !parameter.writable && parameter.size * (many ? argument.count : 1) <=
                                                      device.driver->info.limits.max_inline_bytes;
    value = writer.structs(site, argument, is_inline);
    if (!is_inline) return writer.in_memory(value, parameter.writable);
  }
  const std::uint64_t offset = bytes.size();
  std::memcpy(reserve(device, site, value.size(), bytes), value.data(), value.size());
  return {nullptr, offset, value.size(), false};
}

}  // namespace metalcore::core
