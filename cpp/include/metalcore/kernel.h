#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>

#include "metalcore/buffer.h"
#include "metalcore/reflection.h"

namespace metalcore {

namespace core {
struct Device;
}
namespace driver {
class Pipeline;
}

/// A value for a kernel's parameter or a function constant. It borrows what it is made from.
/// Numbers are converted to the declared type, and refused if they do not fit.
struct Argument {
  enum class Kind : std::uint8_t {
    buffer,
    boolean,
    integer,
    natural,
    real,
    bytes,
    list,
    status,
    none,
    texture,
    sampler
  };

  Argument() = default;
  Argument(const Buffer& value) : kind(Kind::buffer), buffer(&value) {}
  Argument(const Texture& value) : kind(Kind::texture), texture(&value) {}
  Argument(const Sampler& value) : kind(Kind::sampler), sampler(&value) {}
  /// For a pointer or a texture that the kernel does without.
  Argument(std::nullptr_t) : kind(Kind::none) {}
  template <std::same_as<bool> T>
  Argument(T value) : kind(Kind::boolean), natural(value) {}
  Argument(std::signed_integral auto value) : kind(Kind::integer), integer(value) {}
  template <std::unsigned_integral T>
    requires(!std::same_as<T, bool>)
  Argument(T value) : kind(Kind::natural), natural(value) {}
  Argument(std::floating_point auto value) : kind(Kind::real), real(value) {}
  /// Passed as they are.
  Argument(std::span<const std::byte> value)
      : kind(Kind::bytes), bytes(value.data()), count(value.size()) {}
  /// The numbers of a vector, a matrix or an array; the elements of an array of anything else; or
  /// the fields of an argument buffer. A pointer to argument buffers takes a list of such lists.
  Argument(std::span<const Argument> value)
      : kind(Kind::list), items(value.data()), count(value.size()) {}

  /// A struct with the layout that the kernel declares.
  template <class T>
  static Argument of(const T& value) {
    return std::as_bytes(std::span<const T>(&value, 1));
  }

  /// For a `device metalcore::Status&` parameter. Each dispatch and replay gets a status of its
  /// own.
  static Argument status() {
    Argument result{};
    result.kind = Kind::status;
    return result;
  }

  Kind kind;
  union {
    const Buffer* buffer;
    const Texture* texture;
    const Sampler* sampler;
    std::int64_t integer;
    std::uint64_t natural;
    double real;
    const std::byte* bytes;
    const Argument* items;
  };
  std::size_t count;
};

/// Give one of `grid`, `groups` and `indirect`.
struct Launch {
  std::optional<Size3> grid{};         ///< In threads; threadgroups at the edge may be partial.
  std::optional<Size3> groups{};       ///< In threadgroups.
  std::optional<Size3> threadgroup{};  ///< Needed with `groups`; chosen for you with `grid`.
  /// Bytes for each `[[threadgroup(n)]]` parameter, by n.
  std::span<const std::uint64_t> threadgroup_memory{};
  /// A bit, by position, for each argument that the dispatch fills with no use of what it held. An
  /// earlier failure that spoiled such a buffer no longer counts.
  std::uint64_t overwrites = 0;
  /// Starts with three `uint`s, the threadgroups, which are read when the dispatch's turn comes.
  const Buffer* indirect = nullptr;
  /// Roughly the float32 operations of all threads together, a multiply-add being one; 0 if not
  /// known. A long dispatch with an estimate may run in pieces, if its kernel has
  /// `[[grid_origin]]`: that is then where a piece starts, in threadgroups, and the other inputs
  /// describe the piece.
  double estimated_work = 0;
};

class Device;

class Kernel {
 public:
  Kernel(std::shared_ptr<core::Device> device, std::shared_ptr<const driver::Pipeline> pipeline);

  const KernelInfo& info() const;
  Device device() const;

  /// Queues a dispatch. One argument per buffer, texture and sampler parameter, in declaration
  /// order. Throws TypeError or ValueError, and then nothing was queued.
  void dispatch(std::span<const Argument> arguments, const Launch& launch) const;
  void operator()(std::initializer_list<Argument> arguments, const Launch& launch) const {
    dispatch({arguments.begin(), arguments.size()}, launch);
  }

 private:
  std::shared_ptr<core::Device> device_;
  std::shared_ptr<const driver::Pipeline> pipeline_;
  std::size_t argument_count_;
};

}  // namespace metalcore
