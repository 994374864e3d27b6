#include "reflection.h"

#include "pose.h"

namespace simulator {
namespace {

using metalcore::AddressSpace;
using metalcore::Parameter;
using metalcore::Scalar;

constexpr UInteger kStruct = 1, kArray = 2;

struct ArrayType : Object {
  UInteger element = 0, length = 0;
};

struct StructMember : Object {
  std::string name;
  UInteger type = 0;
  Ref<ArrayType> array;
};

struct StructType : Object {
  Ref<Array> members;
};

struct PointerType : Object {
  Ref<ArrayType> array;
};

struct Binding : Object {
  Parameter parameter;
  bool used = true;
  UInteger type = 0;
  Ref<StructType> structure;
  Ref<PointerType> pointer;

  bool threadgroup() const { return parameter.space == AddressSpace::threadgroup; }
  Binding& as(bool wanted_threadgroup) {
    if (threadgroup() != wanted_threadgroup) violation("a binding was asked as the wrong kind");
    return *this;
  }
};

struct FunctionConstant : Object {
  metalcore::FunctionConstant constant;
};

StructType* struct_of(const char* member_name, UInteger type, ArrayType* array) {
  auto* member = temporary<StructMember>();
  member->name = member_name;
  member->type = type;
  member->array = array;
  auto* structure = temporary<StructType>();
  structure->members = temporary<Array>();
  structure->members->items.emplace_back(member);
  return structure;
}

/// The CPU driver reports only a scalar and a count, so the shape is guessed from the spelling.
void describe_type(Binding& binding, bool with_types) {
  const Parameter& parameter = binding.parameter;
  const auto spelled = [&](const char* word) {
    return parameter.type.find(word) != std::string::npos;
  };
  binding.pointer = temporary<PointerType>();
  if (parameter.scalar == Scalar::structure) {
    binding.type = kStruct;
    binding.structure = struct_of("first", data_type(Scalar::float32, 1), nullptr);
  } else if (parameter.scalar == Scalar::untyped) {
    binding.type = data_type(Scalar::int8, 1);
  } else if (spelled("float4x4")) {
    binding.type = 15;
  } else if (parameter.lanes > 4 || spelled("array<")) {
    auto* array = temporary<ArrayType>();
    array->element = data_type(parameter.scalar, 1);
    array->length = parameter.lanes;
    binding.type = spelled("array<") ? kStruct : kArray;
    if (spelled("array<")) {
      binding.structure = struct_of("__elems", kArray, array);
    } else {
      binding.pointer->array = array;
    }
  } else if (spelled("atomic")) {
    binding.type = kStruct;
    binding.structure = struct_of("__s", data_type(parameter.scalar, parameter.lanes), nullptr);
  } else {
    binding.type = data_type(parameter.scalar, parameter.lanes);
  }
  if (!with_types) binding.structure = nullptr, binding.pointer = nullptr;
}

}  // namespace

UInteger data_type(Scalar scalar, UInteger lanes) {
  // By Scalar, from `boolean`.
  constexpr UInteger firsts[] = {53, 45, 49, 37, 41, 29, 33, 81, 85, 16, 121, 3};
  if (scalar < Scalar::boolean || scalar > Scalar::float32) return 0;
  return firsts[static_cast<int>(scalar) - static_cast<int>(Scalar::boolean)] + lanes - 1;
}

// Metal promises no order, so this is the reverse of the declared one. Nor does it promise to list
// an unused parameter, so one pose does not.
Reflection* reflect(const PipelineState& pipeline, bool with_types) {
  auto* reflection = temporary<Reflection>();
  reflection->bindings = temporary<Array>();
  const std::vector<Parameter>& parameters = pipeline.kernel->info.parameters;
  for (std::size_t i = parameters.size(); i-- > 0;) {
    if (!pipeline.used[i] && pose().virtual_machine) continue;
    auto* binding = temporary<Binding>();
    binding->parameter = parameters[i];
    binding->used = pipeline.used[i];
    describe_type(*binding, with_types);
    reflection->bindings->items.emplace_back(binding);
  }
  return reflection;
}

Object* reflect(const metalcore::FunctionConstant& constant) {
  auto* result = temporary<FunctionConstant>();
  result->constant = constant;
  return result;
}

void define_reflection() {
  Define<Reflection>("MTLComputePipelineReflection")
      .method("bindings", [](Reflection& self) -> Array* { return self.bindings; });

  Define<Binding>("MTLBinding")
      .method("name", [](Binding& self) { return string(self.parameter.name); })
      .method("type", [](Binding& self) -> long { return self.threadgroup(); })
      .method("access", [](Binding& self) -> UInteger { return self.parameter.writable; })
      .method("index", [](Binding& self) -> UInteger { return self.parameter.index; })
      .method("isUsed", [](Binding& self) { return self.used; })
      .method("bufferAlignment",
              [](Binding& self) -> UInteger { return self.as(false).parameter.alignment; })
      .method("bufferDataSize",
              [](Binding& self) -> UInteger { return self.as(false).parameter.size; })
      .method("bufferDataType", [](Binding& self) { return self.as(false).type; })
      .method("bufferStructType",
              [](Binding& self) -> StructType* { return self.as(false).structure; })
      .method("bufferPointerType",
              [](Binding& self) -> PointerType* { return self.as(false).pointer; })
      .method("threadgroupMemoryAlignment",
              [](Binding& self) -> UInteger { return self.as(true).parameter.alignment; })
      .method("threadgroupMemoryDataSize",
              [](Binding& self) -> UInteger { return self.as(true).parameter.size; });

  Define<PointerType>("MTLPointerType")
      .method("elementArrayType", [](PointerType& self) -> ArrayType* { return self.array; });

  Define<ArrayType>("MTLArrayType")
      .method("elementType", [](ArrayType& self) { return self.element; })
      .method("arrayLength", [](ArrayType& self) { return self.length; })
      .method("elementStructType", [](ArrayType&) -> StructType* { return nullptr; })
      .method("elementArrayType", [](ArrayType&) -> ArrayType* { return nullptr; });

  Define<StructType>("MTLStructType").method("members", [](StructType& self) -> Array* {
    return self.members;
  });

  Define<StructMember>("MTLStructMember")
      .method("name", [](StructMember& self) { return string(self.name); })
      .method("dataType", [](StructMember& self) { return self.type; })
      .method("structType", [](StructMember&) -> StructType* { return nullptr; })
      .method("arrayType", [](StructMember& self) -> ArrayType* { return self.array; });

  Define<FunctionConstant>("MTLFunctionConstant")
      .method("index", [](FunctionConstant& self) -> UInteger { return self.constant.index; })
      .method("type", [](FunctionConstant& self) {
        return data_type(self.constant.scalar, self.constant.lanes);
      });
}

}  // namespace simulator
