// What a program's file says, checked against itself. docs/program-format.md defines each field.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "metalcore/gemm.h"
#include "metalcore/program.h"
#include "program/container.h"

namespace metalcore::program {

struct KernelSource {
  std::string name;
  std::string_view text;
  bool fast_math;
  std::vector<Constant> constants;
};

/// A launch, apart from its buffers.
struct Call {
  enum class Kind : std::uint8_t { dispatch, copy, fill, gemm };

  Kind kind;
  std::size_t buffer_count = 0;

  std::size_t kernel = 0;
  /// Those of kind `buffer` point nowhere, and stand for the launch's buffers in turn.
  std::vector<Argument> arguments;
  Launch launch;
  std::vector<std::uint64_t> threadgroup_memory;
  bool indirect = false;  ///< The last buffer holds the counts of threadgroups.

  std::uint8_t byte = 0;
  Gemm gemm;
};

/// Regions are numbered in this order: the scratch memory, inputs, outputs, state and weights.
struct Range {
  std::uint64_t region, offset, nbytes;
};

/// A run at one choice of the dynamic sizes.
struct Plan {
  std::vector<ArrayInfo> inputs, outputs;
  std::uint64_t scratch;
  std::vector<std::uint32_t> calls;
  std::vector<Range> ranges;  ///< The buffers of each of `calls` in turn.
};

/// Kernels as the CPU driver built them.
struct BuiltKernels {
  std::string platform, level;
  std::map<std::string, std::string_view> libraries;
};

/// Points into the container's bytes.
class Manifest {
 public:
  /// Throws FormatError. Afterwards every index is valid, and every range is within its region.
  explicit Manifest(Container& container);
  Manifest(const Manifest&) = delete;

  std::string_view description;
  std::string target;
  std::vector<std::string> features;
  std::vector<DynamicSize> sizes;
  std::vector<ArrayInfo> states;
  std::vector<std::optional<Bytes>> initial;  ///< Of each of `states`; none for zeros.
  std::vector<Bytes> weights;
  std::vector<KernelSource> kernels;
  std::optional<BuiltKernels> built;
  std::vector<Call> calls;
  std::vector<Plan> plans;  ///< For each choice of `sizes`, with the last varying fastest.

 private:
  friend class ManifestReader;

  // What arguments point to.
  std::deque<std::vector<std::byte>> bytes_;
  std::deque<std::vector<Argument>> lists_;
};

}  // namespace metalcore::program
