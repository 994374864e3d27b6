// Textures and samplers.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "metalcore/buffer.h"

namespace metalcore {

/// How a texel is stored.
struct PixelFormat {
  enum class Encoding : std::uint8_t { unorm, srgb, snorm, uint, sint, real };

  /// By Metal's name, in any case: `rgba8unorm`, `bgra8unorm_srgb`, `r32float`. Throws ValueError.
  static PixelFormat named(std::string_view name);
  static std::span<const PixelFormat> all();

  std::string name() const;
  std::uint32_t texel_bytes() const { return channels * channel_bytes; }
  /// What one channel is in memory.
  Scalar scalar() const;
  /// Whether one kernel parameter may both read and write it.
  bool allows_read_write() const;
  friend bool operator==(const PixelFormat&, const PixelFormat&) = default;

  std::uint8_t channels = 4;
  std::uint8_t channel_bytes = 1;
  Encoding encoding = Encoding::unorm;
  bool blue_first = false;
};

enum class TextureType : std::uint8_t { d1, d1_array, d2, d2_array, d3 };
enum class TextureAccess : std::uint8_t { sample, read, write, read_write };

/// `2d_array`, as in MSL's `texture2d_array`.
constexpr std::string_view name_of(TextureType type) {
  constexpr std::string_view names[] = {"1d", "1d_array", "2d", "2d_array", "3d"};
  return names[static_cast<int>(type)];
}

constexpr std::string_view name_of(TextureAccess access) {
  constexpr std::string_view names[] = {"sample", "read", "write", "read_write"};
  return names[static_cast<int>(access)];
}

struct TextureInfo {
  TextureType type = TextureType::d2;
  PixelFormat format{};
  Size3 size{};  ///< In texels. `z` counts the layers of either kind of array.
  /// What kernels may do with it. To `read` and to `sample` allow each other.
  TextureAccess access = TextureAccess::read_write;

  std::uint64_t nbytes() const { return size.x * size.y * size.z * format.texel_bytes(); }
};

/// An image in a device's own memory, with one mipmap level. Its contents come and go whole, as
/// rows with no padding, in queue order.
class Texture {
 public:
  explicit Texture(Buffer memory) : memory_(std::move(memory)) {}

  const TextureInfo& info() const;

  /// Both are finished with the host's memory when they return.
  void read(std::span<std::byte> destination) const;
  void write(std::span<const std::byte> source) const;

  template <class T>
  std::vector<T> read() const {
    std::vector<T> values(info().nbytes() / sizeof(T));
    read(std::as_writable_bytes(std::span(values)));
    return values;
  }

  /// Queued, like a kernel. The buffer is of the texture's size.
  void copy_from(const Buffer& source) const;
  void copy_to(const Buffer& destination) const;

  core::Lease& lease() const { return memory_.lease(); }

 private:
  Buffer memory_;
};

/// A value for a `sampler` parameter. It belongs to no device.
struct Sampler {
  enum class Filter : std::uint8_t { nearest, linear };
  enum class Address : std::uint8_t {
    clamp_to_edge,
    clamp_to_zero,
    clamp_to_border,
    repeat,
    mirrored_repeat,
    mirror_clamp_to_edge,
  };
  enum class Border : std::uint8_t { transparent_black, opaque_black, opaque_white };

  Filter mag_filter = Filter::nearest;
  Filter min_filter = Filter::nearest;
  /// By axis. Coordinates that are not normalized take only the first three modes.
  Address address[3] = {};
  Border border = Border::transparent_black;
  bool normalized = true;
};

}  // namespace metalcore
