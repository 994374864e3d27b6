#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "metalcore/types.h"

namespace metalcore {

namespace core {
struct Lease;
}

/// The Scalar for a C++ type; `structure` for any that is not arithmetic.
template <class T>
constexpr Scalar scalar_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return Scalar::boolean;
  } else if constexpr (std::is_same_v<T, std::byte>) {
    return Scalar::untyped;
  } else if constexpr (std::is_integral_v<T>) {
    constexpr int width = sizeof(T) == 1 ? 0 : sizeof(T) == 2 ? 1 : sizeof(T) == 4 ? 2 : 3;
    return static_cast<Scalar>(static_cast<int>(Scalar::int8) + 2 * width + std::is_unsigned_v<T>);
  } else if constexpr (std::is_same_v<T, float>) {
    return Scalar::float32;
  } else if constexpr (std::is_same_v<T, double>) {
    return Scalar::float64;
  } else {
    return Scalar::structure;
  }
}

/// A share of a range of device memory. The memory lives until the last Buffer on it is gone and
/// the device has finished with it.
class Buffer {
 public:
  Buffer(std::shared_ptr<core::Lease> lease, std::uint64_t offset, std::uint64_t nbytes)
      : lease_(std::move(lease)), offset_(offset), nbytes_(nbytes) {}

  std::uint64_t nbytes() const { return nbytes_; }
  Storage storage() const;
  /// False for read-only host memory that was wrapped.
  bool writable() const;
  const std::string& label() const;

  /// Kernels refuse a buffer whose element type is not their parameter's, unless it is `untyped`.
  Scalar element() const { return element_; }
  /// Whether the elements are rows of three, which would be misread as padded `float3`s.
  bool triples() const { return triples_; }
  void set_element(Scalar element, bool triples = false) { element_ = element, triples_ = triples; }

  /// Shares the memory. Keeps the element type if the range holds whole elements.
  Buffer slice(std::uint64_t offset, std::uint64_t nbytes) const;

  /// Waits for all queued work on the memory. With `host_writes` false, only for what writes it.
  /// Throws, as `contents` and `read` do, if a failure has spoiled any of these bytes.
  void wait(bool host_writes = true) const;
  /// While the result lives, a replay that names the memory is waited for.
  [[nodiscard]] std::shared_ptr<void> lend() const;
  /// Makes it readable again after a failed dispatch, for a caller that knows what it holds.
  void forgive() const;
  /// Shared storage itself, after `wait`. Valid while any Buffer on the memory lives.
  std::span<std::byte> contents(bool host_writes = true) const;
  /// The pointer by which other libraries on the device know it, or 0. Does not wait.
  std::uint64_t address() const;

  /// Both take effect in queue order, and are finished with the host's memory when they return.
  void read(std::span<std::byte> destination, std::uint64_t offset = 0) const;
  void write(std::span<const std::byte> source, std::uint64_t offset = 0) const;

  template <class T>
  std::vector<T> read() const {
    std::vector<T> values(nbytes_ / sizeof(T));
    read(std::as_writable_bytes(std::span(values)));
    return values;
  }

  /// Queued, like a kernel.
  void fill(std::uint8_t byte) const;
  /// Queued. Fills the start of `destination`, which may overlap this buffer.
  void copy_to(const Buffer& destination) const;

  core::Lease& lease() const { return *lease_; }
  /// From the start of the lease.
  std::uint64_t offset() const { return offset_; }

 private:
  std::shared_ptr<core::Lease> lease_;
  std::uint64_t offset_;
  std::uint64_t nbytes_;
  Scalar element_ = Scalar::untyped;
  bool triples_ = false;
};

}  // namespace metalcore
