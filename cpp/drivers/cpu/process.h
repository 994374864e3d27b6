// Running another program, and scratch files for it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace metalcore::driver::cpu {

/// A new folder that only this user can enter, removed with its contents.
class ScratchFolder {
 public:
  /// Throws Error if no temporary folder can be written.
  ScratchFolder();
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  /// Returns the file's path. Throws Error.
  std::filesystem::path write(const char* name, std::string_view bytes) const;
  /// Empty if there is no such file.
  std::string read(const char* name) const;

 private:
  std::filesystem::path path_;
};

/// `name` itself if it has a slash, else its first match on $PATH.
std::optional<std::filesystem::path> find_program(const std::string& name);

struct Finished {
  bool succeeded = false;
  std::string output;  ///< Standard output and standard error.
};

/// Runs `arguments[0]`, a path, with no shell and with `scratch` for its temporary files.
Finished run_program(const std::vector<std::string>& arguments, const ScratchFolder& scratch);

}  // namespace metalcore::driver::cpu
