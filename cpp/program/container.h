// A program's file: safetensors, whose last tensor holds checksums of all that comes before it.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "metalcore/program.h"

namespace metalcore::program {

using Bytes = std::span<const std::byte>;

inline constexpr int kVersion = 1;
inline constexpr std::size_t kChecksumBlock = 1 << 20;
/// Of each weight in the file.
inline constexpr std::size_t kWeightAlignment = 256;

/// Fletcher's four running sums of 32-bit words. A last word that is short is filled with zeros.
std::array<std::uint64_t, 4> checksum(Bytes block);

/// Each method throws FormatError.
class Container {
 public:
  /// Maps the file, read-only.
  static Container open(const std::filesystem::path& path);
  /// Checks the version, the length and the header's own bytes.
  Container(Bytes file, std::shared_ptr<void> owner);

  Bytes file() const { return file_; }
  const std::shared_ptr<void>& owner() const { return owner_; }

  /// Its bytes are not checked yet.
  Bytes tensor(const std::string& name) const;
  /// Its bytes are checked.
  std::string_view text(const std::string& name);
  /// Compares the blocks that hold `part` with their checksums, each block once.
  void check(Bytes part);

 private:
  Bytes file_, checksums_;
  std::shared_ptr<void> owner_;
  std::map<std::string, Bytes, std::less<>> tensors_;
  std::string checked_;  ///< For each block, whether it has been.
};

/// Calls `body`, and puts the file's name before the message of an error that is about the file.
template <class Body>
void naming(const std::filesystem::path& path, Body body) {
  try {
    body();
  } catch (const FormatError& error) {
    throw FormatError(path.string() + ": " + error.what());
  }
}

}  // namespace metalcore::program
