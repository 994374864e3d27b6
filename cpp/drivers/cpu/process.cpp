#include "drivers/cpu/process.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <system_error>

#include "drivers/disk_cache.h"
#include "metalcore/error.h"

#ifdef __APPLE__
#include <crt_externs.h>
#define environ (*_NSGetEnviron())
#endif

namespace metalcore::driver::cpu {
namespace {

namespace fs = std::filesystem;

bool is_program(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0;
}

std::vector<char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

ScratchFolder::ScratchFolder() {
  const char* const chosen = std::getenv("TMPDIR");
  for (const fs::path& parent : {fs::path(chosen ? chosen : ""), fs::path("/tmp"),
                                 fs::path("/dev/shm"), disk_cache::directory()}) {
    std::string name = parent / "metalcore-XXXXXX";
    if (!parent.empty() && mkdtemp(name.data())) {
      path_ = fs::absolute(name);
      return;
    }
  }
  throw Error("the CPU driver needs a temporary folder: set TMPDIR to one that is writable");
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path ScratchFolder::write(const char* name, std::string_view bytes) const {
  const fs::path target = path_ / name;
  std::ofstream file(target, std::ios::binary);
  file << bytes;
  file.close();
  if (!file) throw Error("cannot write " + target.string() + ": is the disk full?");
  return target;
}

std::string ScratchFolder::read(const char* name) const {
  std::ostringstream bytes;
  bytes << std::ifstream(path_ / name, std::ios::binary).rdbuf();
  return bytes.str();
}

std::optional<fs::path> find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    return is_program(name) ? std::optional(fs::absolute(name)) : std::nullopt;
  }
  const char* const path = std::getenv("PATH");
  std::istringstream folders(path ? path : "/usr/bin:/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    const fs::path candidate = fs::path(folder) / name;
    if (candidate.is_absolute() && is_program(candidate)) return candidate;
  }
  return std::nullopt;
}

Finished run_program(const std::vector<std::string>& arguments, const ScratchFolder& scratch) {
  std::vector<std::string> variables{"LC_ALL=C", "TMPDIR=" + scratch.path().string()};
  for (char** entry = environ; *entry; ++entry) {
    const std::string_view variable = *entry;
    if (!variable.starts_with("LC_ALL=") && !variable.starts_with("TMPDIR=")) {
      variables.emplace_back(variable);
    }
  }
  const fs::path output = scratch.path() / "output";
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, 0, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, 1, output.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&files, 1, 2);
  // A compiler waits for children of its own, which it cannot if it inherits an ignored SIGCHLD.
  sigset_t defaults;
  sigemptyset(&defaults);
  sigaddset(&defaults, SIGCHLD);
  sigaddset(&defaults, SIGPIPE);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &defaults);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0].c_str(), &files, &attributes,
                                pointers_to(arguments).data(), pointers_to(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error) {
    return {false, "cannot run " + arguments[0] + ": " + std::generic_category().message(error)};
  }

  // Where the process ignores SIGCHLD the wait ends with no status, and the caller's check of what
  // the program made must do.
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  Finished finished{status == 0, scratch.read("output")};
  if (WIFSIGNALED(status)) {
    finished.output += arguments[0] + " was ended by signal " + std::to_string(WTERMSIG(status));
  }
  return finished;
}

}  // namespace metalcore::driver::cpu
