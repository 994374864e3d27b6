#include "drivers/metal/pipeline.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "drivers/metal/data_types.h"

namespace metalcore::driver::metal {
namespace {

constexpr NS::UInteger kSlotCount = 31;

struct Reflected {
  Parameter parameter;
  bool used;
};

bool in_threadgroup(const Parameter& parameter) {
  return parameter.space == AddressSpace::threadgroup;
}

void set_layout(Parameter& parameter, NS::UInteger size, NS::UInteger alignment) {
  parameter.size = std::max<NS::UInteger>(size, 1);
  parameter.alignment = static_cast<std::uint32_t>(std::clamp<NS::UInteger>(alignment, 1, 256));
}

Parameter parameter_of(const MTL::Binding& binding) {
  Parameter parameter;
  parameter.name = text_of(binding.name());
  parameter.index = static_cast<std::uint32_t>(binding.index());
  parameter.writable = binding.access() != MTL::BindingAccessReadOnly;
  if (binding.type() == MTL::BindingTypeThreadgroupMemory) {
    const auto& memory = static_cast<const MTL::ThreadgroupBinding&>(binding);
    parameter.space = AddressSpace::threadgroup;
    parameter.type = "threadgroup void*";
    set_layout(parameter, memory.threadgroupMemoryDataSize(), memory.threadgroupMemoryAlignment());
    return parameter;
  }
  const auto& buffer = static_cast<const MTL::BufferBinding&>(binding);
  const Element element = element_of(buffer);
  parameter.scalar = element.scalar;
  parameter.lanes = element.lanes;
  // Reflection does not tell `constant` from `device const`. The former has the stricter rules.
  parameter.space = parameter.writable ? AddressSpace::device : AddressSpace::constant;
  parameter.type = (parameter.writable ? "device " : "constant ") + spelling_of(element) + "*";
  set_layout(parameter, buffer.bufferDataSize(), buffer.bufferAlignment());
  return parameter;
}

/// Buffers and then threadgroup memory, each by index.
std::vector<Reflected> read_bindings(const std::string& kernel, const NS::Array* bindings) {
  std::vector<Reflected> reflected;
  for (NS::UInteger i = 0, count = bindings ? bindings->count() : 0; i < count; ++i) {
    const auto& binding = *bindings->object<MTL::Binding>(i);
    const MTL::BindingType type = binding.type();
    if (type == MTL::BindingTypeBuffer || type == MTL::BindingTypeThreadgroupMemory) {
      if (binding.index() < kSlotCount)
        reflected.push_back({parameter_of(binding), binding.isUsed()});
    } else if (binding.isUsed()) {
      throw CompileError("kernel '" + kernel + "', parameter '" + text_of(binding.name()) +
                         "': only buffers and threadgroup memory can be bound, not textures, "
                         "samplers, tensors or ray-tracing structures");
    }
  }
  std::sort(reflected.begin(), reflected.end(), [](const Reflected& a, const Reflected& b) {
    return std::pair(in_threadgroup(a.parameter), a.parameter.index) <
           std::pair(in_threadgroup(b.parameter), b.parameter.index);
  });
  return reflected;
}

/// By name where there is one: the front end does not know an index that is not a literal.
bool same_parameter(const Parameter& declared, const Parameter& reflected) {
  return in_threadgroup(declared) == in_threadgroup(reflected) &&
         (declared.name.empty() ? declared.index == reflected.index
                                : declared.name == reflected.name);
}

/// False where the two compilers read the source differently, through a predefined macro say.
bool accounts_for(const std::vector<Declared>& signature, const std::vector<Reflected>& reflected) {
  return std::all_of(reflected.begin(), reflected.end(), [&](const Reflected& binding) {
    return !binding.used || std::any_of(signature.begin(), signature.end(), [&](const Declared& d) {
      return same_parameter(d.parameter, binding.parameter);
    });
  });
}

bool points_to_void(const std::string& type) {
  for (const char* word : {" void*", " void "}) {
    if ((' ' + type).find(word) != std::string::npos) return true;
  }
  return false;
}

Parameter combine(Parameter declared, const Parameter& reflected) {
  declared.index = reflected.index;
  declared.writable |= reflected.writable && !in_threadgroup(reflected);
  if (points_to_void(declared.type)) return declared;
  declared.scalar = reflected.scalar;
  declared.lanes = reflected.lanes;
  declared.size = reflected.size;
  declared.alignment = reflected.alignment;
  return declared;
}

/// For a parameter that Metal dropped, so that it still takes the argument that it declares.
Parameter typed_by_spelling(Parameter declared) {
  const Element element = element_named_in(declared.type);
  declared.scalar = element.scalar;
  declared.lanes = element.lanes;
  set_layout(declared, size_of(element.scalar) * std::bit_ceil(element.lanes), 1);
  return declared;
}

}  // namespace

Pipeline::Pipeline(MTL::Device& gpu, const Capabilities& capabilities, const std::string& name,
                   const MTL::Function& function, const Signature& signature, bool logs)
    : logs_(logs) {
  const auto descriptor = create<MTL::ComputePipelineDescriptor>();
  descriptor->setComputeFunction(&function);
  descriptor->setLabel(ns_string(name));
  MTL::ComputePipelineReflection* reflection = nullptr;
  NS::Error* error = nullptr;
  state_ = own(gpu.newComputePipelineState(
      descriptor.get(), MTL::PipelineOptionBindingInfo | MTL::PipelineOptionBufferTypeInfo,
      &reflection, &error));
  if (!state_ || !reflection) throw CompileError("kernel '" + name + "': " + text_of(error));

  info.name = name;
  info.max_threads_per_threadgroup =
      static_cast<std::uint32_t>(state_->maxTotalThreadsPerThreadgroup());
  info.simd_width = static_cast<std::uint32_t>(state_->threadExecutionWidth());
  info.static_threadgroup_memory =
      static_cast<std::uint32_t>(state_->staticThreadgroupMemoryLength());

  const auto add = [&](Parameter parameter, bool binds) {
    if (parameter.space == AddressSpace::constant) {
      parameter.alignment = std::max(parameter.alignment, capabilities.constant_alignment);
    }
    info.parameters.push_back(std::move(parameter));
    binds_.push_back(binds);
  };
  const std::vector<Reflected> reflected = read_bindings(name, reflection->bindings());
  if (!signature || !accounts_for(*signature, reflected)) {
    for (const Reflected& binding : reflected) add(binding.parameter, true);
    return;
  }
  // Apple does not document whether reflection lists a parameter that is unused, or one that is
  // switched off. Arguments must keep their positions either way.
  for (const Declared& declared : *signature) {
    const auto binding = std::find_if(reflected.begin(), reflected.end(), [&](const Reflected& r) {
      return same_parameter(declared.parameter, r.parameter);
    });
    const bool listed = binding != reflected.end();
    if (!declared.certain && !(listed && binding->used)) continue;
    add(listed ? combine(declared.parameter, binding->parameter)
               : typed_by_spelling(declared.parameter),
        listed);
  }
}

}  // namespace metalcore::driver::metal
