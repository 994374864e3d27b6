// Reads the variables of a compiled kernel out of its ELF image, which needs no GPU.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace metalcore::driver::cuda {

class Cubin {
 public:
  /// Throws CompileError if `image` is not a 64-bit ELF file.
  explicit Cubin(std::string image);

  const std::string& image() const { return image_; }

  /// The initial value of an `extern "C"` variable made of 64-bit words.
  std::vector<std::uint64_t> words(std::string_view name) const;

  /// Gives each threadgroup variable its own offset, and returns the bytes that they take together.
  std::uint64_t place_threadgroup_variables();

 private:
  struct Variable {
    std::string name;
    std::uint64_t size;
    std::uint64_t offset;  ///< In the image; 0 for one that is all zeros, and not stored.
  };

  template <class T>
  T read(std::uint64_t offset) const;

  std::string image_;
  std::vector<Variable> variables_;
};

}  // namespace metalcore::driver::cuda
