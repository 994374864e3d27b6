// What a compiled kernel says about itself.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "metalcore/texture.h"
#include "metalcore/types.h"

namespace metalcore {

/// Where a parameter points, or what it is instead. Only a field is a `value`.
enum class AddressSpace : std::uint8_t { device, constant, threadgroup, texture, sampler, value };

constexpr std::string_view name_of(AddressSpace space) {
  constexpr std::string_view names[] = {"device",  "constant", "threadgroup",
                                        "texture", "sampler",  "value"};
  return names[static_cast<int>(space)];
}

/// The attribute that numbers parameters of a space. Each has indices of its own.
constexpr std::string_view table_of(AddressSpace space) {
  return space <= AddressSpace::constant ? "buffer" : name_of(space);
}

/// A parameter of a kernel that is no built-in input, or a field of an argument buffer.
struct Parameter {
  std::string name;
  std::string type;  ///< As declared, such as `device const float*`.
  AddressSpace space = AddressSpace::device;
  std::uint32_t index = 0;          ///< The n of its attribute, written or implied.
  bool reference = false;           ///< Declared `T&`, and so exactly one T.
  bool writable = false;            ///< Its own memory or texels, whatever its fields allow.
  Scalar scalar = Scalar::untyped;  ///< Of T, looking through vectors, matrices, arrays, atomics.
  std::uint32_t lanes = 1;          ///< Scalars in T, padding aside: 3 for `float3`.
  std::uint64_t size = 1;           ///< sizeof(T): 16 for `float3`, 1 for `void`.
  std::uint32_t alignment = 1;      ///< That a buffer's offset must have.
  /// The axis of the grid by whose position every thread indexes it, with no guard; else -1.
  std::int8_t indexed_axis = -1;

  /// It holds handles and the compiler dropped it, so its argument is not looked at.
  bool ignored = false;

  TextureType texture_type = TextureType::d2;
  TextureAccess access = TextureAccess::read;
  /// For an array of textures, samplers, pointers or structs, how many; else 0. Except for
  /// pointers, `size` is then of them all.
  std::uint32_t length = 0;
  std::uint64_t offset = 0;  ///< Of a field in its struct.
  /// The members of T, for an argument buffer and for a struct inside one.
  std::vector<Parameter> fields{};

  bool is_handle() const {
    return space == AddressSpace::texture || space == AddressSpace::sampler;
  }
  /// Whether its value names other resources.
  bool holds_handles() const {
    if (space != AddressSpace::value) return is_handle() || !fields.empty();
    for (const Parameter& field : fields) {
      if (field.space != AddressSpace::value || field.holds_handles()) return true;
    }
    return false;
  }
};

struct KernelInfo {
  std::string name;
  /// In declaration order, without those that a function constant switches off.
  std::vector<Parameter> parameters;
  std::uint32_t max_threads_per_threadgroup = 0;
  std::uint32_t simd_width = 32;
  std::uint32_t static_threadgroup_memory = 0;
  bool emulates_float64 = false;  ///< It uses `metalcore::f64` where that is software.
};

/// A `[[function_constant(n)]]` declaration.
struct FunctionConstant {
  std::string name;
  std::uint32_t index = 0;
  Scalar scalar = Scalar::untyped;
  std::uint32_t lanes = 1;
};

/// A function constant with its value: `lanes` scalars, packed, in the host's byte order.
struct ConstantValue {
  FunctionConstant constant;
  std::vector<std::byte> bytes;
};

}  // namespace metalcore
