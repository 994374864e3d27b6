#include "drivers/metal/data_types.h"

#include <algorithm>

namespace metalcore::driver::metal {
namespace {

// A scalar's data type is followed by its 3 vectors, and then by its 9 matrices if it has them.
struct TypeFamily {
  Scalar scalar;
  MTL::DataType first;
  std::uint32_t count;
  const char* spelling;
};

constexpr TypeFamily kTypeFamilies[] = {
    {Scalar::boolean, MTL::DataTypeBool, 4, "bool"},
    {Scalar::int8, MTL::DataTypeChar, 4, "char"},
    {Scalar::uint8, MTL::DataTypeUChar, 4, "uchar"},
    {Scalar::int16, MTL::DataTypeShort, 4, "short"},
    {Scalar::uint16, MTL::DataTypeUShort, 4, "ushort"},
    {Scalar::int32, MTL::DataTypeInt, 4, "int"},
    {Scalar::uint32, MTL::DataTypeUInt, 4, "uint"},
    {Scalar::int64, MTL::DataTypeLong, 4, "long"},
    {Scalar::uint64, MTL::DataTypeULong, 4, "ulong"},
    {Scalar::float16, MTL::DataTypeHalf, 13, "half"},
    {Scalar::bfloat16, MTL::DataTypeBFloat, 4, "bfloat"},
    {Scalar::float32, MTL::DataTypeFloat, 13, "float"},
};
static_assert(MTL::DataTypeFloat + 12 == MTL::DataTypeFloat4x4);
static_assert(MTL::DataTypeHalf + 12 == MTL::DataTypeHalf4x4);

Element look_through(MTL::DataType type, MTL::StructType* structure, MTL::ArrayType* array) {
  if (type == MTL::DataTypeArray && array) {
    Element element =
        look_through(array->elementType(), array->elementStructType(), array->elementArrayType());
    if (size_of(element.scalar) > 0)
      element.lanes *= static_cast<std::uint32_t>(array->arrayLength());
    return element;
  }
  if (type != MTL::DataTypeStruct) return element_of(type);

  if (MTL::StructMember* member = wrapped_by(structure)) {
    return look_through(member->dataType(), member->structType(), member->arrayType());
  }
  return {Scalar::structure};
}

}  // namespace

Element element_of(MTL::DataType type) {
  for (const TypeFamily& family : kTypeFamilies) {
    if (type < family.first || type >= family.first + family.count) continue;
    const auto place = static_cast<std::uint32_t>(type - family.first);
    if (place < 4) return {family.scalar, place + 1};
    return {family.scalar, (2 + (place - 4) / 3) * (2 + (place - 4) % 3)};
  }
  return {};
}

Element element_of(const MTL::BufferBinding& binding) {
  MTL::PointerType* pointer = binding.bufferPointerType();
  return look_through(binding.bufferDataType(), binding.bufferStructType(),
                      pointer ? pointer->elementArrayType() : nullptr);
}

Element element_of(MTL::PointerType& pointer) {
  return look_through(pointer.elementType(), pointer.elementStructType(),
                      pointer.elementArrayType());
}

// That member has a reserved name.
MTL::StructMember* wrapped_by(MTL::StructType* structure) {
  const NS::Array* members = structure ? structure->members() : nullptr;
  auto* member = members && members->count() == 1 ? members->object<MTL::StructMember>(0) : nullptr;
  return member && text_of(member->name()).starts_with("__") ? member : nullptr;
}

MTL::DataType data_type_of(Element element) {
  for (const TypeFamily& family : kTypeFamilies) {
    if (family.scalar == element.scalar && element.lanes >= 1 && element.lanes <= 4) {
      return static_cast<MTL::DataType>(family.first + element.lanes - 1);
    }
  }
  return MTL::DataTypeNone;
}

Element element_named_in(const std::string& type) {
  std::string words = ' ' + type + ' ';
  std::replace(words.begin(), words.end(), '&', ' ');
  std::replace(words.begin(), words.end(), '*', ' ');
  for (const TypeFamily& family : kTypeFamilies) {
    for (Element element{family.scalar}; element.lanes <= 4; ++element.lanes) {
      if (words.find(' ' + spelling_of(element) + ' ') != std::string::npos) return element;
    }
  }
  return {};
}

std::string spelling_of(Element element) {
  for (const TypeFamily& family : kTypeFamilies) {
    if (family.scalar != element.scalar) continue;
    return family.spelling + (element.lanes > 1 ? std::to_string(element.lanes) : "");
  }
  return element.scalar == Scalar::structure ? "struct" : "void";
}

}  // namespace metalcore::driver::metal
