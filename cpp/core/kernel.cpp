#include "metalcore/kernel.h"

#include <algorithm>
#include <utility>

#include "core/arguments.h"
#include "core/device.h"
#include "core/launch.h"
#include "core/text.h"

namespace metalcore {
namespace {

constexpr std::size_t kMaxParameters = 62;  // Metal's 31 buffers and 31 threadgroup slots.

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

}  // namespace

Kernel::Kernel(std::shared_ptr<core::Device> device,
               std::shared_ptr<const driver::Pipeline> pipeline)
    : device_(std::move(device)),
      pipeline_(std::move(pipeline)),
      argument_count_(std::ranges::count_if(info().parameters, takes_argument)) {
  if (info().parameters.size() > kMaxParameters) {
    core::fail<CompileError>("kernel '", info().name,
                             "': expected at most 31 buffer and 31 threadgroup parameters, got ",
                             info().parameters.size(), " in all");
  }
}

const KernelInfo& Kernel::info() const { return pipeline_->info; }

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

  core::Operand operands[kMaxParameters];
  std::size_t count = 0;
  auto argument = arguments.begin();
  std::uint64_t overwrites = launch.overwrites;
  for (const Parameter& parameter : kernel.parameters) {
    core::Operand& operand = operands[count++];
    if (!takes_argument(parameter)) {
      operand = {nullptr, 0, core::threadgroup_bytes(launch, parameter)};
      continue;
    }
    operand = core::bind_argument(device, kernel, parameter, *argument++, bytes);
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
  work.bytes = bytes;
  if (has_threads) device.enqueue(work);
  spare = std::move(bytes);
}

}  // namespace metalcore
