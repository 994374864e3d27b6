#include "drivers/cuda/program.h"

#include <cstdlib>
#include <sstream>

#include "drivers/cuda/log.h"
#include "drivers/disk_cache.h"
#include "metalcore/error.h"
#include "msl/embedded.h"

namespace metalcore::driver::cuda {
namespace {

std::string kernel_file(const std::string& name) {
  return "\n#line 1 \"<metal_stdlib>/cuda/" + name + "\"\n" +
         std::string(msl::find_embedded("drivers/cuda/kernel/" + name)->text);
}

std::string define(const std::string& name, std::uint64_t value) {
  return "#define " + name + " " + std::to_string(value) + "\n";
}

// The name that NVIDIA's profilers show.
std::string entry_name_for(const std::string& kernel) {
  std::string name = "msl_" + kernel;
  for (char& c : name) {
    if (!(c >= '0' && c <= '9') && !(c >= 'a' && c <= 'z') && !(c >= 'A' && c <= 'Z')) c = '_';
  }
  return name;
}

std::string with_matrices(std::string code) {
  constexpr std::string_view kMarker = "\nMC_TARGET_MATRIX\n";
  const std::size_t at = code.find(kMarker);
  if (at == std::string::npos) return code;
  const bool visible = code.find("thread_elements", at) != std::string::npos;
  return code.replace(
      at, kMarker.size(),
      "\n" + define("MC_MATRIX_ELEMENTS_ARE_VISIBLE", visible) + kernel_file("matrix.h"));
}

}  // namespace

std::vector<std::uint64_t> Binary::facts() const { return cubin.words("mc_facts"); }

std::vector<std::uint32_t> Binary::capacities() const {
  const std::vector<std::uint64_t> words = cubin.words("mc_capacities");
  return {words.begin() + 1, words.end()};
}

Program::Program(const Target& target, std::string kernel, msl::Lowered lowered, bool fast_math)
    : target_(target),
      kernel_(std::move(kernel)),
      entry_name_(entry_name_for(kernel_)),
      lowered_(std::move(lowered)),
      fast_math_(fast_math) {}

std::string Program::entry_point(const Signature& signature, std::uint32_t threads) const {
  std::string parameters, addresses, capacities;
  for (std::size_t slot = 0; slot < lowered_.parameters.size(); ++slot) {
    const Parameter& parameter = lowered_.parameters[slot];
    const std::string name = "p" + std::to_string(slot);
    std::string capacity = "0";
    if (!signature.capacities.empty()) {
      capacity = std::to_string(signature.capacities[slot]);
    } else if (parameter.reference && !parameter.writable &&
               parameter.space != AddressSpace::threadgroup) {
      capacity = "kLikelyCapacity<" + std::to_string(slot) + ">";
    }
    if (parameter.space == AddressSpace::threadgroup) {
      parameters += ", uint ";
    } else if (capacity != "0") {
      parameters += ", const __grid_constant__ BytesOrPointer<" + capacity + ">::type ";
    } else if (parameter.writable || signature.aliased) {
      // Never restricted: the compiler would then move its loads across barriers.
      parameters += ", void* ";
    } else {
      parameters += ", const void* __restrict__ ";
    }
    parameters += name;
    addresses += "address_of(" + name + "), ";
    capacities += ", " + capacity;
  }
  const auto boolean = [](bool value) { return std::string(value ? "true" : "false"); };
  return "namespace mc_target {\nextern \"C\" {\n"
         "__device__ Facts mc_facts = copy_facts();\n"
         "__device__ ulong mc_movable = MC_MOVABLE_THREADGROUP_VARIABLES;\n"
         "__device__ ulong mc_capacities[] = {0" +
         capacities +
         "};\n"
         "__global__ void __launch_bounds__(" +
         (threads ? std::to_string(threads) : "Kernel::max_threads") + ") " + entry_name_ +
         "(const __grid_constant__ Geometry geometry" + parameters +
         ") {\n"
         "  follow_previous_kernel();\n"
         "  Thread<" +
         boolean(signature.folded) + ", " + boolean(lowered_.synchronizes) +
         "> thread(geometry);\n"
         "  if (thread.locate()) Kernel::run(thread, Arguments{{" +
         addresses + "}});\n}\n}\n}\n";
}

std::vector<std::string> Program::options() const {
  std::vector<std::string> options = {
      lowered_.designates ? "--std=c++20" : "--std=c++17", "--device-as-default-execution-space",
      "--disable-warnings", "--gpu-architecture=sm_" + std::to_string(target_.architecture)};
  if (lowered_.contraction == msl::Contraction::off) options.push_back("--fmad=false");
  // Not --use_fast_math, which would also replace the functions of metal::precise.
  if (fast_math_ || target_.like_apple_gpu) options.push_back("--ftz=true");
  if (fast_math_) options.insert(options.end(), {"--prec-div=false", "--prec-sqrt=false"});
  const char* const extra = std::getenv("METALCORE_NVRTC_OPTIONS");
  std::istringstream words(extra ? extra : "");
  for (std::string word; words >> word;) options.push_back(word);
  return options;
}

Binary Program::build(const Signature& signature, std::uint32_t threads) const {
  const std::string source = signature.formats + define("MC_LOG_WORDS", Log::kWords) +
                             kernel_file("primitives.h") + kernel_file("tensor_cores.h") +
                             kernel_file("geometry.h") + with_matrices(lowered_.code) +
                             kernel_file("entry.h") + entry_point(signature, threads);
  const std::vector<std::string> flags = options();
  std::string joined;
  for (const std::string& flag : flags) joined += flag + " ";
  const std::string key = disk_cache::key({target_.compiler.identity(), joined, source});

  std::optional<std::string> image = disk_cache::load(key);
  if (!image) {
    const auto compile = [&](bool movable) {
      return target_.compiler.compile(define("MC_MOVABLE_THREADGROUP_VARIABLES", movable) + source,
                                      flags);
    };
    Compiler::Output output = compile(false);
    if (output.cubin.empty() && output.log.find("too much shared data") != std::string::npos) {
      output = compile(true);
    }
    if (output.cubin.empty()) throw CompileError(msl::explain_diagnostics(kernel_, output.log));
    disk_cache::store(key, output.cubin);
    image = std::move(output.cubin);
  }

  Cubin cubin(std::move(*image));
  const std::uint64_t variables = cubin.place_threadgroup_variables();
  if (variables > target_.max_threadgroup_memory) {
    throw CompileError("kernel '" + kernel_ + "' declares " + std::to_string(variables) +
                       " bytes of threadgroup memory; the device has " +
                       std::to_string(target_.max_threadgroup_memory));
  }
  const bool dynamic = cubin.words("mc_movable").at(0) != 0;
  return {std::move(cubin), variables, dynamic};
}

}  // namespace metalcore::driver::cuda
