#include "metalcore/kernel.h"

#include <algorithm>
#include <utility>

#include "core/arguments.h"
#include "core/device.h"
#include "core/launch.h"
#include "core/text.h"

namespace metalcore {
namespace {

constexpr std::size_t kMaxParameters = 62;

bool takes_argument(const Parameter& parameter) {
  return parameter.space != AddressSpace::threadgroup;
}

[[noreturn]] void refuse_count(const KernelInfo& kernel, std::size_t given) {
  std::vector<std::string> names;
  for (const Parameter& parameter : kernel.parameters) {
    if (takes_argument(parameter)) names.push_back(parameter.name);
  }
  core::fail<TypeError>("kernel '", kernel.name, "': expected ", names.size(),
                        names.size() == 1 ? " argument (" : " arguments (",
                        core::listed(names, kMaxParameters), "), got ", given);
}

[[noreturn]] void refuse_overwrites(const KernelInfo& kernel, const std::string& given) {
  core::fail<ValueError>("kernel '", kernel.name,
                         "': expected writable buffer arguments in overwrites, got ", given);
}

core::Operand bind_groups(core::Device& device, const KernelInfo& kernel, const Buffer& groups) {
  constexpr std::uint64_t kBytes = 3 * sizeof(std::uint32_t);
  const core::Operand whole = core::operand_of(groups, false);
  if (groups.lease().device.get() != &device) {
    core::fail<ValueError>("kernel '", kernel.name, "': expected groups in a buffer of ",
                           device.driver->info.name, ", got one of ",
                           groups.lease().device->driver->info.name);
  }
  if (groups.element() != Scalar::untyped && groups.element() != Scalar::uint32 &&
      groups.element() != Scalar::int32) {
    core::fail<TypeError>("kernel '", kernel.name, "': expected groups of uint32, got ",
                          groups.element());
  }
  if (whole.size < kBytes || whole.offset % 4) {
    core::fail<ValueError>("kernel '", kernel.name,
                           "': expected groups to hold 3 aligned uint32, got ", whole.size,
                           " bytes at offset ", whole.offset);
  }
  device.initialise(groups.lease());
  return {whole.lease, whole.offset, kBytes, false};
}

}  // namespace

Kernel::Kernel(std::shared_ptr<core::Device> device,
               std::shared_ptr<const driver::Pipeline> pipeline)
    : device_(std::move(device)),
      pipeline_(std::move(pipeline)),
      argument_count_(std::ranges::count_if(info().parameters, takes_argument)) {
  if (info().parameters.size() > kMaxParameters) {
    core::fail<CompileError>("kernel '", info().name,
                             "': expected at most 62 parameters besides built-in inputs, got ",
                             info().parameters.size());
  }
}

const KernelInfo& Kernel::info() const { return pipeline_->info; }

Device Kernel::device() const { return Device(device_); }

void Kernel::dispatch(std::span<const Argument> arguments, const Launch& launch) const {
  core::Device& device = *device_;
  device.require_usable();
  const KernelInfo& kernel = info();
  const Limits& limits = device.driver->info.limits;
  if (arguments.size() != argument_count_) refuse_count(kernel, arguments.size());

  core::Work work{.command = {.kind = driver::Command::Kind::dispatch, .pipeline = pipeline_.get()},
                  .pipeline = &pipeline_};
  const bool has_threads = core::shape(work.command, launch, kernel, limits);
  core::check_threadgroup_memory(launch, kernel, limits);

  // Borrowed rather than used in place: a signal handler may dispatch while this call waits.
  thread_local std::vector<std::byte> spare;
  std::vector<std::byte> bytes = std::move(spare);
  bytes.clear();

  union Uninitialised {
    Uninitialised() {}
    core::Operand operands[kMaxParameters];
  } room;
  core::Operand* const operands = room.operands;
  core::Resources resources;
  std::size_t count = 0;
  auto argument = arguments.begin();
  std::uint64_t overwrites = launch.overwrites;
  for (const Parameter& parameter : kernel.parameters) {
    core::Operand& operand = operands[count++];
    if (!takes_argument(parameter)) {
      operand = {nullptr, 0, core::threadgroup_bytes(launch, parameter)};
      continue;
    }
    operand = core::bind_argument(device, kernel, count - 1, *argument++, bytes, resources);
    if (has_threads) core::check_reach({kernel, parameter}, operand, work.command);
    if (operand.role == core::Role::status && std::exchange(work.has_status, true)) {
      core::fail<ValueError>("kernel '", kernel.name, "': expected at most one STATUS, got two");
    }
    if (overwrites & 1) {
      if (!operand.write) refuse_overwrites(kernel, core::text("'", parameter.name, "'"));
      operand.role = core::Role::overwritten;
    }
    overwrites >>= 1;
  }
  if (overwrites) refuse_overwrites(kernel, "one past the last");
  work.operands = {operands, count};
  work.command.resource_count = static_cast<std::uint32_t>(resources.operands.size());
  if (launch.indirect) resources.operands.push_back(bind_groups(device, kernel, *launch.indirect));
  if (!resources.operands.empty()) {
    resources.operands.insert(resources.operands.begin(), operands, operands + count);
    work.operands = resources.operands;
  }
  work.bytes = bytes;
  // A driver may have to wait for the counts.
  std::optional<core::Blocking> blocking;
  if (launch.indirect) blocking.emplace();
  if (has_threads) device.enqueue(work);
  spare = std::move(bytes);
}

}  // namespace metalcore
