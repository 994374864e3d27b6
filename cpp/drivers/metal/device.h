#pragma once

#include <filesystem>
#include <memory>
#include <mutex>

#include "drivers/driver.h"
#include "drivers/metal/capabilities.h"
#include "drivers/metal/metal_cpp.h"
#include "drivers/metal/queue.h"

namespace metalcore::driver::metal {

class Device final : public driver::Device {
 public:
  /// Needs an autorelease pool.
  Device(Owned<MTL::Device> gpu, bool concurrent);
  ~Device() override { end_capture(); }

  std::unique_ptr<driver::Allocation> allocate(std::uint64_t bytes, Storage storage) override;
  std::unique_ptr<driver::Allocation> wrap(std::byte* data, std::uint64_t bytes,
                                           bool writable) override;
  std::unique_ptr<driver::Allocation> allocate_texture(const TextureInfo& texture) override;
  std::uint64_t sampler_handle(const Sampler& sampler) override;
  std::unique_ptr<driver::Library> compile(const msl::Source& source) override;
  std::unique_ptr<driver::Submission> submit(const CommandList& list,
                                             SubmitOptions options) override;
  Telemetry telemetry() override;
  void begin_capture(const std::filesystem::path& path) override;
  void end_capture() override;

 private:
  /// Made at first use. Throws Error.
  Queue& queue();

  Owned<MTL::Device> gpu_;
  const Capabilities capabilities_;
  const bool concurrent_;
  std::mutex mutex_;
  std::unique_ptr<Queue> queue_;
};

}  // namespace metalcore::driver::metal
