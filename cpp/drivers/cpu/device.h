#pragma once

#include "drivers/cpu/allocation.h"
#include "drivers/cpu/submission.h"
#include "drivers/cpu/telemetry.h"
#include "drivers/driver.h"

namespace metalcore::driver::cpu {

class Device final : public driver::Device {
 public:
  explicit Device(OpenOptions options);

  std::unique_ptr<Allocation> allocate(std::uint64_t bytes, Storage storage) override;
  std::unique_ptr<Allocation> wrap(std::byte* data, std::uint64_t bytes, bool writable) override;
  std::unique_ptr<driver::Library> compile(const msl::Source& source) override;
  std::unique_ptr<Submission> submit(const CommandList& list, SubmitOptions options) override;
  Telemetry telemetry() override { return sensors_.read(); }

 private:
  const OpenOptions options_;
  const std::uint32_t cores_;
  Heap heap_;
  Sensors sensors_;
  Queue queue_;
};

}  // namespace metalcore::driver::cpu
