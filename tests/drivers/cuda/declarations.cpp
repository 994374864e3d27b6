// Compiles only if our declarations of CUDA's driver API agree with cuda.h.
#include <cuda.h>

#include <type_traits>

#include "drivers/cuda/api.h"

using namespace metalcore::driver::cuda;

template <class Ours, class Theirs>
constexpr bool alike() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    using A = std::remove_pointer_t<Ours>;
    using B = std::remove_pointer_t<Theirs>;
    if constexpr (requires { sizeof(A); } || requires { sizeof(B); }) return alike<A, B>();
    return true;
  } else {
    return sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs> &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
  }
}

template <class... Ours, class... Theirs>
constexpr bool alike(Result (*)(Ours...), CUresult (*)(Theirs...)) {
  return (alike<Ours, Theirs>() && ...);
}

#define CHECK(name, ...) static_assert(alike(decltype(Api::name){}, decltype(&::name){}), #name);
METALCORE_CUDA_FUNCTIONS(CHECK)

#define SAME(ours, theirs) static_assert(int(ours) == int(theirs))
SAME(Result::invalid_value, CUDA_ERROR_INVALID_VALUE);
SAME(Result::out_of_memory, CUDA_ERROR_OUT_OF_MEMORY);
SAME(Result::no_device, CUDA_ERROR_NO_DEVICE);
SAME(Result::ecc_uncorrectable, CUDA_ERROR_ECC_UNCORRECTABLE);
SAME(Result::not_ready, CUDA_ERROR_NOT_READY);
SAME(Result::illegal_address, CUDA_ERROR_ILLEGAL_ADDRESS);
SAME(Result::launch_out_of_resources, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
SAME(Result::launch_timeout, CUDA_ERROR_LAUNCH_TIMEOUT);
SAME(Result::assertion, CUDA_ERROR_ASSERT);
SAME(Result::hardware_stack_error, CUDA_ERROR_HARDWARE_STACK_ERROR);
SAME(Result::launch_failed, CUDA_ERROR_LAUNCH_FAILED);
SAME(DeviceAttribute::multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
SAME(DeviceAttribute::capability_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
SAME(DeviceAttribute::capability_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
SAME(DeviceAttribute::max_shared_memory, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
SAME(DeviceAttribute::host_register, CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED);
SAME(DeviceAttribute::read_only_host_register,
     CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED);
SAME(FunctionAttribute::max_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
SAME(FunctionAttribute::static_shared_memory, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
SAME(FunctionAttribute::max_dynamic_shared_memory, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
SAME(kHostPortableAndMapped, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
SAME(kHostPortableAndMapped, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
SAME(kHostRegisterReadOnly, CU_MEMHOSTREGISTER_READ_ONLY);
SAME(kEventWithoutTiming, CU_EVENT_DISABLE_TIMING);
SAME(kUnifiedMemory, CU_MEMORYTYPE_UNIFIED);
SAME(offsetof(KernelParams, block), offsetof(CUDA_KERNEL_NODE_PARAMS, blockDimX));
SAME(offsetof(KernelParams, shared_bytes), offsetof(CUDA_KERNEL_NODE_PARAMS, sharedMemBytes));
SAME(offsetof(KernelParams, arguments), offsetof(CUDA_KERNEL_NODE_PARAMS, kernelParams));
SAME(ChainAttribute{}.id, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
SAME(offsetof(ChainAttribute, allowed), offsetof(CUlaunchAttribute, value));
SAME(sizeof(ChainAttribute), sizeof(CUlaunchAttribute));
SAME(offsetof(LaunchConfig, attribute_count), offsetof(CUlaunchConfig, numAttrs));
#if CUDA_VERSION >= 12030
CHECK(cuGraphAddDependencies_v2)
SAME(ChainEdge{}.from_port, CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC);
SAME(ChainEdge{}.type, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC);
#endif
SAME(offsetof(CopyParams, source.memory_type), offsetof(CUDA_MEMCPY3D, srcMemoryType));
SAME(offsetof(CopyParams, source.address), offsetof(CUDA_MEMCPY3D, srcDevice));
SAME(offsetof(CopyParams, destination.address), offsetof(CUDA_MEMCPY3D, dstDevice));
SAME(offsetof(CopyParams, width), offsetof(CUDA_MEMCPY3D, WidthInBytes));
SAME(offsetof(FillParams, value), offsetof(CUDA_MEMSET_NODE_PARAMS, value));
SAME(offsetof(FillParams, width), offsetof(CUDA_MEMSET_NODE_PARAMS, width));
