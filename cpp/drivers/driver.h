// What a driver implements. Pooling, batching, hazards and validation are the core's.
//
// Any method may be called from any thread, and at the same time as others, unless it says
// otherwise. The core destroys every object before the device that made it, and none while
// unfinished work names it. In a forked child it neither calls nor destroys the parent's objects.
#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "drivers/commands.h"
#include "metalcore/error.h"
#include "metalcore/reflection.h"
#include "metalcore/types.h"
#include "msl/source.h"

namespace metalcore::driver {

class Allocation {
 public:
  virtual ~Allocation() = default;
  virtual void set_label(const std::string&) {}
  /// Writes what stands for this texture, or for a pointer to `offset`, in an argument buffer; or,
  /// if not `in_struct`, in the inline bytes of a texture parameter.
  virtual void store_handle(std::byte* to, std::uint64_t offset, bool in_struct) const;

  std::byte* host = nullptr;  ///< Null for private storage.
  /// The pointer that other libraries on this device use (DLPack); 0 where there is none.
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  bool zeroed = false;  ///< It came zero-filled.
  std::optional<TextureInfo> texture;
};

class Pipeline {
 public:
  virtual ~Pipeline() = default;

  KernelInfo info;
};

class Library {
 public:
  virtual ~Library() = default;

  /// Host names, in source order where that is known.
  virtual const std::vector<std::string>& kernel_names() const = 0;
  /// The constants that `kernel` may be given: at least those that it uses.
  virtual std::vector<FunctionConstant> function_constants(const std::string& kernel) const = 0;
  /// The files that compilation looked for, so that the core can tell when a library is stale.
  virtual const std::vector<msl::Dependency>& dependencies() const = 0;
  /// `kernel` is one of `kernel_names()`. The pipeline may outlive the library. Throws
  /// CompileError.
  virtual std::unique_ptr<Pipeline> make_pipeline(const std::string& kernel,
                                                  std::span<const ConstantValue> constants) = 0;
};

/// Seconds on the device's clock, from an origin that is fixed for the device's life.
struct Interval {
  double start = 0;
  double end = 0;
};

struct Failure {
  std::size_t command;
  std::string message;
};

struct Outcome {
  std::string error;             ///< Empty on success; else names the kernel, or the candidates.
  std::vector<Interval> times;   ///< One per command, if the submission was timed and succeeded.
  std::vector<std::string> log;  ///< What kernels printed with os_log, a message an entry.
  /// The commands that failed, if all others are known to have run. Else an error spoils them all.
  std::vector<Failure> failures;
};

/// A committed batch.
class Submission {
 public:
  virtual ~Submission() = default;

  /// True once the batch has ended, well or badly, and the host sees its writes. Zero polls.
  /// Several threads may wait at once, and one may still be inside `wait` during `outcome`.
  virtual bool wait(std::chrono::microseconds timeout) = 0;
  /// Called once, after `wait` returned true, in submission order.
  virtual Outcome outcome() = 0;
};

/// A command list in a form that the device replays cheaply.
class Graph {
 public:
  virtual ~Graph() = default;

  /// `list` differs from the last one only in the bindings and inline bytes of the commands
  /// `changed`. Replays already submitted keep the old values. Serialised with `Device::submit`.
  virtual void update(const CommandList& list, std::span<const std::uint32_t> changed) = 0;
};

struct SubmitOptions {
  bool timed = false;
  /// One of a run of small batches, whose ends need not be told apart.
  bool brief = false;
  Graph* graph = nullptr;  ///< The same commands, from `make_graph`. Never with `timed`.
};

class Device {
 public:
  virtual ~Device() = default;

  /// `bytes` is positive and within the limit; `storage` is not `automatic`. The result is aligned
  /// to 256 bytes. Null when memory has run out.
  virtual std::unique_ptr<Allocation> allocate(std::uint64_t bytes, Storage storage) = 0;
  /// Adopts host memory that outlives the result. The allocation covers the given range and may
  /// start before it (`host <= data`), on a page boundary say. Throws ValueError, saying why, where
  /// the device cannot.
  virtual std::unique_ptr<Allocation> wrap(std::byte* data, std::uint64_t bytes, bool writable) = 0;

  /// Within the limits. The result's `texture` may allow less access than was asked for. Null when
  /// memory has run out.
  virtual std::unique_ptr<Allocation> allocate_texture(const TextureInfo& texture);
  /// What stands for it in an argument buffer.
  virtual std::uint64_t sampler_handle(const Sampler& sampler);

  /// Throws CompileError.
  virtual std::unique_ptr<Library> compile(const msl::Source& source) = 0;

  /// Encodes and commits `list`, which stays unchanged until the submission ends. Batches behave as
  /// if a barrier stood between them. Calls are serialised, and at most 16 batches are unfinished.
  /// A failure, in encoding too, goes into the outcome: this does not throw.
  virtual std::unique_ptr<Submission> submit(const CommandList& list, SubmitOptions options) = 0;
  /// Null where submitting the list again is as good. Serialised with `submit`.
  virtual std::unique_ptr<Graph> make_graph(const CommandList&) { return nullptr; }

  /// With a `dlpack_type`: makes later batches wait for another library's stream, or, with `leads`,
  /// that stream for the batches so far.
  virtual void order(std::uintptr_t /*stream*/, bool /*leads*/) {}

  virtual Telemetry telemetry() { return {}; }
  /// Only with the `capture` feature, and only while the device is idle.
  virtual void begin_capture(const std::filesystem::path&) {}
  virtual void end_capture() {}

  DeviceInfo info;
};

constexpr std::uint64_t extent(const Size3& size, int axis) {
  return axis == 0 ? size.x : axis == 1 ? size.y : size.z;
}

/// False if a thread of `grid` is certain to index past an argument of `bytes`. The last element
/// may lack its padding.
inline bool reaches(const Parameter& parameter, std::uint64_t bytes, const Size3& grid) {
  return parameter.indexed_axis < 0 ||
         (extent(grid, parameter.indexed_axis) - 1) * parameter.size < bytes;
}
/// The end of a message about that; empty if it `reaches`.
std::string overrun(const Parameter& parameter, std::uint64_t bytes, const Size3& grid);

/// Gives an indirect dispatch its grid, and checks that as the core would have. False if it is
/// empty. Throws ValueError.
bool resolve_groups(Command& command, std::span<const Binding> bindings,
                    const std::uint32_t groups[3]);

struct OpenOptions {
  bool sanitize = false;  ///< For the CPU driver alone.
  /// The features and limits of an M-series GPU, no extensions, and denormals flushed to zero.
  bool like_apple_gpu = false;
};

struct Driver {
  const char* name;
  /// How many devices there are. With none, `why_none` says what is missing and how to get it.
  std::size_t (*count)(std::string& why_none);
  /// Cheap, since listing devices opens them all: threads and contexts start at first use.
  std::unique_ptr<Device> (*open)(std::size_t index, OpenOptions options);
};

const Driver& cpu_driver();
const Driver& cuda_driver();
const Driver& cuda_offline_driver();  ///< Compiles through NVRTC and runs nothing.
const Driver& metal_driver();         ///< Only in builds for macOS, and in the simulator.
const Driver& null_driver();

}  // namespace metalcore::driver

/// What a shared library named in $METALCORE_DRIVER_PLUGIN exports. It must be built from the same
/// source as the core.
extern "C" const metalcore::driver::Driver* metalcore_driver_plugin();
