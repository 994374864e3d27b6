// A kernel, and the variants of it that have been loaded.
#pragma once

#include <optional>

#include "drivers/cuda/log.h"
#include "drivers/cuda/program.h"
#include "drivers/driver.h"

namespace metalcore::driver::cuda {

/// One compiled entry point, loaded in a context.
class Variant {
 public:
  /// Inside a scope.
  Variant(Context& context, Log& log, const Program& program, const Binary& binary,
          Signature signature);

  const Signature signature;
  Function function = nullptr;
  std::uint32_t max_threads = 0;   ///< That its registers leave room for.
  std::uint32_t dynamic_base = 0;  ///< Where threadgroup arguments start in dynamic memory.

 private:
  struct Unload {
    Context& context;
    void operator()(Module module) const;
  };
  std::unique_ptr<ModuleObject, Unload> module_;
};

class Pipeline final : public driver::Pipeline {
 public:
  /// Compiles the likeliest variant, which needs no GPU. Throws CompileError.
  Pipeline(const Target& target, const std::string& kernel, msl::Lowered lowered, bool fast_math);

  const msl::Lowered& lowered() const { return program_.lowered(); }
  /// For each of `info.parameters`, its place in `lowered().parameters`.
  const std::vector<std::uint32_t>& slots() const { return slots_; }
  const Signature& likeliest() const { return likeliest_; }

  /// Compiles and loads it if need be. Inside a scope, and serialised with `Device::submit`.
  const Variant& variant(Context& context, Log& log, const Signature& signature,
                         std::uint32_t threads) const;

 private:
  Program program_;
  std::vector<std::uint32_t> slots_;
  Signature likeliest_;
  mutable std::optional<Binary> unloaded_;  ///< Of `likeliest_`.
  mutable std::vector<std::unique_ptr<Variant>> variants_;
};

}  // namespace metalcore::driver::cuda
