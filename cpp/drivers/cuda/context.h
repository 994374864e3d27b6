// A GPU's primary context, which PyTorch and CuPy use too, and our stream in it.
#pragma once

#include <atomic>
#include <mutex>

#include "drivers/cuda/api.h"

namespace metalcore::driver::cuda {

class Context {
 public:
  /// Makes the context current on this thread, and afterwards restores the one that was. The first
  /// scope creates the context, and only that one can throw.
  class Scope {
   public:
    explicit Scope(Context& context);
    Scope(const Scope&) = delete;
    ~Scope();

   private:
    bool pushed_;
  };

  explicit Context(int device) : device_(device) {}
  ~Context();

  int attribute(DeviceAttribute attribute) const;

  /// Inside a scope.
  ContextHandle handle() const { return handle_; }
  /// Inside a scope. Its work is ordered with that of the legacy default stream.
  Stream stream() const { return stream_; }

 private:
  void start();

  const int device_;
  std::mutex mutex_;
  std::atomic<bool> started_ = false;
  ContextHandle handle_ = nullptr;
  Stream stream_ = nullptr;
};

}  // namespace metalcore::driver::cuda
