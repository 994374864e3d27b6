#include "drivers/cpu/compiler.h"

#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <vector>

#include "drivers/cpu/machine.h"
#include "drivers/cpu/process.h"
#include "drivers/disk_cache.h"
#include "metalcore/error.h"
#include "msl/module.h"

namespace metalcore::driver::cpu {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

enum class Family { gcc, clang, zig };

#ifdef __APPLE__
constexpr bool kSeparateSymbols = true;
#else
constexpr bool kSeparateSymbols = false;
#endif

void append_words(Words& words, const std::string& text) {
  std::istringstream stream(text);
  for (std::string word; stream >> word;) words.push_back(word);
}

bool is_zig(const Words& command) { return fs::path(command[0]).filename() == "zig"; }

/// `text` is a program, or else a program and arguments between spaces. Empty if there is none.
Words resolve(const std::string& text) {
  Words command{text};
  if (!find_program(text)) {
    command.clear();
    append_words(command, text);
  }
  const auto program = command.empty() ? std::nullopt : find_program(command[0]);
  if (!program) return {};
  command[0] = *program;
  // `zig c++` would first build its C++ library, which no kernel uses.
  if (is_zig(command)) command = {command[0], "cc"};
  return command;
}

std::string variable(const char* name) {
  const char* const value = std::getenv(name);
  return value ? value : "";
}

Words find_compiler() {
  if (const std::string chosen = variable("METALCORE_CXX"); !chosen.empty()) {
    Words command = resolve(chosen);
    if (command.empty()) {
      throw CompileError("METALCORE_CXX is '" + chosen + "', but there is no such program");
    }
    return command;
  }
  for (const std::string& name :
       Words{variable("CXX"), "clang++", "g++", "c++", variable("METALCORE_ZIG")}) {
    if (Words command = resolve(name); !command.empty()) return command;
  }
  throw CompileError(
      "the CPU driver needs a C++ compiler and found none. Install g++ or clang++, run "
      "`pip install ziglang`, or set METALCORE_CXX to a compiler's path.");
}

/// Changes when any program that the command names is replaced.
std::string identity(const Words& command) {
  std::ostringstream text;
  for (const std::string& word : command) {
    text << word << '\n';
    if (const auto program = find_program(word)) {
      std::error_code error;
      text << fs::canonical(*program, error).string() << ' ' << fs::file_size(*program, error)
           << ' '
           << static_cast<long long>(
                  fs::last_write_time(*program, error).time_since_epoch().count())
           << '\n';
    }
  }
  return text.str();
}

/// A name does not tell: `g++` is clang on a Mac, and `c++` may be either.
Family family_of(Words command, const ScratchFolder& scratch) {
  if (is_zig(command)) return Family::zig;
  const std::string key = disk_cache::key({"cpu compiler version", identity(command)});
  std::optional<std::string> version = disk_cache::load(key);
  if (!version) {
    command.push_back("--version");
    const Finished finished = run_program(command, scratch);
    if (!finished.succeeded) {
      throw CompileError("the C++ compiler " + command[0] + " does not run: " + finished.output);
    }
    disk_cache::store(key, *(version = finished.output));
  }
  return version->find("clang") == std::string::npos ? Family::gcc : Family::clang;
}

std::string flags(Family family, BuildOptions options) {
  // Shaders pun types, overflow integers and spin, whatever C++ says of that.
  std::string text =
      "-std=c++17 -w -pipe -fPIC -shared -fvisibility=hidden -fno-exceptions -fno-rtti "
      "-fno-threadsafe-statics -fno-asynchronous-unwind-tables -fno-stack-protector "
      "-fno-strict-aliasing -fwrapv -fno-finite-loops -fno-delete-null-pointer-checks "
      "-fno-math-errno -fno-trapping-math -fsigned-char ";
  text += options.contract ? "-ffp-contract=fast " : "-ffp-contract=off ";
  // Not -ffast-math: reassociation would undo the range reductions of the math library.
  if (options.fast_math) text += "-freciprocal-math -fno-signed-zeros ";
  if (options.sanitize) {
    text += "-O1 -gdwarf-4 -gz=none -fno-optimize-sibling-calls ";
    text += family == Family::gcc
                ? "-g1 -fsanitize=thread --param=tsan-instrument-func-entry-exit=0 "
                  "-fno-tree-loop-im -fno-tree-sink "
                : "-gline-tables-only -fdebug-compilation-dir=. -Xclang -fsanitize=thread "
                  "-fno-vectorize -fno-slp-vectorize "
                  "-mllvm -tsan-instrument-func-entry-exit=0 "
                  "-mllvm -tsan-instrument-read-before-write ";
  } else {
    text += "-O3 -g0 ";
  }
  switch (family) {
    case Family::gcc:
      text += "-fwhole-program -fmax-errors=20 --param=vect-epilogues-nomask=0 ";
      // It would make a copy of the loop of threads for each combination of cases.
      if (options.many_cases) text += "-fno-thread-jumps ";
      break;
    case Family::zig:
      text += "-fno-sanitize=undefined ";
      [[fallthrough]];
    case Family::clang:
      text += "-Wno-c++11-narrowing ";
  }
  if (options.level) text += "-march=" + options.level->name + " ";
#ifdef __x86_64__
  text += options.level ? "-fcf-protection=none " : "-march=native -fcf-protection=none ";
#elif !defined(__APPLE__)
  if (!options.level) text += "-mcpu=native ";
#endif
#ifndef __APPLE__
  text += "-fstack-clash-protection ";
#endif
  return text;
}

/// What follows the source file. Start-up files and the C++ library would only slow the link.
std::string libraries([[maybe_unused]] Family family) {
#ifdef __APPLE__
  return "-nostdlib++";
#else
  if (family == Family::zig) return "-nostdlib";
  return std::string(family == Family::gcc ? "-fno-use-linker-plugin " : "") +
         "-nostdlib -lm -lgcc";
#endif
}

Binary run_compiler(const std::string& kernel, const std::string& text, BuildOptions options) {
  static const std::string processor = processor_signature();
  Words command = find_compiler();
  std::string every_flag;
  for (Family family : {Family::gcc, Family::clang, Family::zig}) {
    every_flag += flags(family, options) + libraries(family);
  }
  const std::string key =
      disk_cache::key({"cpu kernel", identity(command), processor, every_flag, text});
  const std::string symbols_key = disk_cache::key({"symbols", key});
  if (auto library = disk_cache::load(key)) {
    if (!options.sanitize || !kSeparateSymbols) return {*library, options.sanitize ? *library : ""};
    if (auto symbols = disk_cache::load(symbols_key)) return {*library, *symbols};
  }

  const ScratchFolder scratch;
  const Family family = family_of(command, scratch);
  append_words(command, flags(family, options));
  command.insert(command.end(),
                 {scratch.write("kernel.cpp", text), "-o", scratch.path() / "kernel.so"});
  append_words(command, libraries(family));
  const Finished finished = run_program(command, scratch);
  std::string library = scratch.read("kernel.so");
  if (!finished.succeeded || library.empty()) {
    throw CompileError(msl::explain_diagnostics(kernel, finished.output));
  }
  disk_cache::store(key, library);
  if (!options.sanitize || !kSeparateSymbols) return {library, options.sanitize ? library : ""};
  std::string symbols = scratch.read("kernel.so.dSYM/Contents/Resources/DWARF/kernel.so");
  if (symbols.empty()) throw CompileError("the sanitizer needs a compiler that runs dsymutil");
  disk_cache::store(symbols_key, symbols);
  return {library, symbols};
}

}  // namespace

Binary build(const std::string& kernel, const std::string& text, BuildOptions options) {
  PortableCode* const code = PortableCode::current;
  if (!code || !options.level || options.sanitize) return run_compiler(kernel, text, options);
  const std::string key = disk_cache::key({flags(Family::gcc, options), text});
  std::unique_lock lock(code->mutex);
  if (code->libraries.contains(key)) return {code->libraries[key]};
  lock.unlock();
  Binary binary = run_compiler(kernel, text, options);
  lock.lock();
  code->libraries[key] = binary.library;
  return binary;
}

}  // namespace metalcore::driver::cpu
