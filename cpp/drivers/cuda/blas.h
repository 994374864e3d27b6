// The `vendor_gemm` feature: cuBLAS, found at run time.
#pragma once

#include "drivers/cuda/allocation.h"

namespace metalcore::driver::cuda {

/// Serialised with `Device::submit`, and used inside a scope.
class Blas {
 public:
  /// Whether cuBLAS loads and $METALCORE_VENDOR_GEMM is not 0. Decided once.
  static bool available();

  explicit Blas(Context& context) : context_(context) {}
  Blas(const Blas&) = delete;
  ~Blas();

  /// Starts a gemm command on the context's stream. Throws Error.
  void enqueue(const CommandList& list, const Command& command);

  /// Adds a gemm command to `graph` as `node`, after `previous` if there is one; or with an
  /// executable, sets that node anew. False if CUDA refuses.
  bool put(const CommandList& list, const Command& command, GraphHandle graph, GraphExec executable,
           const Node* previous, Node& node);

 private:
  void use(Stream stream);
  void multiply(const CommandList& list, const Command& command);

  Context& context_;
  void* handle_ = nullptr;
  Stream in_use_ = nullptr;
  Stream capturing_ = nullptr;
  /// Ours, since cuBLAS would otherwise allocate inside graphs.
  std::unique_ptr<Allocation> workspace_;
};

}  // namespace metalcore::driver::cuda
