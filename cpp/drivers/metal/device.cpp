#include "drivers/metal/device.h"

#include <system_error>
#include <utility>

#include "drivers/metal/library.h"
#include "drivers/metal/telemetry.h"

namespace metalcore::driver::metal {

Device::Device(Owned<MTL::Device> gpu, bool concurrent)
    : gpu_(std::move(gpu)), capabilities_(*gpu_), concurrent_(concurrent) {
  info = describe(*gpu_, capabilities_);
}

Queue& Device::queue() {
  const std::lock_guard lock(mutex_);
  if (!queue_) queue_ = std::make_unique<Queue>(*gpu_, capabilities_, info.limits, concurrent_);
  return *queue_;
}

std::unique_ptr<driver::Allocation> Device::allocate(std::uint64_t bytes, Storage storage) {
  const AutoreleasePool pool;
  return queue().allocator().allocate(bytes, storage);
}

std::unique_ptr<driver::Allocation> Device::wrap(std::byte* data, std::uint64_t bytes, bool) {
  if (!info.features.contains("wrap")) {
    throw ValueError("wrap: " + info.name + " does not share the host's memory. Use a buffer.");
  }
  const AutoreleasePool pool;
  return queue().allocator().wrap(data, bytes);
}

std::unique_ptr<driver::Allocation> Device::allocate_texture(const TextureInfo& texture) {
  TextureInfo allowed = texture;
  if (texture.format.encoding == PixelFormat::Encoding::srgb && !capabilities_.srgb_writes) {
    allowed.access = TextureAccess::read;
  }
  const AutoreleasePool pool;
  return queue().allocator().allocate(allowed);
}

std::uint64_t Device::sampler_handle(const Sampler& sampler) {
  const AutoreleasePool pool;
  return queue().samplers().state_of(sampler).gpuResourceID()._impl;
}

std::unique_ptr<driver::Library> Device::compile(const msl::Source& source) {
  const AutoreleasePool pool;
  return std::make_unique<Library>(*gpu_, capabilities_, source);
}

std::unique_ptr<driver::Submission> Device::submit(const CommandList& list, SubmitOptions options) {
  const AutoreleasePool pool;
  try {
    return queue().submit(list, options.timed);
  } catch (const Error& error) {
    auto submission = std::make_unique<Submission>(list.commands, false);
    submission->fail(error.what());
    return submission;
  }
}

Telemetry Device::telemetry() {
  const AutoreleasePool pool;
  return read_telemetry(gpu_->registryID());
}

void Device::begin_capture(const std::filesystem::path& path) {
  std::error_code ignored;
  if (path.extension() != ".gputrace" || std::filesystem::exists(path, ignored)) {
    throw ValueError("capture: expected a new path that ends in .gputrace, got '" + path.string() +
                     "'");
  }
  const AutoreleasePool pool;
  const NS::String* name = ns_string(std::filesystem::absolute(path, ignored).string());
  NS::URL* url = name ? NS::URL::fileURLWithPath(name) : nullptr;
  if (!url) throw ValueError("capture: expected a path in UTF-8");
  Queue& captured = queue();

  const auto descriptor = create<MTL::CaptureDescriptor>();
  descriptor->setCaptureObject(gpu_.get());
  descriptor->setDestination(MTL::CaptureDestinationGPUTraceDocument);
  descriptor->setOutputURL(url);
  NS::Error* error = nullptr;
  if (!MTL::CaptureManager::sharedCaptureManager()->startCapture(descriptor.get(), &error)) {
    throw Error("capture: " + text_of(error));
  }
  captured.set_capturing(true);
}

void Device::end_capture() {
  const std::lock_guard lock(mutex_);
  if (!queue_ || !queue_->set_capturing(false)) return;
  const AutoreleasePool pool;
  MTL::CaptureManager::sharedCaptureManager()->stopCapture();
}

}  // namespace metalcore::driver::metal
