#include "metalcore/texture.h"

#include <algorithm>

#include "core/device.h"
#include "core/text.h"

namespace metalcore {
namespace {

using Encoding = PixelFormat::Encoding;

constexpr std::uint64_t kLongestSide = 16384, kLongestSideOfVolume = 2048, kMostLayers = 2048;

std::vector<PixelFormat> list_formats() {
  std::vector<PixelFormat> formats;
  for (const std::uint8_t bytes : {1, 2, 4}) {
    for (const std::uint8_t channels : {1, 2, 4}) {
      for (const Encoding encoding :
           {Encoding::unorm, Encoding::snorm, Encoding::uint, Encoding::sint, Encoding::real}) {
        const bool normalized = encoding <= Encoding::snorm;
        if (bytes == 4 ? normalized : bytes == 1 && encoding == Encoding::real) continue;
        formats.push_back({channels, bytes, encoding});
      }
    }
  }
  formats.insert(
      formats.end(),
      {{4, 1, Encoding::srgb}, {4, 1, Encoding::unorm, true}, {4, 1, Encoding::srgb, true}});
  return formats;
}

void check_texture(const TextureInfo& info) {
  if (!std::ranges::count(PixelFormat::all(), info.format)) {
    throw ValueError("texture: expected a format from PixelFormat::all, got another");
  }
  const bool layered = info.type == TextureType::d1_array || info.type == TextureType::d2_array;
  Size3 most(kLongestSide, info.type >= TextureType::d2 ? kLongestSide : 1,
             layered ? kMostLayers : 1);
  if (info.type == TextureType::d3) {
    most = {kLongestSideOfVolume, kLongestSideOfVolume, kLongestSideOfVolume};
  }
  if (info.size.x - 1 >= most.x || info.size.y - 1 >= most.y || info.size.z - 1 >= most.z) {
    core::fail<ValueError>("texture: expected a width, height and ", layered ? "layers" : "depth",
                           " from 1 to ", most, " for type ", name_of(info.type), ", got ",
                           info.size);
  }
}

void require_whole(const char* operation, const TextureInfo& info, std::uint64_t nbytes) {
  if (nbytes == info.nbytes()) return;
  core::fail<ValueError>(operation, ": expected ", info.nbytes(), " bytes for ", info.size,
                         " texels of ", info.format.name(), ", got ", nbytes);
}

void require_texels(const char* operation, const TextureInfo& info, const Buffer& buffer) {
  require_whole(operation, info, buffer.nbytes());
  if (buffer.element() != Scalar::untyped && buffer.element() != info.format.scalar()) {
    core::fail<TypeError>(operation, ": expected ", info.format.scalar(), " for ",
                          info.format.name(), ", got ", buffer.element());
  }
  if (const auto past =
          (buffer.lease().block->origin + buffer.offset()) % info.format.texel_bytes()) {
    core::fail<ValueError>(operation, ": expected memory aligned to a texel of ",
                           info.format.texel_bytes(), " bytes, got a start ", past,
                           " bytes past that");
  }
}

}  // namespace

std::span<const PixelFormat> PixelFormat::all() {
  static const std::vector<PixelFormat> formats = list_formats();
  return formats;
}

PixelFormat PixelFormat::named(std::string_view name) {
  std::string lower(name);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  const auto found = std::ranges::find(all(), lower, &PixelFormat::name);
  if (found != all().end()) return *found;
  core::fail<ValueError>(
      "texture: expected a format of r, rg or rgba; then 8unorm, 8snorm, 8uint, 8sint, the same "
      "with 16, 16float, 32uint, 32sint or 32float; or bgra8unorm, rgba8unorm_srgb or "
      "bgra8unorm_srgb; got '",
      name, "'");
}

std::string PixelFormat::name() const {
  constexpr const char* kEncodings[] = {"unorm", "unorm_srgb", "snorm", "uint", "sint", "float"};
  return std::string(blue_first ? "bgra" : "rgba", channels) + std::to_string(8 * channel_bytes) +
         kEncodings[static_cast<int>(encoding)];
}

Scalar PixelFormat::scalar() const {
  if (encoding == Encoding::real) return channel_bytes == 2 ? Scalar::float16 : Scalar::float32;
  const bool is_signed = encoding == Encoding::snorm || encoding == Encoding::sint;
  return static_cast<Scalar>(static_cast<int>(Scalar::int8) + channel_bytes / 2 * 2 + !is_signed);
}

// Metal's second tier, which Apple's GPUs have.
bool PixelFormat::allows_read_write() const {
  return channels != 2 && !blue_first &&
         (encoding >= Encoding::uint || (encoding == Encoding::unorm && channel_bytes == 1));
}

Texture Device::texture(const TextureInfo& info, std::span<const std::byte> texels) const {
  device_->require_usable();
  check_texture(info);
  if (texels.data()) require_whole("texture", info, texels.size());
  core::Block* block = device_->allocator.acquire(info.nbytes(), Storage::private_, false, &info);
  const Texture result(
      {std::make_shared<core::Lease>(device_, device_->allocator, block, info.nbytes()), 0,
       info.nbytes()});
  if (texels.data()) {
    result.write(texels);
  } else if (!block->zeroed) {
    result.write(std::vector<std::byte>(info.nbytes()));
  }
  return result;
}

const TextureInfo& Texture::info() const { return *lease().block->allocation->texture; }

void Texture::read(std::span<std::byte> destination) const {
  require_whole("read", info(), destination.size());
  memory_.read(destination);
}

void Texture::write(std::span<const std::byte> source) const {
  require_whole("write", info(), source.size());
  memory_.write(source);
}

void Texture::copy_from(const Buffer& source) const {
  require_texels("write", info(), source);
  source.copy_to(memory_);
}

void Texture::copy_to(const Buffer& destination) const {
  require_texels("copy_to", info(), destination);
  memory_.copy_to(destination);
}

}  // namespace metalcore
