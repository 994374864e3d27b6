// The part of CUDA's driver API that we use, declared here so that the build needs no toolkit.
// tests/drivers/cuda/declarations.cpp checks it against cuda.h.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace metalcore::driver::cuda {

using Address = unsigned long long;
using ContextHandle = struct ContextObject*;
using Event = struct EventObject*;
using Function = struct FunctionObject*;
using GraphExec = struct GraphExecObject*;
using GraphHandle = struct GraphObject*;
using Module = struct ModuleObject*;
using Node = struct NodeObject*;
using Stream = struct StreamObject*;

enum class Result : int {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  no_device = 100,
  ecc_uncorrectable = 214,
  not_ready = 600,
  illegal_address = 700,
  launch_out_of_resources = 701,
  launch_timeout = 702,
  assertion = 710,
  hardware_stack_error = 714,
  launch_failed = 719,
};

enum class DeviceAttribute : int {
  multiprocessors = 16,
  capability_major = 75,
  capability_minor = 76,
  max_shared_memory = 97,
  host_register = 99,
  read_only_host_register = 113,
};

enum class FunctionAttribute : int {
  max_threads = 0,
  static_shared_memory = 1,
  max_dynamic_shared_memory = 8,
};

inline constexpr unsigned kHostPortableAndMapped = 3;
inline constexpr unsigned kHostRegisterReadOnly = 8;
inline constexpr unsigned kEventWithoutTiming = 2;
inline constexpr int kUnifiedMemory = 4;

struct Uuid {
  unsigned char bytes[16];
};

struct KernelParams {
  Function function;
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  void** arguments;
  void** extra;
  void* kernel;
  ContextHandle context;
};

/// An edge between kernels that lets the second start early: see `follow_previous_kernel`.
struct ChainEdge {
  unsigned char from_port = 1, to_port = 0, type = 1, reserved[5] = {};
};

/// The same, for a launch in a stream.
struct ChainAttribute {
  int id = 6;
  alignas(8) int allowed = 1;
  char rest[60] = {};
};

struct LaunchConfig {
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  Stream stream;
  ChainAttribute* attributes;
  unsigned attribute_count;
};

struct CopyParams {
  struct Side {
    std::size_t x, y, z, level;
    int memory_type;
    void* host;
    Address address;
    void* array;
    void* reserved;
    std::size_t pitch, height;
  };
  Side source, destination;
  std::size_t width, height, depth;
};

struct FillParams {
  Address destination;
  std::size_t pitch;
  unsigned value, element_size;
  std::size_t width, height;
};

// clang-format off
#define METALCORE_CUDA_FUNCTIONS(X)                                                                \
  X(cuInit, unsigned)                                                                              \
  X(cuDriverGetVersion, int*)                                                                      \
  X(cuGetErrorName, Result, const char**)                                                          \
  X(cuGetErrorString, Result, const char**)                                                        \
  X(cuDeviceGetCount, int*)                                                                        \
  X(cuDeviceGet, int*, int)                                                                        \
  X(cuDeviceGetName, char*, int, int)                                                              \
  X(cuDeviceGetUuid_v2, Uuid*, int)                                                                \
  X(cuDeviceTotalMem_v2, std::size_t*, int)                                                        \
  X(cuDeviceGetAttribute, int*, DeviceAttribute, int)                                              \
  X(cuDevicePrimaryCtxRetain, ContextHandle*, int)                                                 \
  X(cuDevicePrimaryCtxRelease_v2, int)                                                             \
  X(cuCtxGetCurrent, ContextHandle*)                                                               \
  X(cuCtxPushCurrent_v2, ContextHandle)                                                            \
  X(cuCtxPopCurrent_v2, ContextHandle*)                                                            \
  X(cuStreamCreate, Stream*, unsigned)                                                             \
  X(cuStreamDestroy_v2, Stream)                                                                    \
  X(cuStreamSynchronize, Stream)                                                                   \
  X(cuStreamWaitEvent, Stream, Event, unsigned)                                                    \
  X(cuEventCreate, Event*, unsigned)                                                               \
  X(cuEventDestroy_v2, Event)                                                                      \
  X(cuEventRecord, Event, Stream)                                                                  \
  X(cuEventQuery, Event)                                                                           \
  X(cuEventElapsedTime, float*, Event, Event)                                                      \
  X(cuMemAlloc_v2, Address*, std::size_t)                                                          \
  X(cuMemFree_v2, Address)                                                                         \
  X(cuMemHostAlloc, void**, std::size_t, unsigned)                                                 \
  X(cuMemFreeHost, void*)                                                                          \
  X(cuMemHostRegister_v2, void*, std::size_t, unsigned)                                            \
  X(cuMemHostUnregister, void*)                                                                    \
  X(cuMemHostGetDevicePointer_v2, Address*, void*, unsigned)                                       \
  X(cuMemcpyAsync, Address, Address, std::size_t, Stream)                                          \
  X(cuMemcpyHtoDAsync_v2, Address, const void*, std::size_t, Stream)                               \
  X(cuMemsetD8Async, Address, unsigned char, std::size_t, Stream)                                  \
  X(cuModuleLoadData, Module*, const void*)                                                        \
  X(cuModuleUnload, Module)                                                                        \
  X(cuModuleGetFunction, Function*, Module, const char*)                                           \
  X(cuModuleGetGlobal_v2, Address*, std::size_t*, Module, const char*)                             \
  X(cuFuncGetAttribute, int*, FunctionAttribute, Function)                                         \
  X(cuFuncSetAttribute, Function, FunctionAttribute, int)                                          \
  X(cuLaunchKernelEx, const LaunchConfig*, Function, void**, void**)                               \
  X(cuGraphCreate, GraphHandle*, unsigned)                                                         \
  X(cuGraphDestroy, GraphHandle)                                                                   \
  X(cuGraphAddKernelNode_v2, Node*, GraphHandle, const Node*, std::size_t, const KernelParams*)    \
  X(cuGraphAddMemcpyNode, Node*, GraphHandle, const Node*, std::size_t, const CopyParams*,         \
    ContextHandle)                                                                                 \
  X(cuGraphAddMemsetNode, Node*, GraphHandle, const Node*, std::size_t, const FillParams*,         \
    ContextHandle)                                                                                 \
  X(cuGraphInstantiateWithFlags, GraphExec*, GraphHandle, unsigned long long)                      \
  X(cuGraphExecDestroy, GraphExec)                                                                 \
  X(cuGraphExecKernelNodeSetParams_v2, GraphExec, Node, const KernelParams*)                       \
  X(cuGraphExecMemcpyNodeSetParams, GraphExec, Node, const CopyParams*, ContextHandle)             \
  X(cuGraphExecMemsetNodeSetParams, GraphExec, Node, const FillParams*, ContextHandle)             \
  X(cuGraphLaunch, GraphExec, Stream)
// clang-format on

struct Api {
#define METALCORE_DECLARE(name, ...) Result (*name)(__VA_ARGS__) = nullptr;
  METALCORE_CUDA_FUNCTIONS(METALCORE_DECLARE)
#undef METALCORE_DECLARE
  /// Null before CUDA 12.3.
  Result (*cuGraphAddDependencies_v2)(GraphHandle, const Node*, const Node*, const ChainEdge*,
                                      std::size_t) = nullptr;
  int version = 0;  ///< 13000 for CUDA 13.0.
};

/// Filled in once `start_api` has succeeded.
extern const Api& api;

/// Loads and initialises the driver on the first call. Returns why it cannot be used, or nothing.
std::string start_api();

/// Such as `out of memory (CUDA_ERROR_OUT_OF_MEMORY)`.
std::string describe(Result result);

/// Whether it is a fault on the device, after which every call in the process fails the same way.
bool loses_context(Result result);

inline constexpr std::string_view kContextLost =
    "CUDA cannot recover from that: this device and its private buffers are lost until the process "
    "restarts.";

/// Throws an Error that says `CUDA could not <action>`, and why.
[[noreturn]] void fail(Result result, std::string_view action);

inline void check(Result result, std::string_view action) {
  if (result != Result::success) fail(result, action);
}

}  // namespace metalcore::driver::cuda
