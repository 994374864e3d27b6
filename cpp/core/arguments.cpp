#include "core/arguments.h"

#include <cstring>

#include "core/device.h"
#include "core/resources.h"
#include "core/text.h"
#include "core/values.h"

namespace metalcore::core {
namespace {

bool is_numeric(Scalar scalar) { return size_of(scalar) != 0; }

/// `float3`, and arrays and matrices of it: every third scalar is followed by a gap.
bool has_padded_triples(const Parameter& parameter) {
  return parameter.lanes % 3 == 0 &&
         parameter.size * 3 == parameter.lanes * size_of(parameter.scalar) * 4;
}

std::uint64_t pack_bytes(const Device& device, const Site& site, const Argument& argument,
                         std::vector<std::byte>& bytes) {
  const Parameter& parameter = site.parameter;
  std::uint64_t size = argument.count;
  // A struct may come without the padding at its end.
  const bool fits =
      size <= parameter.size && size + parameter.alignment > parameter.size &&
      (size == parameter.size || !is_numeric(parameter.scalar) || has_padded_triples(parameter));
  if (fits) {
    size = parameter.size;
  } else if (parameter.reference || size == 0 || size % parameter.size) {
    fail<ValueError>(site, ": expected ", parameter.reference ? "" : "a multiple of ",
                     parameter.size, " bytes for '", parameter.type, "', got ", size);
  }
  std::memcpy(reserve(device, site, size, bytes), argument.bytes, argument.count);
  return size;
}

std::uint64_t pack_numbers(const Device& device, const Site& site, const Argument& argument,
                           std::vector<std::byte>& bytes) {
  const Parameter& parameter = site.parameter;
  if (!is_numeric(parameter.scalar)) {
    fail<TypeError>(site, ": expected a structured value, bytes or a buffer for '", parameter.type,
                    "', got ", describe(argument));
  }
  const std::span<const Argument> numbers = argument.kind == Argument::Kind::list
                                                ? std::span(argument.items, argument.count)
                                                : std::span(&argument, 1);
  std::uint64_t size = parameter.size;
  if (numbers.size() != parameter.lanes) {
    if (parameter.reference || numbers.empty() || numbers.size() % parameter.lanes) {
      fail<TypeError>(site, ": expected ", parameter.reference ? "" : "a multiple of ",
                      parameter.lanes, parameter.lanes == 1 ? " number" : " numbers", " for '",
                      parameter.type, "', got ", describe(argument));
    }
    size *= numbers.size() / parameter.lanes;
  }
  std::byte* const out = reserve(device, site, size, bytes);
  const bool padded = has_padded_triples(parameter);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const std::size_t place = padded ? i + i / 3 : i;
    const Conversion result =
        convert(numbers[i], parameter.scalar, out + place * size_of(parameter.scalar));
    if (result != Conversion::done) refuse(result, text(site), numbers[i], parameter.scalar);
  }
  return size;
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Site& site) {
  if (site.outer) return out << *site.outer << ", field '" << site.parameter.name << "'";
  return out << "kernel '" << site.kernel.name << "', argument '" << site.parameter.name << "' ("
             << table_of(site.parameter.space) << ' ' << site.parameter.index << ")";
}

void require_device(const Device& device, const Site& site, const Lease& lease, const char* what) {
  if (lease.device.get() == &device) return;
  fail<ValueError>(site, ": expected a ", what, " of ", device.driver->info.name, " (",
                   device.driver->info.id, "), got one of ", lease.device->driver->info.name, " (",
                   lease.device->driver->info.id, ")");
}

void refuse_overrun(const Site& site, std::uint64_t bytes, const Size3& grid) {
  fail<ValueError>(site, ": ", driver::overrun(site.parameter, bytes, grid));
}

Operand bind_buffer(Device& device, const Site& site, const Buffer& buffer) {
  const Parameter& parameter = site.parameter;
  Lease& lease = buffer.lease();
  require_device(device, site, lease, "buffer");
  if (buffer.element() != parameter.scalar && buffer.element() != Scalar::untyped &&
      is_numeric(parameter.scalar)) {
    fail<TypeError>(site, ": expected ", parameter.scalar, " for '", parameter.type, "', got ",
                    buffer.element(), ". Convert it with astype, or pass its raw bytes as an ",
                    "untyped buffer.");
  }
  if (buffer.triples() && has_padded_triples(parameter)) {
    fail<TypeError>(site, ": expected rows of 4 for '", parameter.type,
                    "', whose 3-vectors are padded, got rows of 3. Declare a packed type.");
  }
  if (parameter.writable && !lease.block->writable) {
    fail<ValueError>(site, ": expected a writable buffer for '", parameter.type,
                     "', got wrapped read-only memory");
  }
  if (parameter.reference && buffer.nbytes() < parameter.size) {
    fail<ValueError>(site, ": expected at least ", parameter.size, " bytes for '", parameter.type,
                     "', got ", buffer.nbytes());
  }
  const Operand operand = operand_of(buffer, parameter.writable);
  const driver::Allocation& memory = *lease.block->allocation;
  const auto address =
      (memory.host ? reinterpret_cast<std::uintptr_t>(memory.host) : memory.address) +
      operand.offset;
  if (address & (parameter.alignment - 1)) {
    fail<ValueError>(site, ": expected memory aligned to ", parameter.alignment, " bytes for '",
                     parameter.type, "', got a start ", address % parameter.alignment,
                     " bytes past that");
  }
  device.initialise(lease);
  return operand;
}

std::byte* reserve(const Device& device, const Site& site, std::uint64_t size,
                   std::vector<std::byte>& bytes) {
  const std::uint32_t limit = device.driver->info.limits.max_inline_bytes;
  if (size > limit) {
    fail<ValueError>(site, ": expected at most ", limit, " bytes by value, got ", size,
                     ". Pass a buffer.");
  }
  const std::size_t at = bytes.size();
  bytes.resize(at + ((size + 15) & ~std::uint64_t{15}));
  return bytes.data() + at;
}

std::uint64_t pack_value(const Device& device, const Site& site, const Argument& argument,
                         std::vector<std::byte>& bytes) {
  return argument.kind == Argument::Kind::bytes ? pack_bytes(device, site, argument, bytes)
                                                : pack_numbers(device, site, argument, bytes);
}

Operand bind_argument(Device& device, const KernelInfo& kernel, std::size_t slot,
                      const Argument& argument, std::vector<std::byte>& bytes,
                      Resources& resources) {
  const Parameter& parameter = kernel.parameters[slot];
  const Site site{kernel, parameter};
  if (argument.kind == Argument::Kind::none && !parameter.is_handle()) {
    if (!parameter.reference) return {};
    fail<TypeError>(site, ": expected a value for '", parameter.type,
                    "', since only a pointer can be null, got None");
  }
  if (parameter.is_handle() || !parameter.fields.empty()) {
    return parameter.ignored ? Operand{}
                             : bind_handles(device, site, slot, argument, bytes, resources);
  }
  if (argument.kind == Argument::Kind::buffer) return bind_buffer(device, site, *argument.buffer);
  if (argument.kind == Argument::Kind::status) {
    if (!parameter.writable || parameter.size != sizeof(Status) || is_numeric(parameter.scalar)) {
      fail<TypeError>(site, ": expected a value for '", parameter.type,
                      "', got STATUS, which is for 'device metalcore::Status&'");
    }
    return {nullptr, 0, sizeof(Status), false, Role::status};
  }
  if (parameter.writable) {
    fail<TypeError>(site, ": expected a buffer or an array for '", parameter.type,
                    "', which the kernel may write, got ", describe(argument));
  }
  const std::uint64_t offset = bytes.size();
  return {nullptr, offset, pack_value(device, site, argument, bytes), false};
}

}  // namespace metalcore::core
