#include "drivers/metal/pipeline.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <utility>

#include "drivers/metal/data_types.h"
#include "drivers/metal/fields.h"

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
  if (binding.type() == MTL::BindingTypeSampler) {
    parameter.space = AddressSpace::sampler;
    parameter.type = "sampler";
    parameter.size = kHandleBytes;
    return parameter;
  }
  if (binding.type() == MTL::BindingTypeTexture) {
    const auto& texture = static_cast<const MTL::TextureBinding&>(binding);
    describe_texture(parameter, texture.textureType(), texture.textureDataType(), binding.access(),
                     texture.isDepthTexture());
    if (texture.arrayLength() > 1)
      parameter.size *= parameter.length = static_cast<std::uint32_t>(texture.arrayLength());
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
  parameter.fields = fields_of(buffer.bufferStructType(), parameter.size);
  return parameter;
}

/// Buffers, threadgroup memory, textures and samplers, each by index.
std::vector<Reflected> read_bindings(const std::string& kernel, const NS::Array* bindings) {
  std::vector<Reflected> reflected;
  for (NS::UInteger i = 0, count = bindings ? bindings->count() : 0; i < count; ++i) {
    const auto& binding = *bindings->object<MTL::Binding>(i);
    const MTL::BindingType type = binding.type();
    try {
      if (type <= MTL::BindingTypeSampler) {
        if (binding.index() < kSlotCount || type == MTL::BindingTypeTexture)
          reflected.push_back({parameter_of(binding), binding.isUsed()});
      } else if (binding.isUsed()) {
        throw CompileError("tensors, function tables and ray-tracing structures cannot be bound");
      }
    } catch (const CompileError& error) {
      throw CompileError("kernel '" + kernel + "', parameter '" + text_of(binding.name()) +
                         "': " + error.what());
    }
  }
  std::ranges::sort(reflected, {}, [](const Reflected& r) {
    return std::pair(std::max(r.parameter.space, AddressSpace::constant), r.parameter.index);
  });
  return reflected;
}

/// By name where there is one: the front end does not know an index that is not a literal.
bool same_parameter(const Parameter& declared, const Parameter& reflected) {
  return table_of(declared.space) == table_of(reflected.space) &&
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

/// Reflection has no length for an array of samplers, nor for one of a single texture.
std::uint32_t spelled_length(const Parameter& declared) {
  const std::string& type = declared.type;
  if (type.find("array<") >=
      type.find(declared.space == AddressSpace::sampler ? "sampler" : "texture"))
    return 0;
  std::uint32_t length = 0;
  const std::size_t start = std::min(type.find_first_not_of(", ", type.rfind(',')), type.size());
  std::from_chars(type.data() + start, type.data() + type.size(), length);
  if (length == 0)
    throw CompileError("parameter '" + declared.name +
                       "': expected a number for its length, got '" + type + "'");
  return length;
}

void respell(std::vector<Parameter>& fields, const std::vector<Parameter>& declared) {
  for (Parameter& field : fields) {
    const auto same = std::ranges::find(declared, field.name, &Parameter::name);
    if (same == declared.end()) continue;
    field.type = same->type;
    respell(field.fields, same->fields);
  }
}

Parameter combine(Parameter declared, Parameter reflected) {
  if (declared.is_handle()) {
    reflected.type = declared.type;
    if (!reflected.length && (reflected.length = spelled_length(declared)))
      reflected.size *= reflected.length;
    if (!reflected.writable && declared.type.find("read") != std::string::npos)
      reflected.access = TextureAccess::read;
    return reflected;
  }
  respell(reflected.fields, declared.fields);
  declared.fields = std::move(reflected.fields);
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
  if ((declared.ignored = declared.holds_handles())) return declared;
  const Element element = element_named_in(declared.type);
  declared.scalar = element.scalar;
  declared.lanes = element.lanes;
  set_layout(declared, size_of(element.scalar) * std::bit_ceil(element.lanes), 1);
  return declared;
}

}  // namespace

Pipeline::Pipeline(MTL::Device& gpu, const Capabilities& capabilities, const std::string& name,
                   const MTL::Function& function, const Signature& signature, bool logs,
                   bool reads_origin)
    : logs_(logs), reads_origin_(reads_origin) {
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
    if (!parameter.fields.empty() && !capabilities.argument_buffers) {
      throw CompileError("kernel '" + name + "', parameter '" + parameter.name +
                         "': argument buffers need a GPU of the Metal 3 family");
    }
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
