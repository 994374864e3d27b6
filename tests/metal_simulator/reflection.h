#pragma once

#include "metal.h"
#include "metalcore/reflection.h"

namespace simulator {

struct Reflection : Object {
  Ref<Array> bindings;
};

/// The `MTLDataType` of a scalar or a vector.
UInteger data_type(metalcore::Scalar scalar, UInteger lanes);

/// Autoreleased. Without `with_types`, it leaves out what only `BufferTypeInfo` asks for.
Reflection* reflect(const PipelineState& pipeline, bool with_types);

/// Autoreleased.
Object* reflect(const metalcore::FunctionConstant& constant);

}  // namespace simulator
