#include "drivers/cuda/device.h"

#include "drivers/cuda/library.h"
#include "drivers/cuda/submission.h"
#include "drivers/cuda/telemetry.h"

namespace metalcore::driver::cuda {
namespace {

constexpr int kDlpackCuda = 2;

// What a real GPU and the offline device have in common.
class CompilingDevice : public Device {
 public:
  std::unique_ptr<Library> compile(const msl::Source& source) override {
    return make_library(target_, source);
  }

 protected:
  CompilingDevice(const Target& target, std::uint64_t memory, std::uint32_t multiprocessors)
      : target_(target) {
    if (target.like_apple_gpu) target_.max_threadgroup_memory = Limits{}.max_threadgroup_memory;
    info.limits.max_buffer_size = memory;
    info.limits.recommended_memory = memory - memory / 16;  // CUDA keeps some for itself.
    info.limits.max_threadgroup_memory = target_.max_threadgroup_memory;
    info.limits.compute_units = multiprocessors;
    info.features = {"atomic_float", "atomic_int64", "bfloat",    "gpu",
                     "graphs",       "logging",      "simdgroup", "simdgroup_matrix"};
    if (target.like_apple_gpu) {
      info.features.insert("apple_pose");
      return;
    }
    info.features.insert({"denormals", "float64", "narrow_matrices"});
    // It stands for `cp.async` and `mma.m16n8k16`, which 7.5 lacks.
    if (target.architecture >= 80) info.features.insert("tensor_cores");
  }

 private:
  Target target_;
};

int attribute_of(int device, DeviceAttribute attribute) {
  return Context(device).attribute(attribute);
}

Target target_of(int device, const Compiler& compiler, OpenOptions options) {
  return {compiler,
          attribute_of(device, DeviceAttribute::capability_major) * 10 +
              attribute_of(device, DeviceAttribute::capability_minor),
          static_cast<std::uint32_t>(attribute_of(device, DeviceAttribute::max_shared_memory)),
          options.like_apple_gpu};
}

std::uint64_t memory_of(int device) {
  std::size_t bytes = 0;
  check(api.cuDeviceTotalMem_v2(&bytes, device), "describe the GPU");
  return bytes;
}

std::string name_of(int device) {
  char name[256] = {};
  check(api.cuDeviceGetName(name, sizeof name - 1, device), "describe the GPU");
  return name;
}

std::string uuid_of(int device) {
  Uuid uuid{};
  check(api.cuDeviceGetUuid_v2(&uuid, device), "describe the GPU");
  std::string text = "GPU";
  for (int i = 0; i < 16; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += "0123456789abcdef"[uuid.bytes[i] >> 4];
    text += "0123456789abcdef"[uuid.bytes[i] & 15];
  }
  return text;
}

class Gpu final : public CompilingDevice {
 public:
  Gpu(int device, const Compiler& compiler, OpenOptions options)
      : CompilingDevice(target_of(device, compiler, options), memory_of(device),
                        attribute_of(device, DeviceAttribute::multiprocessors)),
        uuid_(uuid_of(device)),
        context_(device),
        queue_(context_) {
    info.id = uuid_;
    info.name = name_of(device);
    info.driver = "cuda";
    info.dlpack_type = kDlpackCuda;
    if (context_.attribute(DeviceAttribute::host_register)) info.features.insert("wrap");
    if (!options.like_apple_gpu && Blas::available()) info.features.insert("vendor_gemm");
  }

  std::unique_ptr<Allocation> allocate(std::uint64_t bytes, Storage storage) override {
    return cuda::allocate(context_, bytes, storage);
  }

  std::unique_ptr<Allocation> wrap(std::byte* data, std::uint64_t bytes, bool writable) override {
    return cuda::wrap(context_, data, bytes, writable);
  }

  std::unique_ptr<Submission> submit(const CommandList& list, SubmitOptions options) override {
    return queue_.submit(list, options);
  }

  std::unique_ptr<driver::Graph> make_graph(const CommandList& list) override {
    return queue_.make_graph(list);
  }

  void order(std::uintptr_t stream, bool leads) override {
    queue_.order(reinterpret_cast<Stream>(stream), leads);
  }

  Telemetry telemetry() override { return read_telemetry(uuid_); }

 private:
  const std::string uuid_;
  Context context_;
  Queue queue_;
};

constexpr const char* kOnlyCompiles =
    "the 'nvrtc' device only compiles kernels: it has no memory and runs nothing. Use 'cuda' or "
    "'cpu'";

class Refusal final : public Submission {
 public:
  bool wait(std::chrono::microseconds) override { return true; }
  Outcome outcome() override { return {.error = kOnlyCompiles}; }
};

class Offline final : public CompilingDevice {
 public:
  explicit Offline(const Target& target) : CompilingDevice(target, std::uint64_t{80} << 30, 132) {
    const std::string architecture = "sm_" + std::to_string(target.architecture);
    info.id = "nvrtc-" + architecture;
    info.name = "NVRTC for " + architecture + " (compiles only)";
    info.driver = "nvrtc";
  }

  std::unique_ptr<Allocation> allocate(std::uint64_t, Storage) override {
    throw Error(kOnlyCompiles);
  }

  std::unique_ptr<Allocation> wrap(std::byte*, std::uint64_t, bool) override {
    throw ValueError(kOnlyCompiles);
  }

  std::unique_ptr<Submission> submit(const CommandList&, SubmitOptions) override {
    return std::make_unique<Refusal>();
  }
};

}  // namespace

std::unique_ptr<Device> open_gpu(int ordinal, const Compiler& compiler, OpenOptions options) {
  int device = 0;
  check(api.cuDeviceGet(&device, ordinal), "open GPU " + std::to_string(ordinal));
  return std::make_unique<Gpu>(device, compiler, options);
}

std::unique_ptr<Device> open_offline(int capability, const Compiler& compiler,
                                     OpenOptions options) {
  // The most that a threadgroup may have, in KiB.
  constexpr std::pair<int, std::uint32_t> kMemories[] = {
      {75, 64}, {80, 163}, {86, 99}, {89, 99}, {90, 227}, {100, 227}, {kNewestCapability, 99}};
  std::string known;
  for (const auto& [each, kibibytes] : kMemories) {
    if (each == capability)
      return std::make_unique<Offline>(
          Target{compiler, each, kibibytes << 10, options.like_apple_gpu});
    known += (known.empty() ? "" : ", ") + std::to_string(each);
  }
  throw ValueError("device: expected a compute capability among " + known + " for nvrtc, got " +
                   std::to_string(capability));
}

}  // namespace metalcore::driver::cuda
