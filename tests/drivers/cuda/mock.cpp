// A libcuda.so.1 that runs no kernels. Memory is the host's, copies and fills happen, and every
// launch is written to $MOCK_TRACE as a line of JSON. It takes parameter sizes and register counts
// from the real cubin, and refuses what CUDA would. A kernel named `fault` loses the context.
#include <elf.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "drivers/cuda/api.h"

namespace metalcore::driver::cuda {

struct FunctionObject {
  std::string name;
  std::map<unsigned, unsigned> parameter_sizes;
  unsigned registers = 0;
  int static_memory = 0, dynamic_limit = 48 << 10;
  Address log[2] = {};
};
struct ModuleObject : FunctionObject {};
struct EventObject {
  int busy_queries = 0;
  double milliseconds = 0;
};
struct NodeObject {
  std::string launch;
  CopyParams copy{};
  FillParams fill{};
};
struct GraphObject {
  std::vector<Node> nodes;
};
struct GraphExecObject : GraphObject {};

namespace {

constexpr int kSharedMemory = 227 << 10;
constexpr Result ok = Result::success, invalid = Result::invalid_value;

std::recursive_mutex mutex;
thread_local std::vector<ContextHandle> contexts;
Result fault = ok;
double clock_milliseconds = 0;
std::map<char*, std::size_t> pinned;

int setting(const char* name, int otherwise) {
  const char* value = std::getenv(name);
  return value ? std::atoi(value) : otherwise;
}

void trace(const std::string& call, const std::string& fields = "") {
  static std::FILE* file = std::fopen(std::getenv("MOCK_TRACE"), "a");
  std::fprintf(file, "{\"call\": \"%s\"%s}\n", call.c_str(), fields.c_str());
  std::fflush(file);
}

template <class T>
T read(const char* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

// Records are a format, an attribute, and two bytes that are a length in format 4.
void read_attributes(FunctionObject& function, const char* at, const char* end) {
  for (; at < end; at += 4 + (at[0] == 4 ? read<std::uint16_t>(at + 2) : 0)) {
    const auto ordinal = [&] { return read<std::uint16_t>(at + 8); };
    if (at[1] == 0x17) function.parameter_sizes[ordinal()] = read<std::uint32_t>(at + 12) >> 18;
    if (at[1] == 0x45) function.parameter_sizes[ordinal()] = read<std::uint16_t>(at + 12);
    if (at[1] == 0x2f) function.registers = read<std::uint32_t>(at + 8);
  }
}

unsigned max_threads(Function f) {
  return std::min(1024u, 16384 / ((f->registers + 7) / 8 * 8 * 32) * 128);
}

std::string triple(const unsigned* v) {
  return "[" + std::to_string(v[0]) + "," + std::to_string(v[1]) + "," + std::to_string(v[2]) + "]";
}

Result describe_launch(const KernelParams& p, std::string& text) {
  if (p.grid[0] > 0x7fffffff || p.grid[1] > 65535 || p.grid[2] > 65535 || p.block[2] > 64 ||
      int(p.shared_bytes) > p.function->dynamic_limit) {
    return invalid;
  }
  if (p.block[0] * p.block[1] * p.block[2] > max_threads(p.function)) {
    return Result::launch_out_of_resources;
  }
  text = ", \"name\": \"" + p.function->name + "\", \"grid\": " + triple(p.grid) +
         ", \"block\": " + triple(p.block) + ", \"shared\": " + std::to_string(p.shared_bytes) +
         ", \"registers\": " + std::to_string(p.function->registers) + ", \"arguments\": [";
  for (const auto& [index, size] : p.function->parameter_sizes) {
    text += index ? ",\"" : "\"";
    for (unsigned i = 0; i < size; ++i) {
      const unsigned char byte = static_cast<unsigned char*>(p.arguments[index])[i];
      text += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
    }
    text += '"';
  }
  text += "]";
  return ok;
}

void* at(Address address) { return reinterpret_cast<void*>(address); }

void run(const NodeObject& node) {
  clock_milliseconds += 0.25;
  if (node.copy.width) {
    std::memcpy(at(node.copy.destination.address), at(node.copy.source.address), node.copy.width);
  } else if (node.fill.width) {
    std::memset(at(node.fill.destination), node.fill.value, node.fill.width);
  } else {
    trace("launch", node.launch);
    if (node.launch.find("\"msl_fault\"") != std::string::npos) fault = Result::illegal_address;
  }
}

Result append(Node* out, GraphHandle graph, const Node* after, std::size_t count, NodeObject node) {
  if (count != !graph->nodes.empty() || (count && *after != graph->nodes.back())) return invalid;
  graph->nodes.push_back(*out = new NodeObject(node));
  return ok;
}

bool is_pinned(Address address) {
  const auto next = pinned.upper_bound(static_cast<char*>(at(address)));
  return next != pinned.begin() && at(address) < std::prev(next)->first + std::prev(next)->second;
}

}  // namespace

#define DECLARE(name, ...) extern "C" Result name(__VA_ARGS__);
METALCORE_CUDA_FUNCTIONS(DECLARE)

#define PLAIN(name, parameters, ...) \
  Result name parameters {           \
    __VA_ARGS__;                     \
    return ok;                       \
  }
#define IN_CONTEXT(name, parameters, ...)                                           \
  PLAIN(name, parameters, std::lock_guard lock(mutex);                              \
        if (contexts.empty()) return trace("no context"), static_cast<Result>(201); \
        if (fault != ok) return fault; __VA_ARGS__)

// clang-format off
PLAIN(cuInit, (unsigned), if (setting("MOCK_GPUS", 1) == 0) return Result::no_device)
PLAIN(cuDriverGetVersion, (int* version), *version = setting("MOCK_VERSION", 13000))
PLAIN(cuGetErrorName, (Result r, const char** text), *text = r == Result::illegal_address ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "CUDA_ERROR")
PLAIN(cuGetErrorString, (Result, const char** text), *text = "a mock error")
PLAIN(cuDeviceGetCount, (int* count), *count = setting("MOCK_GPUS", 1))
PLAIN(cuDeviceGet, (int* device, int ordinal), *device = ordinal)
PLAIN(cuDeviceGetName, (char* name, int, int), std::strcpy(name, "Mock H100"))
PLAIN(cuDeviceGetUuid_v2, (Uuid* uuid, int device), for (int i = 0; i < 16; ++i) uuid->bytes[i] = 16 * i + device)
PLAIN(cuDeviceTotalMem_v2, (std::size_t* bytes, int), *bytes = 1 << 30)
PLAIN(cuDeviceGetAttribute, (int* value, DeviceAttribute attribute, int),
      *value = std::map<int, int>{{16, 132}, {75, setting("MOCK_CAPABILITY", 90) / 10}, {76, setting("MOCK_CAPABILITY", 90) % 10}, {97, setting("MOCK_SHARED", kSharedMemory)}, {99, 1}, {113, 1}}.at(int(attribute)))
PLAIN(cuDevicePrimaryCtxRetain, (ContextHandle* context, int device), trace("context"); *context = ContextHandle(at(device + 1)))
PLAIN(cuDevicePrimaryCtxRelease_v2, (int))
PLAIN(cuCtxGetCurrent, (ContextHandle* context), *context = contexts.empty() ? nullptr : contexts.back())
PLAIN(cuCtxPushCurrent_v2, (ContextHandle context), contexts.push_back(context))
PLAIN(cuCtxPopCurrent_v2, (ContextHandle*), contexts.pop_back())

IN_CONTEXT(cuStreamCreate, (Stream* stream, unsigned), *stream = Stream(at(1)))
IN_CONTEXT(cuStreamDestroy_v2, (Stream))
IN_CONTEXT(cuStreamSynchronize, (Stream))
IN_CONTEXT(cuStreamWaitEvent, (Stream, Event, unsigned), trace("wait for event"))
IN_CONTEXT(cuEventCreate, (Event* event, unsigned), trace("event"); *event = new EventObject)
IN_CONTEXT(cuEventDestroy_v2, (Event event), delete event)
IN_CONTEXT(cuEventRecord, (Event event, Stream), trace("record"); *event = {3, clock_milliseconds})
IN_CONTEXT(cuEventQuery, (Event event), if (event->busy_queries-- > 0) return Result::not_ready)
IN_CONTEXT(cuEventElapsedTime, (float* time, Event first, Event second), *time = second->milliseconds - first->milliseconds)

IN_CONTEXT(cuMemAlloc_v2, (Address* address, std::size_t bytes),
           if (bytes > 1 << 28) return Result::out_of_memory;
           *address = Address(std::aligned_alloc(256, (bytes + 255) / 256 * 256)))
IN_CONTEXT(cuMemFree_v2, (Address address), std::free(at(address)))
IN_CONTEXT(cuMemHostAlloc, (void** host, std::size_t bytes, unsigned),
           *host = std::aligned_alloc(256, (bytes + 255) / 256 * 256);
           pinned[static_cast<char*>(*host)] = bytes)
IN_CONTEXT(cuMemFreeHost, (void* host), pinned.erase(static_cast<char*>(host)); std::free(host))
IN_CONTEXT(cuMemHostRegister_v2, (void* host, std::size_t bytes, unsigned),
           if (is_pinned(Address(host)) || is_pinned(Address(host) + bytes - 1)) return invalid;
           trace("pin"); pinned[static_cast<char*>(host)] = bytes)
IN_CONTEXT(cuMemHostUnregister, (void* host), trace("unpin"); pinned.erase(static_cast<char*>(host)))
IN_CONTEXT(cuMemHostGetDevicePointer_v2, (Address* address, void* host, unsigned),
           if (!is_pinned(*address = Address(host))) return invalid)
IN_CONTEXT(cuMemcpyAsync, (Address to, Address from, std::size_t bytes, Stream), std::memcpy(at(to), at(from), bytes))
IN_CONTEXT(cuMemcpyHtoDAsync_v2, (Address to, const void* from, std::size_t bytes, Stream), std::memcpy(at(to), from, bytes))
IN_CONTEXT(cuMemsetD8Async, (Address to, unsigned char byte, std::size_t bytes, Stream), std::memset(at(to), byte, bytes))

IN_CONTEXT(cuModuleLoadData, (Module* module, const void* data),
  trace("load");
  *module = new ModuleObject;
  const char* image = static_cast<const char*>(data);
  const auto header = read<Elf64_Ehdr>(image);
  const auto section = [&](int i) { return read<Elf64_Shdr>(image + header.e_shoff + i * header.e_shentsize); };
  for (int i = 0; i < header.e_shnum; ++i) {
    const Elf64_Shdr s = section(i);
    const std::string name = image + section(header.e_shstrndx).sh_offset + s.sh_name;
    if (name.starts_with(".nv.info")) read_attributes(**module, image + s.sh_offset, image + s.sh_offset + s.sh_size);
    if (name.starts_with(".text.")) (*module)->name = name.substr(6);
    // CUDA reserves the first KiB.
    if (name.starts_with(".nv.shared.msl_")) (*module)->static_memory = s.sh_size - 1024;
  })
IN_CONTEXT(cuModuleUnload, (Module module), delete module)
IN_CONTEXT(cuModuleGetFunction, (Function* function, Module module, const char* name), if (module->name != name) return invalid; *function = module)
IN_CONTEXT(cuModuleGetGlobal_v2, (Address* address, std::size_t*, Module module, const char*), *address = Address(module->log))
IN_CONTEXT(cuFuncGetAttribute, (int* value, FunctionAttribute attribute, Function function),
           *value = attribute == FunctionAttribute::max_threads ? max_threads(function) : function->static_memory)
IN_CONTEXT(cuFuncSetAttribute, (Function function, FunctionAttribute, int value),
           if (value + function->static_memory > kSharedMemory) return invalid;
           function->dynamic_limit = value)
IN_CONTEXT(cuLaunchKernelEx, (const LaunchConfig* config, Function function, void** arguments, void**),
           const auto [gx, gy, gz] = config->grid; const auto [bx, by, bz] = config->block;
           if (config->attribute_count) trace("chain");
           NodeObject node;
           const Result result = describe_launch({function, {gx, gy, gz}, {bx, by, bz}, config->shared_bytes, arguments}, node.launch);
           if (result != ok) return result;
           run(node))

IN_CONTEXT(cuGraphCreate, (GraphHandle* graph, unsigned), *graph = new GraphObject)
IN_CONTEXT(cuGraphDestroy, (GraphHandle graph), for (Node node : graph->nodes) delete node; delete graph)
IN_CONTEXT(cuGraphAddKernelNode_v2, (Node* out, GraphHandle graph, const Node* after, std::size_t count, const KernelParams* params),
           NodeObject node;
           return describe_launch(*params, node.launch) == ok ? append(out, graph, after, count, node) : invalid)
IN_CONTEXT(cuGraphAddMemcpyNode, (Node* out, GraphHandle graph, const Node* after, std::size_t count, const CopyParams* params, ContextHandle),
           return append(out, graph, after, count, {.copy = *params}))
IN_CONTEXT(cuGraphAddMemsetNode, (Node* out, GraphHandle graph, const Node* after, std::size_t count, const FillParams* params, ContextHandle),
           return append(out, graph, after, count, {.fill = *params}))
IN_CONTEXT(cuGraphInstantiateWithFlags, (GraphExec* executable, GraphHandle graph, unsigned long long),
           trace("instantiate"); *executable = new GraphExecObject{*graph})
IN_CONTEXT(cuGraphExecDestroy, (GraphExec executable), delete executable)
IN_CONTEXT(cuGraphExecKernelNodeSetParams_v2, (GraphExec, Node node, const KernelParams* params), return describe_launch(*params, node->launch))
IN_CONTEXT(cuGraphExecMemcpyNodeSetParams, (GraphExec, Node node, const CopyParams* params, ContextHandle),
           if (is_pinned(params->source.address) != is_pinned(node->copy.source.address)) return invalid;
           node->copy = *params)
IN_CONTEXT(cuGraphExecMemsetNodeSetParams, (GraphExec, Node node, const FillParams* params, ContextHandle), node->fill = *params)
IN_CONTEXT(cuGraphLaunch, (GraphExec executable, Stream), trace("replay"); for (Node node : executable->nodes) run(*node))
// clang-format on

}  // namespace metalcore::driver::cuda
