// The public face of a program: what the caller gives is checked here.
#include "metalcore/program.h"

#include <algorithm>

#include "core/device.h"
#include "core/text.h"
#include "program/loaded.h"

namespace metalcore {
namespace {

constexpr std::uint64_t kBufferAlignment = 16;

std::string spelled(const ArrayInfo& array) {
  std::string text = array.dtype + "[";
  for (std::size_t i = 0; i < array.shape.size(); ++i) {
    text += (i ? ", " : "") + std::to_string(array.shape[i]);
  }
  return text + "]";
}

/// Where a buffer stands in a call.
struct Use {
  const char *operation, *role;
  bool written, may_be_longer;
};

void check_buffer(const Device& device, const Use& use, const ArrayInfo& array,
                  const Buffer& buffer) {
  const auto site = [&] {
    return core::text(use.operation, ": ", use.role, " '", array.name, "': expected ");
  };
  const core::Lease& lease = buffer.lease();
  if (const Device owner(lease.device); owner != device) {
    core::fail<ValueError>(site(), "a buffer of ", device.info().id, ", got one of ",
                           owner.info().id);
  }
  if (buffer.element() != Scalar::untyped && buffer.element() != array.element) {
    core::fail<TypeError>(site(), array.dtype, ", got ", buffer.element());
  }
  if (use.may_be_longer ? buffer.nbytes() < array.nbytes : buffer.nbytes() != array.nbytes) {
    core::fail<ValueError>(site(), array.nbytes, " bytes for ", spelled(array), ", got ",
                           buffer.nbytes());
  }
  if (use.written && !buffer.writable()) {
    core::fail<ValueError>(site(), "a writable buffer, got wrapped read-only memory");
  }
  const driver::Allocation& memory = *lease.block->allocation;
  const auto base = memory.host ? reinterpret_cast<std::uintptr_t>(memory.host) : memory.address;
  const std::uint64_t past = (base + lease.block->origin + buffer.offset()) % kBufferAlignment;
  if (past && array.nbytes) {
    core::fail<ValueError>(site(), "a buffer that starts on a multiple of ", kBufferAlignment,
                           " bytes, got one ", past, " past that");
  }
}

std::string names_of(const std::vector<ArrayInfo>& arrays) {
  std::vector<std::string> names;
  for (const ArrayInfo& array : arrays) names.push_back(array.name);
  return core::listed(names);
}

void check_buffers(const Device& device, const Use& use, const std::vector<ArrayInfo>& arrays,
                   std::span<const Buffer> buffers) {
  if (buffers.size() != arrays.size()) {
    core::fail<TypeError>("run: expected a buffer for each ", use.role, " (", names_of(arrays),
                          "), got ", buffers.size());
  }
  for (std::size_t i = 0; i < arrays.size(); ++i) check_buffer(device, use, arrays[i], buffers[i]);
}

std::size_t state_named(const char* operation, const std::vector<ArrayInfo>& states,
                        std::string_view name) {
  const auto found = std::ranges::find(states, name, &ArrayInfo::name);
  if (found == states.end()) {
    core::fail<ValueError>(operation, ": expected a name from the program's state (",
                           names_of(states), "), got '", name, "'");
  }
  return found - states.begin();
}

}  // namespace

Program::Program(const Device& device, const std::filesystem::path& path,
                 const ProgramOptions& options) {
  const core::Blocking blocking;
  program::naming(path, [&] {
    loaded_ = std::make_shared<program::Loaded>(device, program::Container::open(path), options);
  });
}

Device Program::device() const { return loaded_->device; }
const std::vector<DynamicSize>& Program::sizes() const { return loaded_->manifest.sizes; }
const std::vector<ArrayInfo>& Program::states() const { return loaded_->manifest.states; }
std::string_view Program::description() const { return loaded_->manifest.description; }

const std::vector<ArrayInfo>& Program::inputs(Sizes sizes) const {
  return (sizes.empty() ? loaded_->manifest.plans.back() : loaded_->plan_for("inputs", sizes))
      .inputs;
}

const std::vector<ArrayInfo>& Program::outputs(Sizes sizes) const {
  return (sizes.empty() ? loaded_->manifest.plans.back() : loaded_->plan_for("outputs", sizes))
      .outputs;
}

std::vector<Buffer> Program::buffers(const std::vector<ArrayInfo>& arrays) const {
  std::vector<Buffer> made;
  for (const ArrayInfo& array : arrays) {
    made.emplace_back(loaded_->device.buffer(array.nbytes)).set_element(array.element);
  }
  return made;
}

void Program::prepare(Sizes sizes) const { loaded_->prepare(loaded_->plan_for("prepare", sizes)); }

void Program::run(std::span<const Buffer> inputs, std::span<const Buffer> outputs,
                  Sizes sizes) const {
  const program::Plan& plan = loaded_->plan_for("run", sizes);
  check_buffers(loaded_->device, {"run", "input", false, !sizes.empty()}, plan.inputs, inputs);
  check_buffers(loaded_->device, {"run", "output", true, !sizes.empty()}, plan.outputs, outputs);
  loaded_->run(plan, inputs, outputs);
}

Buffer Program::state(std::string_view name) const {
  return loaded_->state(state_named("state", states(), name));
}

void Program::set_state(std::string_view name, const Buffer& buffer) const {
  const std::size_t number = state_named("set_state", states(), name);
  check_buffer(loaded_->device, {"set_state", "state", true, false}, states()[number], buffer);
  loaded_->set_state(number, buffer);
}

void Program::reset() const { loaded_->reset(); }

}  // namespace metalcore
