#include "reflection.h"

#include "pose.h"
#include "textures.h"

namespace simulator {
namespace {

using metalcore::AddressSpace;
using metalcore::Parameter;
using metalcore::Scalar;

constexpr UInteger kStruct = 1, kArray = 2, kTexture = 58, kSampler = 59, kPointer = 60;

struct ArrayType;
struct StructType;
struct PointerType;

struct TextureReferenceType : Object {
  Parameter parameter;
};

/// A member's, an element's or a pointee's. Only the part that `type` names is set.
struct Typed : Object {
  UInteger type = 0;
  Ref<StructType> structure;
  Ref<ArrayType> array;
  Ref<PointerType> pointer;
  Ref<TextureReferenceType> texture;
};

struct ArrayType : Typed {
  UInteger length = 0, stride = 0;
};

struct StructMember : Typed {
  std::string name;
  UInteger offset = 0;
};

struct StructType : Object {
  Ref<Array> members;
};

struct PointerType : Typed {
  UInteger access = 0, alignment = 0, size = 0;
};

UInteger access_of(const Parameter& p) {
  return p.space == AddressSpace::texture && p.access == metalcore::TextureAccess::write
             ? 2
             : p.writable;
}

struct Binding : Object {
  Parameter parameter;
  bool used = true;
  UInteger type = 0;
  Ref<StructType> structure;
  Ref<PointerType> pointer;

  long kind() const { return std::max(static_cast<long>(parameter.space) - 1, 0l); }
  const Parameter& as(AddressSpace wanted) {
    if (table_of(parameter.space) != table_of(wanted))
      violation("a binding was asked as the wrong kind");
    return parameter;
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

StructType* struct_of(const std::vector<Parameter>& fields);

/// One element of a field, or what it points to.
void describe_value(Typed& typed, const Parameter& field) {
  const bool padded = field.lanes % 3 == 0 && field.size != field.lanes * size_of(field.scalar);
  if (field.scalar == Scalar::structure) {
    typed.type = kStruct;
    typed.structure = struct_of(field.fields);
  } else if (field.lanes <= 4) {
    typed.type =
        data_type(field.scalar == Scalar::untyped ? Scalar::int8 : field.scalar, field.lanes);
  } else {
    typed.type = kArray;
    typed.array = temporary<ArrayType>();
    typed.array->type = data_type(field.scalar, padded ? 3 : 1);
    typed.array->length = field.lanes / (padded ? 3 : 1);
    typed.array->stride = field.size / typed.array->length;
  }
}

void describe_element(Typed& typed, const Parameter& field) {
  if (field.space == AddressSpace::value) return describe_value(typed, field);
  if (field.space == AddressSpace::sampler) {
    typed.type = kSampler;
  } else if (field.space == AddressSpace::texture) {
    typed.type = kTexture;
    (typed.texture = temporary<TextureReferenceType>())->parameter = field;
  } else {
    typed.type = kPointer;
    PointerType& pointer = *(typed.pointer = temporary<PointerType>());
    pointer.access = field.writable, pointer.alignment = field.alignment, pointer.size = field.size;
    describe_value(pointer, field);
  }
}

StructType* struct_of(const std::vector<Parameter>& fields) {
  if (fields.empty()) return struct_of("first", data_type(Scalar::float32, 1), nullptr);
  auto* structure = temporary<StructType>();
  structure->members = temporary<Array>();
  for (const Parameter& field : fields) {
    auto* member = temporary<StructMember>();
    member->name = field.name;
    member->offset = field.offset;
    structure->members->items.emplace_back(member);
    if (!field.length) {
      describe_element(*member, field);
      continue;
    }
    auto* array = temporary<ArrayType>();
    array->length = field.length;
    array->stride = field.space <= AddressSpace::constant ? 8 : field.size / field.length;
    describe_element(*array, field);
    const bool wrapped = field.type.starts_with("array<");
    member->type = wrapped ? kStruct : kArray;
    if (wrapped) {
      member->structure = struct_of("__elems", kArray, array);
    } else {
      member->array = array;
    }
  }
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
    binding.structure = struct_of(parameter.fields);
  } else if (parameter.scalar == Scalar::untyped) {
    binding.type = data_type(Scalar::int8, 1);
  } else if (spelled("float4x4")) {
    binding.type = 15;
  } else if (parameter.lanes > 4 || spelled("array<")) {
    auto* array = temporary<ArrayType>();
    array->type = data_type(parameter.scalar, 1);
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
      .method("type", [](Binding& self) -> long { return self.kind(); })
      .method("access", [](Binding& self) { return access_of(self.parameter); })
      .method("index", [](Binding& self) -> UInteger { return self.parameter.index; })
      .method("isUsed", [](Binding& self) { return self.used; })
      .method("bufferAlignment",
              [](Binding& self) -> UInteger { return self.as(AddressSpace::device).alignment; })
      .method("bufferDataSize",
              [](Binding& self) -> UInteger { return self.as(AddressSpace::device).size; })
      .method("bufferDataType",
              [](Binding& self) { return self.as(AddressSpace::device), self.type; })
      .method("bufferStructType",
              [](Binding& self) -> StructType* {
                return self.as(AddressSpace::device), self.structure;
              })
      .method(
          "bufferPointerType",
          [](Binding& self) -> PointerType* { return self.as(AddressSpace::device), self.pointer; })
      .method(
          "textureType",
          [](Binding& self) { return texture_type(self.as(AddressSpace::texture).texture_type); })
      .method("textureDataType",
              [](Binding& self) { return data_type(self.as(AddressSpace::texture).scalar, 1); })
      .method("isDepthTexture", [](Binding& self) { return self.as(AddressSpace::texture), false; })
      .method("arrayLength",
              [](Binding& self) -> UInteger {
                return std::max(self.as(AddressSpace::texture).length, 1u);
              })
      .method(
          "threadgroupMemoryAlignment",
          [](Binding& self) -> UInteger { return self.as(AddressSpace::threadgroup).alignment; })
      .method("threadgroupMemoryDataSize",
              [](Binding& self) -> UInteger { return self.as(AddressSpace::threadgroup).size; });

  Define<PointerType>("MTLPointerType")
      .method("access", [](PointerType& self) { return self.access; })
      .method("alignment", [](PointerType& self) { return self.alignment; })
      .method("dataSize", [](PointerType& self) { return self.size; })
      .method("elementType", [](PointerType& self) { return self.type; })
      .method("elementStructType", [](PointerType& self) -> StructType* { return self.structure; })
      .method("elementArrayType", [](PointerType& self) -> ArrayType* { return self.array; });

  using Reference = TextureReferenceType;
  Define<Reference>("MTLTextureReferenceType")
      .method("access", [](Reference& self) { return access_of(self.parameter); })
      .method("textureType",
              [](Reference& self) { return texture_type(self.parameter.texture_type); })
      .method("textureDataType",
              [](Reference& self) { return data_type(self.parameter.scalar, 1); })
      .method("isDepthTexture", [](Reference&) { return false; });

  Define<ArrayType>("MTLArrayType")
      .method("elementType", [](ArrayType& self) { return self.type; })
      .method("arrayLength", [](ArrayType& self) { return self.length; })
      .method("stride", [](ArrayType& self) { return self.stride; })
      .method("elementStructType", [](ArrayType& self) -> StructType* { return self.structure; })
      .method("elementArrayType", [](ArrayType& self) -> ArrayType* { return self.array; })
      .method("elementPointerType", [](ArrayType& self) -> PointerType* { return self.pointer; })
      .method("elementTextureReferenceType",
              [](ArrayType& self) -> Reference* { return self.texture; });

  Define<StructType>("MTLStructType").method("members", [](StructType& self) -> Array* {
    return self.members;
  });

  Define<StructMember>("MTLStructMember")
      .method("name", [](StructMember& self) { return string(self.name); })
      .method("dataType", [](StructMember& self) { return self.type; })
      .method("offset", [](StructMember& self) { return self.offset; })
      .method("structType", [](StructMember& self) -> StructType* { return self.structure; })
      .method("pointerType", [](StructMember& self) -> PointerType* { return self.pointer; })
      .method("textureReferenceType", [](StructMember& self) -> Reference* { return self.texture; })
      .method("arrayType", [](StructMember& self) -> ArrayType* { return self.array; });

  Define<FunctionConstant>("MTLFunctionConstant")
      .method("index", [](FunctionConstant& self) -> UInteger { return self.constant.index; })
      .method("type", [](FunctionConstant& self) {
        return data_type(self.constant.scalar, self.constant.lanes);
      });
}

}  // namespace simulator
