// What a source can learn about its compiler before it includes anything.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace metalcore::msl {

/// The `#define` lines for Metal's predefined macros. `target_macros` add to them and override
/// them; the rest follow from `__METAL_VERSION__`. Throws CompileError.
std::string predefined_macros(const std::map<std::string, std::string>& target_macros,
                              bool fast_math);

/// The value of `query(name)`, for `__has_attribute`, `__has_builtin` and their like. Only what
/// every driver has is admitted to.
bool has_capability(std::string_view query, std::string_view name);

}  // namespace metalcore::msl
