#include "drivers/cpu/device.h"

#include "drivers/cpu/library.h"
#include "drivers/cpu/machine.h"

namespace metalcore::driver::cpu {

Device::Device(OpenOptions options)
    : options_(options), cores_(usable_cores()), heap_(options.sanitize), queue_(cores_, options) {
  info.id = options.sanitize ? "cpu:0:sanitize" : "cpu:0";
  info.name = processor_name() + (options.sanitize ? " (sanitizer)" : "");
  info.driver = "cpu";
  info.host_addresses = true;
  info.limits.max_buffer_size = usable_memory();
  info.limits.recommended_memory = info.limits.max_buffer_size / 4 * 3;
  info.limits.compute_units = cores_;
  info.features = {"unified_memory",   "wrap",         "bfloat",       "simdgroup",
                   "simdgroup_matrix", "atomic_float", "atomic_int64", "logging"};
  if (options.like_apple_gpu) {
    info.features.insert({"apple_pose", "gpu"});
  } else {
    info.features.insert({"float64", "denormals", "wide_vectors"});
  }
  if (options.sanitize) info.features.insert("sanitizer");
}

std::unique_ptr<Allocation> Device::allocate(std::uint64_t bytes, Storage storage) {
  std::unique_ptr<Allocation> allocation = heap_.allocate(bytes);
  if (allocation && storage == Storage::private_) allocation->host = nullptr;
  return allocation;
}

std::unique_ptr<Allocation> Device::wrap(std::byte* data, std::uint64_t bytes, bool) {
  auto allocation = std::make_unique<Allocation>();
  allocation->host = data;
  allocation->address = reinterpret_cast<std::uint64_t>(data);
  allocation->size = bytes;
  return allocation;
}

std::unique_ptr<driver::Library> Device::compile(const msl::Source& source) {
  return std::make_unique<Library>(source, options_);
}

std::unique_ptr<Submission> Device::submit(const CommandList& list, SubmitOptions options) {
  return queue_.submit(list, options.timed);
}

}  // namespace metalcore::driver::cpu
