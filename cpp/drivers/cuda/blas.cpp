#include "drivers/cuda/blas.h"

#include <cstdlib>
#include <cstring>
#include <optional>

#include "drivers/cuda/shared_library.h"
#include "metalcore/gemm.h"

namespace metalcore::driver::cuda {
namespace {

// From cublas_api.h, library_types.h and cuda.h.
enum DataType : int { kFloat32 = 0, kFloat64 = 1, kFloat16 = 2, kBfloat16 = 14 };
constexpr int kCompute32 = 68, kCompute64 = 70, kDefaultAlgorithm = -1;
constexpr int kNoReducedPrecisionReduction = 16;
constexpr int kMajorVersion = 0;
constexpr unsigned kNonBlockingStream = 1;
constexpr int kRelaxedCapture = 2;

constexpr std::uint64_t kWorkspaceBytes = 32 << 20;  // What NVIDIA advises for Hopper.

struct Functions {
  int (*property)(int, int*);
  const char* (*describe)(int);
  int (*create)(void**);
  int (*destroy)(void*);
  int (*set_stream)(void*, Stream);
  int (*set_workspace)(void*, Address, std::size_t);
  int (*set_math_mode)(void*, int);
  int (*gemm)(void*, int, int, int, int, int, const void*, Address, DataType, int, Address,
              DataType, int, const void*, Address, DataType, int, int, int);
  int (*batched_gemm)(void*, int, int, int, int, int, const void*, Address, DataType, int,
                      long long, Address, DataType, int, long long, const void*, Address, DataType,
                      int, long long, int, int, int);

  Result (*begin_capture)(Stream, int);
  Result (*end_capture)(Stream, GraphHandle*);
  Result (*add_child)(Node*, GraphHandle, const Node*, std::size_t, GraphHandle);
  Result (*set_child)(GraphExec, Node, GraphHandle);
};

std::optional<Functions> load_cublas(const std::string& path) {
  Functions f{};
  SharedLibrary library(path), driver("libcuda.so.1");
  library.bind(f.property, "cublasGetProperty");
  library.bind(f.describe, "cublasGetStatusString");
  library.bind(f.create, "cublasCreate_v2");
  library.bind(f.destroy, "cublasDestroy_v2");
  library.bind(f.set_stream, "cublasSetStream_v2");
  library.bind(f.set_workspace, "cublasSetWorkspace_v2");
  library.bind(f.set_math_mode, "cublasSetMathMode");
  library.bind(f.gemm, "cublasGemmEx");
  library.bind(f.batched_gemm, "cublasGemmStridedBatchedEx");
  driver.bind(f.begin_capture, "cuStreamBeginCapture_v2");
  driver.bind(f.end_capture, "cuStreamEndCapture");
  driver.bind(f.add_child, "cuGraphAddChildGraphNode");
  driver.bind(f.set_child, "cuGraphExecChildGraphNodeSetParams");
  int major = 0;
  if (!library.problem().empty() || !driver.problem().empty() ||
      f.property(kMajorVersion, &major) != 0 || major > api.version / 1000) {
    return std::nullopt;
  }
  return f;
}

std::optional<Functions> find_cublas() {
  const char* wanted = std::getenv("METALCORE_VENDOR_GEMM");
  if (wanted && std::string_view(wanted) == "0") return std::nullopt;
  for (const std::string& chosen : files_in("METALCORE_CUBLAS")) {
    if (const auto functions = load_cublas(chosen)) return functions;
  }
  for (const char* name : {"libcublas.so.13", "libcublas.so.12"}) {
    for (const std::string folder : {"", "/usr/local/cuda/lib64/", "/opt/cuda/lib64/"}) {
      if (const auto functions = load_cublas(folder + name)) return functions;
    }
  }
  return std::nullopt;
}

const std::optional<Functions>& cublas() {
  static const std::optional<Functions> functions = find_cublas();
  return functions;
}

void require(int status, const char* action) {
  if (status == 0) return;
  throw Error(std::string("cuBLAS could not ") + action + ": " + cublas()->describe(status) +
              ". METALCORE_VENDOR_GEMM=0 does without it.");
}

DataType type_of(Scalar scalar) {
  if (scalar == Scalar::float16) return kFloat16;
  if (scalar == Scalar::bfloat16) return kBfloat16;
  return scalar == Scalar::float32 ? kFloat32 : kFloat64;
}

}  // namespace

bool Blas::available() { return cublas().has_value(); }

Blas::~Blas() {
  if (!handle_) return;
  Context::Scope scope(context_);
  cublas()->destroy(handle_);
  if (capturing_) api.cuStreamDestroy_v2(capturing_);
}

void Blas::use(Stream stream) {
  if (stream == in_use_) return;
  if (!workspace_) workspace_ = allocate_or_throw(context_, kWorkspaceBytes, Storage::private_);
  if (!handle_) require(cublas()->create(&handle_), "start");
  require(cublas()->set_math_mode(handle_, kNoReducedPrecisionReduction), "set its precision");
  require(cublas()->set_stream(handle_, stream), "use our stream");
  require(cublas()->set_workspace(handle_, workspace_->address, kWorkspaceBytes),
          "use our workspace");
  in_use_ = stream;
}

// cuBLAS is column-major, so it is asked for the transpose: right' * left'.
void Blas::multiply(const CommandList& list, const Command& command) {
  const std::span<const Binding> bindings = list.bindings_of(command);
  Gemm gemm;
  std::memcpy(&gemm, list.bytes.data() + bindings[3].offset, sizeof gemm);
  static constexpr float kFloats[] = {1, 0};
  static constexpr double kDoubles[] = {1, 0};
  const bool wide = gemm.element == Scalar::float64;
  const void* one = wide ? static_cast<const void*>(&kDoubles[0]) : &kFloats[0];
  const void* zero = wide ? static_cast<const void*>(&kDoubles[1]) : &kFloats[1];
  const int compute = wide ? kCompute64 : kCompute32;
  const DataType element = type_of(gemm.element), result = type_of(gemm.result);
  const Address left = address_of(bindings[0]), right = address_of(bindings[1]),
                out = address_of(bindings[2]);
  require(gemm.batches == 1
              ? cublas()->gemm(handle_, gemm.right.transposed, gemm.left.transposed, gemm.columns,
                               gemm.rows, gemm.depth, one, right, element, gemm.right.pitch, left,
                               element, gemm.left.pitch, zero, out, result, gemm.columns, compute,
                               kDefaultAlgorithm)
              : cublas()->batched_gemm(handle_, gemm.right.transposed, gemm.left.transposed,
                                       gemm.columns, gemm.rows, gemm.depth, one, right, element,
                                       gemm.right.pitch, gemm.right.batch_stride, left, element,
                                       gemm.left.pitch, gemm.left.batch_stride, zero, out, result,
                                       gemm.columns, gemm.rows * gemm.columns, gemm.batches,
                                       compute, kDefaultAlgorithm),
          "multiply");
}

void Blas::enqueue(const CommandList& list, const Command& command) {
  use(context_.stream());
  multiply(list, command);
}

// Capturing the context's own stream would break other threads' work on the default stream.
bool Blas::put(const CommandList& list, const Command& command, GraphHandle graph,
               GraphExec executable, const Node* previous, Node& node) {
  GraphHandle child = nullptr;
  bool whole = false, begun = false;
  try {
    if (!capturing_) check(api.cuStreamCreate(&capturing_, kNonBlockingStream), "create a stream");
    use(capturing_);
    check(cublas()->begin_capture(capturing_, kRelaxedCapture), "capture a product");
    begun = true;
    multiply(list, command);
    whole = true;
  } catch (const Error&) {
    // The list is then submitted command by command, which reports the error.
  }
  if (begun && cublas()->end_capture(capturing_, &child) != Result::success) whole = false;
  whole = whole && (executable ? cublas()->set_child(executable, node, child)
                               : cublas()->add_child(&node, graph, previous, previous != nullptr,
                                                     child)) == Result::success;
  if (child) api.cuGraphDestroy(child);
  return whole;
}

}  // namespace metalcore::driver::cuda
