// What a compiled kernel says about itself.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "metalcore/types.h"

namespace metalcore {

enum class AddressSpace : std::uint8_t { device, constant, threadgroup };

/// A `[[buffer(n)]]` or `[[threadgroup(n)]]` parameter of a kernel.
struct Parameter {
  std::string name;
  std::string type;  ///< As declared, such as `device const float*`.
  AddressSpace space = AddressSpace::device;
  std::uint32_t index = 0;  ///< The n of its attribute, written or implied.
  bool reference = false;   ///< Declared `T&`, and so exactly one T.
  bool writable = false;
  Scalar scalar = Scalar::untyped;  ///< Of T, looking through vectors, matrices, arrays, atomics.
  std::uint32_t lanes = 1;          ///< Scalars in T, padding aside: 3 for `float3`.
  std::uint64_t size = 1;           ///< sizeof(T): 16 for `float3`, 1 for `void`.
  std::uint32_t alignment = 1;      ///< That a buffer's offset must have.
};

struct KernelInfo {
  std::string name;
  /// In declaration order, without those that a function constant switches off.
  std::vector<Parameter> parameters;
  std::uint32_t max_threads_per_threadgroup = 0;
  std::uint32_t simd_width = 32;
  std::uint32_t static_threadgroup_memory = 0;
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
