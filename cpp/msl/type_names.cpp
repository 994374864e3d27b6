#include "msl/type_names.h"

namespace metalcore::msl {
namespace {

struct ScalarName {
  std::string_view name;
  Scalar scalar;
  std::string_view definition;
};

constexpr ScalarName kScalars[] = {
    {"bool", Scalar::boolean, ""},
    {"char", Scalar::int8, ""},
    {"short", Scalar::int16, ""},
    {"int", Scalar::int32, ""},
    {"long", Scalar::int64, ""},
    {"half", Scalar::float16, ""},
    {"bfloat", Scalar::bfloat16, ""},
    {"float", Scalar::float32, ""},
    {"double", Scalar::float64, ""},
    {"uchar", Scalar::uint8, "unsigned char"},
    {"ushort", Scalar::uint16, "unsigned short"},
    {"uint", Scalar::uint32, "unsigned int"},
    {"ulong", Scalar::uint64, "unsigned long"},
    {"int8_t", Scalar::int8, "char"},
    {"int16_t", Scalar::int16, "short"},
    {"int32_t", Scalar::int32, "int"},
    {"int64_t", Scalar::int64, "long"},
    {"uint8_t", Scalar::uint8, "unsigned char"},
    {"uint16_t", Scalar::uint16, "unsigned short"},
    {"uint32_t", Scalar::uint32, "unsigned int"},
    {"uint64_t", Scalar::uint64, "unsigned long"},
    {"size_t", Scalar::uint64, "unsigned long"},
    {"ptrdiff_t", Scalar::int64, "long"},
    {"intptr_t", Scalar::int64, "long"},
    {"uintptr_t", Scalar::uint64, "unsigned long"},
};

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::uint32_t length_of(char digit) { return digit >= '2' && digit <= '4' ? digit - '0' : 0; }

}  // namespace

std::optional<BuiltinType> builtin_type(std::string_view name) {
  const bool packed = take(name, "packed_") || take(name, "simd_packed_");
  const bool atomic = !packed && take(name, "atomic_");
  const bool simdgroup = !packed && !atomic && take(name, "simdgroup_");
  // <simd/simd.h> has these names, which a header shared with the host uses.
  const bool shared = !packed && !atomic && !simdgroup &&
                      (take(name, "vector_") || take(name, "matrix_") || take(name, "simd_"));
  for (const ScalarName& row : kScalars) {
    std::string_view shape = name;
    if (!take(shape, row.name) || (row.name.ends_with("_t") && !shape.empty())) continue;
    const std::string element(row.definition.empty() ? row.name : row.definition);
    const bool real = row.scalar >= Scalar::float16;
    if (atomic) {
      if (shape.empty()) return BuiltinType{row.scalar, 1, "atomic<" + element + ">"};
    } else if (simdgroup) {
      if (real && shape == "8x8") {
        return BuiltinType{row.scalar, 64, "simdgroup_matrix<" + element + ", 8, 8>"};
      }
    } else if (shape.size() == 1 && length_of(shape[0])) {
      const std::string rest = std::string(", ") + shape[0] + (packed ? ", true>" : ">");
      return BuiltinType{row.scalar, length_of(shape[0]), "vec<" + element + rest, true};
    } else if (packed || (shared && shape.empty())) {
      continue;
    } else if (shape.empty()) {
      return BuiltinType{row.scalar, 1, std::string(row.definition), true};
    } else if (real && row.scalar != Scalar::bfloat16 && shape.size() == 3 && shape[1] == 'x' &&
               length_of(shape[0]) && length_of(shape[2])) {
      return BuiltinType{row.scalar, length_of(shape[0]) * length_of(shape[2]),
                         "matrix<" + element + ", " + shape[0] + ", " + shape[2] + ">", shared};
    }
  }
  return std::nullopt;
}

}  // namespace metalcore::msl
