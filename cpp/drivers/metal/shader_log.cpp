#include "drivers/metal/shader_log.h"

#include <utility>

#include "metalcore/error.h"

namespace metalcore::driver::metal {
namespace {

constexpr NS::Integer kLogBufferBytes = 4 << 20;

}  // namespace

ShaderLog::ShaderLog(MTL::Device& gpu)
    : messages_(std::make_shared<Messages>()), descriptor_(create<MTL::CommandBufferDescriptor>()) {
  const auto settings = create<MTL::LogStateDescriptor>();
  settings->setLevel(MTL::LogLevelDebug);
  settings->setBufferSize(kLogBufferBytes);
  NS::Error* error = nullptr;
  state_ = own(gpu.newLogState(settings.get(), &error));
  if (!state_) throw Error("Metal could not start shader logging: " + text_of(error));

  const std::shared_ptr<Messages> messages = messages_;
  state_->addLogHandler(^(NS::String*, NS::String*, MTL::LogLevel, NS::String* message) {
    const AutoreleasePool pool;
    const std::lock_guard lock(messages->mutex);
    messages->texts.push_back(text_of(message));
  });
  descriptor_->setLogState(state_.get());
}

std::vector<std::string> ShaderLog::take() {
  const std::lock_guard lock(messages_->mutex);
  return std::exchange(messages_->texts, {});
}

}  // namespace metalcore::driver::metal
