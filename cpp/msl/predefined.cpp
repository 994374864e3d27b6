#include "msl/predefined.h"

#include <charconv>

#include "msl/macros.h"

namespace metalcore::msl {

std::string predefined_macros(const std::map<std::string, std::string>& target_macros,
                              bool fast_math) {
  std::map<std::string, std::string> macros = target_macros;
  const std::string& spelled = macros.try_emplace("__METAL_VERSION__", "320").first->second;
  int version = 0;
  std::from_chars(spelled.data(), spelled.data() + spelled.size(), version);
  macros.insert({{"__METAL__", "1"},
                 {"__METAL_MACOS__", "1"},
                 {"__cplusplus", version >= 400 ? "201703L" : "201402L"},
                 {"__CHAR_BIT__", "8"},
                 {"__LITTLE_ENDIAN__", "1"},
                 {"__ORDER_LITTLE_ENDIAN__", "1234"},
                 {"__ORDER_BIG_ENDIAN__", "4321"},
                 {"__BYTE_ORDER__", "__ORDER_LITTLE_ENDIAN__"}});
  if (version >= 310) macros.emplace("__HAVE_BFLOAT__", "1");
  if (fast_math) macros.emplace("__FAST_MATH__", "1");
  return define_directives(macros);
}

bool has_capability(std::string_view query, std::string_view name) {
  std::string_view names;
  if (query == "__has_attribute" || query == "__has_cpp_attribute") {
    if (name.size() > 4 && name.starts_with("__") && name.ends_with("__")) {
      name = name.substr(2, name.size() - 4);
    }
    names =
        " aligned always_inline const deprecated fallthrough maybe_unused nodiscard noinline packed"
        " pure unused buffer function_constant host_name kernel max_total_threads_per_threadgroup ";
  } else if (query == "__has_builtin") {
    names = " __builtin_expect __builtin_unreachable ";
  } else if (query == "__has_feature" || query == "__has_extension") {
    names =
        " cxx_alias_templates cxx_alignas cxx_alignof cxx_attributes cxx_auto_type"
        " cxx_binary_literals cxx_constexpr cxx_decltype cxx_decltype_auto cxx_defaulted_functions"
        " cxx_deleted_functions cxx_range_for cxx_relaxed_constexpr cxx_return_type_deduction"
        " cxx_rvalue_references cxx_static_assert cxx_strong_enums cxx_variable_templates"
        " cxx_variadic_templates ";
  }
  return name.find(' ') == name.npos && names.find(' ' + std::string(name) + ' ') != names.npos;
}

}  // namespace metalcore::msl
