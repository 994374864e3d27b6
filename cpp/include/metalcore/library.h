#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "metalcore/kernel.h"

namespace metalcore {

namespace core {
struct Library;
}

/// A function constant, by name or index, and its value.
struct Constant {
  std::variant<std::string, int> key;
  Argument value;
};

/// Compiled source. Each kernel is built when it is first asked for.
class Library {
 public:
  Library(std::shared_ptr<core::Device> device, std::shared_ptr<core::Library> library)
      : device_(std::move(device)), library_(std::move(library)) {}

  const std::vector<std::string>& names() const;
  /// Throws ValueError for an unknown kernel or constant, and CompileError.
  Kernel kernel(const std::string& name, const std::vector<Constant>& constants = {}) const;
  Kernel operator[](const std::string& name) const { return kernel(name); }

 private:
  std::shared_ptr<core::Device> device_;
  std::shared_ptr<core::Library> library_;
};

}  // namespace metalcore
