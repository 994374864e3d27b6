// NVIDIA's libraries are found at run time, so that one build serves machines without them.
#pragma once

#include <dlfcn.h>

#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

namespace metalcore::driver::cuda {

/// The files that an environment variable lists, with colons between them.
inline std::vector<std::string> files_in(const char* variable) {
  const char* const value = std::getenv(variable);
  std::istringstream list(value ? value : "");
  std::vector<std::string> files;
  for (std::string file; std::getline(list, file, ':');) {
    if (!file.empty()) files.push_back(file);
  }
  return files;
}

/// Stays loaded for the life of the process: these libraries keep threads and exit handlers.
class SharedLibrary {
 public:
  explicit SharedLibrary(const std::string& path) : handle_(dlopen(path.c_str(), RTLD_LAZY)) {
    if (!handle_) problem_ = dlerror();
  }

  template <class Function>
  void bind(Function*& function, const char* name) {
    function = handle_ ? reinterpret_cast<Function*>(dlsym(handle_, name)) : nullptr;
    if (!function && problem_.empty()) problem_ = std::string("it has no ") + name;
  }

  bool found() const { return handle_ != nullptr; }
  /// Empty if the library and every function bound so far were found.
  const std::string& problem() const { return problem_; }

 private:
  void* handle_;
  std::string problem_;
};

}  // namespace metalcore::driver::cuda
