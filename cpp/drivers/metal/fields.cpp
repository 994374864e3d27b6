#include "drivers/metal/fields.h"

#include <algorithm>
#include <bit>

#include "drivers/metal/data_types.h"
#include "drivers/metal/textures.h"
#include "metalcore/error.h"

namespace metalcore::driver::metal {
namespace {

constexpr std::size_t kDeepestStruct = 16;

/// What a member and an array's element both tell of their type.
struct MemberType {
  MTL::DataType kind;
  MTL::StructType* structure;
  MTL::ArrayType* array;
  MTL::PointerType* pointer;
  MTL::TextureReferenceType* texture;
};

MemberType type_of(MTL::StructMember& m) {
  return {m.dataType(), m.structType(), m.arrayType(), m.pointerType(), m.textureReferenceType()};
}

MemberType element_type_of(MTL::ArrayType& a) {
  return {a.elementType(), a.elementStructType(), a.elementArrayType(), a.elementPointerType(),
          a.elementTextureReferenceType()};
}

/// A matrix's columns are padded as vectors are.
std::uint64_t natural_size(MTL::DataType type) {
  const Element element = element_of(type);
  const NS::UInteger place = type - data_type_of({element.scalar, 1});
  const NS::UInteger lanes = place < 4 ? std::bit_ceil(place + 1)
                                       : (2 + (place - 4) / 3) * std::bit_ceil(2 + (place - 4) % 3);
  return lanes * size_of(element.scalar);
}

bool has_handles(const std::vector<Parameter>& fields) {
  return Parameter{.space = AddressSpace::value, .fields = fields}.holds_handles();
}

class StructReader {
 public:
  std::vector<Parameter> read(MTL::StructType* structure, std::uint64_t size) {
    std::vector<Parameter> fields;
    if (!structure || std::ranges::count(open_, structure) || open_.size() == kDeepestStruct) {
      return fields;
    }
    open_.push_back(structure);
    const NS::Array* members = structure->members();
    for (NS::UInteger i = 0, count = members ? members->count() : 0; i < count; ++i) {
      auto& member = *members->object<MTL::StructMember>(i);
      const std::uint64_t end =
          i + 1 < count ? members->object<MTL::StructMember>(i + 1)->offset() : size;
      Parameter& field = fields.emplace_back(Parameter{.name = text_of(member.name())});
      field.offset = member.offset();
      describe(field, type_of(member), end - std::min(end, field.offset));
    }
    open_.pop_back();
    return fields;
  }

 private:
  /// `room` is up to the next member, which alone tells a packed vector, or a struct's size.
  void describe(Parameter& field, MemberType type, std::uint64_t room) {
    field.space = AddressSpace::value;
    field.reference = true;
    if (type.kind == MTL::DataTypePointer && type.pointer) {
      pointer(field, *type.pointer);
    } else if (type.kind == MTL::DataTypeTexture && type.texture) {
      describe_texture(field, type.texture->textureType(), type.texture->textureDataType(),
                       type.texture->access(), type.texture->isDepthTexture());
    } else if (type.kind == MTL::DataTypeSampler) {
      field.space = AddressSpace::sampler;
      field.type = "sampler";
      field.size = kHandleBytes;
    } else if (type.kind == MTL::DataTypeArray && type.array) {
      array(field, *type.array);
    } else if (type.kind == MTL::DataTypeStruct) {
      if (MTL::StructMember* inner = wrapped_by(type.structure)) {
        return describe(field, type_of(*inner), room);
      }
      field.scalar = Scalar::structure;
      field.type = "struct";
      field.size = room;
      field.alignment = 16;
      field.fields = read(type.structure, room);
    } else if (const Element element = element_of(type.kind); element.scalar != Scalar::untyped) {
      field.scalar = element.scalar;
      field.lanes = element.lanes;
      field.type = spelling_of(element);
      field.size = std::min(natural_size(type.kind), room);
    } else {
      throw CompileError("the field '" + field.name +
                         "' is no pointer, texture, sampler or value, and so cannot be bound");
    }
  }

  void pointer(Parameter& field, MTL::PointerType& pointer) {
    const Element element = element_of(pointer);
    field.space = AddressSpace::device;
    field.reference = false;
    field.writable = pointer.access() != MTL::BindingAccessReadOnly;
    field.scalar = element.scalar;
    field.lanes = element.lanes;
    field.type = (field.writable ? "device " : "device const ") + spelling_of(element) + "*";
    field.size = std::max<NS::UInteger>(pointer.dataSize(), 1);
    field.alignment =
        static_cast<std::uint32_t>(std::clamp<NS::UInteger>(pointer.alignment(), 1, 16));
    field.fields = read(pointer.elementStructType(), field.size);
    if (!has_handles(field.fields)) field.fields.clear();
  }

  void array(Parameter& field, MTL::ArrayType& array) {
    const auto length = static_cast<std::uint32_t>(array.arrayLength());
    describe(field, element_type_of(array), array.stride());
    if (field.length) throw CompileError("the field '" + field.name + "' is an array of arrays");
    if (field.space > AddressSpace::constant) field.size = array.stride() * length;
    if (field.space == AddressSpace::value && field.scalar != Scalar::structure) {
      field.lanes *= length;
    } else {
      field.length = length;
    }
  }

  std::vector<MTL::StructType*> open_;
};

}  // namespace

std::vector<Parameter> fields_of(MTL::StructType* structure, std::uint64_t size) {
  std::vector<Parameter> fields = StructReader().read(structure, size);
  if (!has_handles(fields)) fields.clear();
  return fields;
}

void describe_texture(Parameter& parameter, MTL::TextureType type, MTL::DataType channel,
                      MTL::BindingAccess access, bool depth) {
  const std::optional<TextureType> ours = texture_type_of(type);
  if (!ours || depth) {
    throw CompileError("'" + parameter.name +
                       "' is a cube, depth, multisample or buffer texture, which cannot be bound");
  }
  parameter.space = AddressSpace::texture;
  parameter.reference = true;
  parameter.texture_type = *ours;
  parameter.scalar = element_of(channel).scalar;
  parameter.lanes = 4;
  parameter.size = kHandleBytes;
  parameter.writable = access != MTL::BindingAccessReadOnly;
  parameter.access = !parameter.writable                     ? TextureAccess::sample
                     : access == MTL::BindingAccessWriteOnly ? TextureAccess::write
                                                             : TextureAccess::read_write;
  parameter.type = "texture" + std::string(name_of(*ours)) + "<" + spelling_of({parameter.scalar}) +
                   ", access::" + std::string(name_of(parameter.access)) + ">";
}

}  // namespace metalcore::driver::metal
