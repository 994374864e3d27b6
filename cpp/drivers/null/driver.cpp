// A device that runs nothing, for measuring the core alone. The CPU driver lends it memory and
// reflection.
#include "drivers/driver.h"

namespace metalcore::driver {
namespace {

class Finished : public Submission {
 public:
  bool wait(std::chrono::microseconds) override { return true; }
  Outcome outcome() override { return {}; }
};

class NullDevice : public Device {
 public:
  NullDevice() {
    info = cpu_->info;
    info.id = info.driver = "null";
    info.name = "Null device (runs nothing)";
  }

  std::unique_ptr<Allocation> allocate(std::uint64_t bytes, Storage storage) override {
    return cpu_->allocate(bytes, storage);
  }
  std::unique_ptr<Allocation> wrap(std::byte* data, std::uint64_t bytes, bool writable) override {
    return cpu_->wrap(data, bytes, writable);
  }
  std::unique_ptr<Library> compile(const msl::Source& source) override {
    return cpu_->compile(source);
  }
  std::unique_ptr<Submission> submit(const CommandList&, SubmitOptions) override {
    return std::make_unique<Finished>();
  }

 private:
  const std::unique_ptr<Device> cpu_ = cpu_driver().open(0, {});
};

}  // namespace

const Driver& null_driver() {
  static constexpr Driver driver{"null", [](std::string&) -> std::size_t { return 1; },
                                 [](std::size_t, OpenOptions) -> std::unique_ptr<Device> {
                                   return std::make_unique<NullDevice>();
                                 }};
  return driver;
}

}  // namespace metalcore::driver
