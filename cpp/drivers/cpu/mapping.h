#pragma once

#include <cstddef>
#include <cstdint>

namespace metalcore::driver::cpu {

std::uint64_t page_bytes();

constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

/// Zeroed pages with no neighbours: where the address space allows, gigabytes from other mappings
/// and terabytes from the process's heap and stacks, so that a stray index faults.
class Mapping {
 public:
  enum class Use { dense, sparse };  ///< Sparse pages are mostly never touched.

  /// `alignment` is a power of two. Throws std::bad_alloc.
  Mapping(std::uint64_t bytes, Use use, std::uint64_t alignment = 1);
  ~Mapping();
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  std::byte* data() const { return data_; }
  std::uint64_t size() const { return size_; }

 private:
  const std::uint64_t size_;
  std::byte* data_ = nullptr;
  void* reserved_ = nullptr;
  std::uint64_t reserved_bytes_ = 0;
};

}  // namespace metalcore::driver::cpu
