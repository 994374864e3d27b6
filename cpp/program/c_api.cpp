#include <metalcore.h>

#include <algorithm>
#include <cstring>
#include <new>

#include "core/text.h"
#include "metalcore/metalcore.h"

struct mc_error {
  mc_error_kind kind;
  std::string message;
};
struct mc_device {
  metalcore::Device handle;
};
struct mc_buffer {
  metalcore::Buffer handle;
};
struct mc_kernel {
  metalcore::Kernel handle;
};
struct mc_program {
  metalcore::Program handle;
};

namespace metalcore::c {
namespace {

static_assert(MC_BOOL == static_cast<int>(Scalar::boolean) &&
              MC_FLOAT64 == static_cast<int>(Scalar::float64));

/// Returned where there is no memory for another.
mc_error exhausted{MC_ERROR_OUT_OF_MEMORY, "out of memory"};

mc_error_kind kind_of(const std::exception& error) {
  if (dynamic_cast<const CompileError*>(&error)) return MC_ERROR_COMPILE;
  if (dynamic_cast<const KernelError*>(&error)) return MC_ERROR_KERNEL;
  if (dynamic_cast<const IndexError*>(&error)) return MC_ERROR_INDEX;
  if (dynamic_cast<const OutOfMemoryError*>(&error)) return MC_ERROR_OUT_OF_MEMORY;
  if (dynamic_cast<const TypeError*>(&error)) return MC_ERROR_TYPE;
  if (dynamic_cast<const ValueError*>(&error)) return MC_ERROR_VALUE;
  if (dynamic_cast<const FormatError*>(&error)) return MC_ERROR_FORMAT;
  return MC_ERROR_OTHER;
}

/// Runs `body` unless one of `required` is null, and returns what it throws.
template <class Body>
mc_error* guarded(const char* function, std::initializer_list<bool> required, Body body) noexcept
    try {
  try {
    if (std::ranges::count(required, false)) {
      core::fail<ValueError>(function, ": expected a pointer, got NULL");
    }
    body();
    return nullptr;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    return new mc_error{kind_of(error), error.what()};
  }
} catch (const std::bad_alloc&) {
  return &exhausted;
}

/// A C caller may pass any number for an enum, which C++ may not load as one.
template <class Enum>
unsigned number_in(const Enum& value) {
  static_assert(sizeof(Enum) == sizeof(unsigned));
  unsigned number;
  std::memcpy(&number, &value, sizeof number);
  return number;
}

Scalar scalar_for(const mc_element& element) {
  if (number_in(element) > MC_FLOAT64) {
    core::fail<ValueError>("buffer: expected an mc_element, got ", number_in(element));
  }
  return static_cast<Scalar>(element);
}

mc_buffer* typed(Buffer buffer, Scalar element) {
  buffer.set_element(element);
  return new mc_buffer{std::move(buffer)};
}

std::optional<Size3> size_for(const std::uint64_t (&axes)[3]) {
  if (!axes[0] && !axes[1] && !axes[2]) return std::nullopt;
  return Size3(axes[0], axes[1] ? axes[1] : 1, axes[2] ? axes[2] : 1);
}

Program::Sizes sizes_for(const mc_program* program, const std::uint64_t* sizes) {
  return {sizes, sizes ? program->handle.sizes().size() : 0};
}

const std::vector<ArrayInfo>& arrays_of(const mc_program* program, const mc_role& role,
                                        const std::uint64_t* sizes) {
  const unsigned number = number_in(role);
  if (number == MC_INPUT) return program->handle.inputs(sizes_for(program, sizes));
  if (number == MC_OUTPUT) return program->handle.outputs(sizes_for(program, sizes));
  if (number == MC_STATE) return program->handle.states();
  core::fail<ValueError>("program: expected an mc_role, got ", number);
}

template <class Item>
const Item& item_at(const char* function, const std::vector<Item>& items, std::size_t index) {
  if (index >= items.size()) {
    core::fail<ValueError>(function, ": expected an index below ", items.size(), ", got ", index);
  }
  return items[index];
}

void append(std::vector<Buffer>& handles, std::span<mc_buffer* const> buffers) {
  for (const mc_buffer* buffer : buffers) {
    if (!buffer) throw ValueError("mc_program_run: expected a buffer, got NULL");
    handles.push_back(buffer->handle);
  }
}

}  // namespace
}  // namespace metalcore::c

namespace c = metalcore::c;

mc_error_kind mc_error_code(const mc_error* error) { return error ? error->kind : mc_error_kind{}; }
const char* mc_error_message(const mc_error* error) { return error ? error->message.c_str() : ""; }
void mc_error_release(mc_error* error) {
  if (error != &c::exhausted) delete error;
}

mc_error* mc_device_open(const char* spec, mc_device** device) {
  return c::guarded(__func__, {!!device},
                    [&] { *device = new mc_device{metalcore::device(spec ? spec : "")}; });
}

const char* mc_device_name(const mc_device* device) {
  return device ? device->handle.info().name.c_str() : "";
}

bool mc_device_has(const mc_device* device, const char* feature) {
  return device && feature && device->handle.has(feature);
}

mc_error* mc_device_flush(const mc_device* device) {
  return c::guarded(__func__, {!!device}, [&] { device->handle.flush(); });
}

mc_error* mc_device_synchronize(const mc_device* device) {
  return c::guarded(__func__, {!!device}, [&] { device->handle.synchronize(); });
}

void mc_device_release(mc_device* device) { delete device; }

mc_error* mc_shutdown() {
  return c::guarded(__func__, {}, [] { metalcore::shutdown(); });
}

mc_error* mc_buffer_create(const mc_device* device, uint64_t nbytes, mc_element element,
                           mc_buffer** buffer) {
  return c::guarded(__func__, {device && buffer}, [&] {
    *buffer = c::typed(device->handle.buffer(nbytes), c::scalar_for(element));
  });
}

mc_error* mc_buffer_wrap(const mc_device* device, void* memory, uint64_t nbytes, mc_element element,
                         bool writable, void (*done)(void*), void* context, mc_buffer** buffer) {
  return c::guarded(__func__, {device && buffer, memory || !nbytes}, [&] {
    struct Owner {
      ~Owner() { done ? done(context) : void(); }
      void (*done)(void*) = nullptr;
      void* context = nullptr;
    };
    const metalcore::Scalar scalar = c::scalar_for(element);
    const auto owner = std::make_shared<Owner>();
    const std::span bytes(static_cast<std::byte*>(memory), nbytes);
    *buffer = c::typed(device->handle.wrap(bytes, owner, writable), scalar);
    owner->done = done, owner->context = context;
  });
}

mc_error* mc_buffer_slice(const mc_buffer* buffer, uint64_t offset, uint64_t nbytes,
                          mc_buffer** part) {
  return c::guarded(__func__, {buffer && part},
                    [&] { *part = new mc_buffer{buffer->handle.slice(offset, nbytes)}; });
}

uint64_t mc_buffer_size(const mc_buffer* buffer) { return buffer ? buffer->handle.nbytes() : 0; }

mc_error* mc_buffer_contents(const mc_buffer* buffer, void** memory) {
  return c::guarded(__func__, {buffer && memory},
                    [&] { *memory = buffer->handle.contents().data(); });
}

mc_error* mc_buffer_read(const mc_buffer* buffer, uint64_t offset, void* to, uint64_t nbytes) {
  return c::guarded(__func__, {!!buffer, to || !nbytes},
                    [&] { buffer->handle.read({static_cast<std::byte*>(to), nbytes}, offset); });
}

mc_error* mc_buffer_write(const mc_buffer* buffer, uint64_t offset, const void* from,
                          uint64_t nbytes) {
  return c::guarded(__func__, {!!buffer, from || !nbytes}, [&] {
    buffer->handle.write({static_cast<const std::byte*>(from), nbytes}, offset);
  });
}

mc_error* mc_buffer_copy(const mc_buffer* from, const mc_buffer* to) {
  return c::guarded(__func__, {from && to}, [&] { from->handle.copy_to(to->handle); });
}

void mc_buffer_release(mc_buffer* buffer) { delete buffer; }

mc_error* mc_kernel_compile(const mc_device* device, const char* source, const char* name,
                            mc_kernel** kernel) {
  return c::guarded(__func__, {device && source && name && kernel},
                    [&] { *kernel = new mc_kernel{device->handle.compile(source)[name]}; });
}

mc_error* mc_kernel_dispatch(const mc_kernel* kernel, const mc_argument* arguments, size_t count,
                             const mc_launch* launch) {
  const bool has_memory =
      launch && (launch->threadgroup_memory || !launch->threadgroup_memory_count);
  return c::guarded(__func__, {kernel && has_memory, arguments || !count}, [&] {
    std::vector<metalcore::Argument> values;
    for (const auto& [buffer, bytes, nbytes] : std::span(arguments, count)) {
      metalcore::Argument& value = values.emplace_back(nullptr);
      if (bytes) value = std::span(static_cast<const std::byte*>(bytes), nbytes);
      if (buffer) value = buffer->handle;
    }
    kernel->handle.dispatch(values,
                            {c::size_for(launch->grid),
                             c::size_for(launch->groups),
                             c::size_for(launch->threadgroup),
                             {launch->threadgroup_memory, launch->threadgroup_memory_count}});
  });
}

void mc_kernel_release(mc_kernel* kernel) { delete kernel; }

mc_error* mc_program_load(const mc_device* device, const char* path, mc_program** program) {
  return c::guarded(__func__, {device && path && program},
                    [&] { *program = new mc_program{{device->handle, path}}; });
}

size_t mc_program_size_count(const mc_program* program) {
  return program ? program->handle.sizes().size() : 0;
}

mc_error* mc_program_size(const mc_program* program, size_t index, mc_size_info* info) {
  return c::guarded(__func__, {program && info}, [&] {
    const auto& size = c::item_at("mc_program_size", program->handle.sizes(), index);
    *info = {size.name.c_str(), size.values.data(), size.values.size()};
  });
}

size_t mc_program_array_count(const mc_program* program, mc_role role) {
  return program && c::number_in(role) <= MC_STATE ? c::arrays_of(program, role, nullptr).size()
                                                   : 0;
}

mc_error* mc_program_array(const mc_program* program, mc_role role, size_t index,
                           const uint64_t* sizes, mc_array_info* info) {
  return c::guarded(__func__, {program && info}, [&] {
    const auto& array = c::item_at("mc_program_array", c::arrays_of(program, role, sizes), index);
    *info = {array.name.c_str(), array.dtype.c_str(), static_cast<mc_element>(array.element),
             array.shape.data(), array.shape.size(),  array.nbytes};
  });
}

mc_error* mc_program_prepare(const mc_program* program, const uint64_t* sizes) {
  return c::guarded(__func__, {!!program},
                    [&] { program->handle.prepare(c::sizes_for(program, sizes)); });
}

mc_error* mc_program_run(const mc_program* program, mc_buffer* const* inputs, size_t input_count,
                         mc_buffer* const* outputs, size_t output_count, const uint64_t* sizes) {
  return c::guarded(__func__, {!!program, inputs || !input_count, outputs || !output_count}, [&] {
    thread_local std::vector<metalcore::Buffer> spare;
    std::vector<metalcore::Buffer> buffers = std::move(spare);
    c::append(buffers, {inputs, input_count});
    c::append(buffers, {outputs, output_count});
    const std::span all(buffers);
    program->handle.run(all.first(input_count), all.last(output_count),
                        c::sizes_for(program, sizes));
    buffers.clear();
    spare = std::move(buffers);
  });
}

mc_error* mc_program_state(const mc_program* program, const char* name, mc_buffer** buffer) {
  return c::guarded(__func__, {program && name && buffer},
                    [&] { *buffer = new mc_buffer{program->handle.state(name)}; });
}

mc_error* mc_program_set_state(const mc_program* program, const char* name,
                               const mc_buffer* buffer) {
  return c::guarded(__func__, {program && name && buffer},
                    [&] { program->handle.set_state(name, buffer->handle); });
}

mc_error* mc_program_reset(const mc_program* program) {
  return c::guarded(__func__, {!!program}, [&] { program->handle.reset(); });
}

void mc_program_release(mc_program* program) { delete program; }
