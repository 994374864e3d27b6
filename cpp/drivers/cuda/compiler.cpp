#include "drivers/cuda/compiler.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "drivers/cuda/shared_library.h"
#include "metalcore/error.h"

namespace metalcore::driver::cuda {
namespace {

namespace fs = std::filesystem;

constexpr int kOldestNvrtc = 1201;
constexpr int kFirstWithOwnCache = 1209;
constexpr int kKnownMajors[] = {13, 12};

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

std::vector<std::string> usual_places() {
  std::vector<fs::path> folders = {""};
  for (const std::string& root :
       {variable("CUDA_HOME"), variable("CUDA_PATH"), variable("CONDA_PREFIX"),
        std::string("/usr/local/cuda"), std::string("/opt/cuda")}) {
    if (root.empty()) continue;
    folders.push_back(fs::path(root) / "lib64");
    folders.push_back(fs::path(root) / "lib");
  }
  std::vector<std::string> places;
  for (int major : kKnownMajors) {
    for (const fs::path& folder : folders) {
      places.push_back(folder / ("libnvrtc.so." + std::to_string(major)));
    }
  }
  return places;
}

constexpr const char* kAbsent = "it was not found";

}  // namespace

std::optional<Compiler> Compiler::find(int newest_major, std::string& why_none) {
  const std::vector<std::string> chosen = files_in("METALCORE_NVRTC");
  std::vector<std::string> places = usual_places();
  places.insert(places.begin(), chosen.begin(), chosen.end());

  std::string refused;
  for (const std::string& place : places) {
    Compiler compiler;
    const std::string problem = compiler.load(place, newest_major);
    if (problem.empty()) return compiler;
    if (refused.empty() && (problem != kAbsent || std::ranges::count(chosen, place))) {
      refused = " (" + place + ": " + problem + ")";
    }
  }
  why_none = "there is no usable NVRTC" + refused + ". Install it with `pip install " +
             (newest_major == 12 ? "nvidia-cuda-nvrtc-cu12" : "nvidia-cuda-nvrtc") +
             "`, or set METALCORE_NVRTC to the path of libnvrtc.so";
  return std::nullopt;
}

std::string Compiler::load(const std::string& path, int newest_major) {
  SharedLibrary library(path);
  std::error_code ignored;
  if (!library.found() && !fs::exists(path, ignored)) return kAbsent;
  int (*get_version)(int*, int*);
  library.bind(get_version, "nvrtcVersion");
  library.bind(create_, "nvrtcCreateProgram");
  library.bind(destroy_, "nvrtcDestroyProgram");
  library.bind(compile_, "nvrtcCompileProgram");
  library.bind(log_size_, "nvrtcGetProgramLogSize");
  library.bind(log_, "nvrtcGetProgramLog");
  library.bind(cubin_size_, "nvrtcGetCUBINSize");
  library.bind(cubin_, "nvrtcGetCUBIN");
  library.bind(error_text_, "nvrtcGetErrorString");
  if (!library.problem().empty()) return library.problem();

  int major = 0, minor = 0;
  get_version(&major, &minor);
  version_ = major * 100 + minor;
  const std::string release = std::to_string(major) + "." + std::to_string(minor);
  if (version_ < kOldestNvrtc) return "it is release " + release + ", and 12.1 or later is needed";
  if (major > newest_major) {
    return "it is release " + release + ", and NVIDIA's driver supports only CUDA " +
           std::to_string(newest_major);
  }

  // NVRTC asks the loader for its builtins by name alone, so load the ones that lie beside it.
  Dl_info where{};
  dladdr(reinterpret_cast<void*>(get_version), &where);
  const fs::path file = where.dli_fname ? where.dli_fname : path;
  const std::string builtins = "libnvrtc-builtins.so." + release;
  if (!SharedLibrary(file.parent_path() / builtins).found() && !SharedLibrary(builtins).found()) {
    return builtins + " is missing";
  }
  // The size tells apart patch releases, which report one version.
  identity_ = "NVRTC " + release + " " + std::to_string(fs::file_size(file, ignored));
  return {};
}

Compiler::Output Compiler::compile(const std::string& source,
                                   std::span<const std::string> options) const {
  std::vector<const char*> arguments;
  for (const std::string& option : options) arguments.push_back(option.c_str());
  // Its cache would repeat ours, and looking in it starts CUDA.
  if (version_ >= kFirstWithOwnCache) arguments.push_back("--no-cache");

  struct Owner {
    const Compiler& compiler;
    Program program = nullptr;
    ~Owner() { compiler.destroy_(&program); }
  } owner{*this};
  if (int status = create_(&owner.program, source.c_str(), "<metalcore>", 0, nullptr, nullptr)) {
    throw CompileError(std::string("NVRTC could not start: ") + error_text_(status));
  }
  const int status = compile_(owner.program, static_cast<int>(arguments.size()), arguments.data());

  Output output;
  std::size_t size = 0;
  if (log_size_(owner.program, &size) == 0 && size > 1) {
    output.log.resize(size);
    log_(owner.program, output.log.data());
    output.log.pop_back();
  }
  if (status == 0 && cubin_size_(owner.program, &size) == 0) {
    output.cubin.resize(size);
    cubin_(owner.program, output.cubin.data());
  } else if (output.log.empty()) {
    output.log = std::string("error: ") + error_text_(status);
  }
  return output;
}

}  // namespace metalcore::driver::cuda
