// A function of arrays that `metalcore.export` wrote to a file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "metalcore/device.h"
#include "metalcore/error.h"

namespace metalcore {

namespace program {
class Loaded;
}

/// A file that is missing, damaged, not a program, or of a version newer than this library.
struct FormatError : Error {
  using Error::Error;
};

/// An input, an output or a piece of state. Its elements are dense, in C order.
struct ArrayInfo {
  std::string name;
  std::string dtype;  ///< NumPy's name for it.
  Scalar element;     ///< For a complex dtype, that of its parts.
  std::vector<std::uint64_t> shape;
  std::uint64_t nbytes;
};

/// A size that each run chooses.
struct DynamicSize {
  std::string name;
  std::vector<std::uint64_t> values;  ///< Those that it may have, rising. The last is its bound.
};

struct ProgramOptions {
  /// False leaves the weights unchecked, and so unread until a kernel needs them.
  bool check_weights = true;
};

/// A program is code: load only a file that you would trust as a library. The file is mapped, so
/// replace it by renaming another over it, and never by writing into it.
class Program {
 public:
  /// A value for each of `sizes()`.
  using Sizes = std::span<const std::uint64_t>;

  /// Throws FormatError, or Error if the device lacks a feature. With no dynamic sizes it also
  /// does what `prepare` does.
  Program(const Device& device, const std::filesystem::path& path,
          const ProgramOptions& options = {});

  Device device() const;
  const std::vector<DynamicSize>& sizes() const;
  /// With no `sizes`, each is at its bound.
  const std::vector<ArrayInfo>& inputs(Sizes sizes = {}) const;
  const std::vector<ArrayInfo>& outputs(Sizes sizes = {}) const;
  /// A zeroed buffer for each of `arrays`, of its size and element type.
  std::vector<Buffer> buffers(const std::vector<ArrayInfo>& arrays) const;

  /// Builds the kernels for these sizes, which their first run would otherwise do.
  void prepare(Sizes sizes) const;

  /// Queues a run. It reads and writes these buffers themselves, and takes no memory on the device.
  ///
  /// Each buffer is untyped or of its array's element type, and starts on a multiple of 16 bytes.
  /// With dynamic sizes it may be longer than its array. No output overlaps another buffer. Throws
  /// TypeError or ValueError, and then nothing was queued. The program keeps a share of the buffers
  /// of its latest runs, since a run is cheapest on buffers that it has seen.
  void run(std::span<const Buffer> inputs, std::span<const Buffer> outputs, Sizes sizes = {}) const;
  void operator()(std::initializer_list<Buffer> inputs, std::initializer_list<Buffer> outputs,
                  std::initializer_list<std::uint64_t> sizes = {}) const {
    run({inputs.begin(), inputs.size()}, {outputs.begin(), outputs.size()},
        {sizes.begin(), sizes.size()});
  }

  /// The arrays that a run updates in place.
  const std::vector<ArrayInfo>& states() const;
  Buffer state(std::string_view name) const;
  /// Later runs update `buffer` instead, starting from what it holds.
  void set_state(std::string_view name, const Buffer& buffer) const;
  /// Gives each piece of state the value that it had when it was exported.
  void reset() const;

  /// The file's `program.json`, which docs/program-format.md describes.
  std::string_view description() const;

 private:
  std::shared_ptr<program::Loaded> loaded_;
};

}  // namespace metalcore
