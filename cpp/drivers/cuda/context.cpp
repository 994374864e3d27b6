#include "drivers/cuda/context.h"

namespace metalcore::driver::cuda {

Context::Scope::Scope(Context& context) {
  if (!context.started_.load(std::memory_order_acquire)) context.start();
  ContextHandle current = nullptr;
  api.cuCtxGetCurrent(&current);
  pushed_ =
      current != context.handle_ && api.cuCtxPushCurrent_v2(context.handle_) == Result::success;
}

Context::Scope::~Scope() {
  ContextHandle popped;
  if (pushed_) api.cuCtxPopCurrent_v2(&popped);
}

Context::~Context() {
  if (!started_) return;
  {
    Scope scope(*this);
    api.cuStreamDestroy_v2(stream_);
  }
  api.cuDevicePrimaryCtxRelease_v2(device_);
}

int Context::attribute(DeviceAttribute attribute) const {
  int value = 0;
  check(api.cuDeviceGetAttribute(&value, attribute, device_), "describe the GPU");
  return value;
}

void Context::start() {
  std::lock_guard lock(mutex_);
  if (started_) return;
  check(api.cuDevicePrimaryCtxRetain(&handle_, device_), "create a context");
  Result result = api.cuCtxPushCurrent_v2(handle_);
  if (result == Result::success) {
    result = api.cuStreamCreate(&stream_, 0);
    ContextHandle popped;
    api.cuCtxPopCurrent_v2(&popped);
  }
  if (result != Result::success) {
    api.cuDevicePrimaryCtxRelease_v2(device_);
    fail(result, "create a stream");
  }
  started_.store(true, std::memory_order_release);
}

}  // namespace metalcore::driver::cuda
