#include "late_driver.h"

#include <algorithm>
#include <cstring>
#include <future>
#include <random>

#include "core/device.h"

namespace {

using namespace metalcore;
using namespace std::chrono_literals;
using Controls = std::shared_ptr<LateDevice::Controls>;

struct Memory : driver::Allocation {
  ~Memory() override { controls->allocated -= owned.size(); }

  Controls controls;
  std::vector<std::byte> owned;
  std::byte* data;
};

struct OneKernel : driver::Library {
  explicit OneKernel(Controls controls) : controls(std::move(controls)) {}

  const std::vector<std::string>& kernel_names() const override { return names; }
  std::vector<FunctionConstant> function_constants(const std::string&) const override { return {}; }
  const std::vector<msl::Dependency>& dependencies() const override { return none; }
  std::unique_ptr<driver::Pipeline> make_pipeline(const std::string& name,
                                                  std::span<const ConstantValue>) override {
    ++controls->pipelines;
    std::this_thread::sleep_for(2ms);
    auto pipeline = std::make_unique<driver::Pipeline>();
    pipeline->info = {name, {}, 256};
    for (const std::uint32_t i : {0, 1, 2}) {
      pipeline->info.parameters.push_back({.name = {"xya"[i]},
                                           .index = i,
                                           .reference = i == 2,
                                           .writable = i == 1,
                                           .scalar = Scalar::uint32,
                                           .size = 4,
                                           .alignment = 4});
    }
    return pipeline;
  }

  Controls controls;
  std::vector<std::string> names{"mix"};
  std::vector<msl::Dependency> none;
};

struct Ticket : driver::Submission {
  bool wait(std::chrono::microseconds timeout) override {
    return result.wait_for(timeout) == std::future_status::ready;
  }
  driver::Outcome outcome() override { return result.get(); }

  std::shared_future<driver::Outcome> result;
};

class Late : public driver::Device {
 public:
  explicit Late(Controls controls) : controls_(std::move(controls)) {
    info = {.id = "late", .name = "Late", .driver = "late", .limits = {1u << 30, 1u << 30}};
  }
  ~Late() override {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    wake_.notify_one();
    worker_.join();
  }

  std::unique_ptr<driver::Allocation> allocate(std::uint64_t bytes, Storage storage) override {
    if (controls_->allocated + bytes > controls_->capacity) return nullptr;
    controls_->allocated += bytes;
    auto memory = adopt(nullptr, bytes);
    memory->owned.assign(bytes, std::byte{0xcd});
    memory->data = memory->owned.data();
    if (storage == Storage::shared) memory->host = memory->data;
    return memory;
  }
  std::unique_ptr<driver::Allocation> wrap(std::byte* data, std::uint64_t bytes, bool) override {
    return adopt(data, bytes);
  }
  std::unique_ptr<driver::Library> compile(const msl::Source&) override {
    return std::make_unique<OneKernel>(controls_);
  }
  std::unique_ptr<driver::Submission> submit(const driver::CommandList& list,
                                             driver::SubmitOptions) override {
    controls_->most_in_flight = std::max<int>(controls_->most_in_flight, ++controls_->in_flight);
    auto ticket = std::make_unique<Ticket>();
    const std::lock_guard lock(mutex_);
    ticket->result = batches_.emplace_back([this, &list] { return run(list); }).get_future();
    wake_.notify_one();
    return ticket;
  }

 private:
  std::unique_ptr<Memory> adopt(std::byte* data, std::uint64_t bytes) {
    auto memory = std::make_unique<Memory>();
    memory->controls = controls_;
    memory->host = memory->data = data;
    memory->size = bytes;
    return memory;
  }

  void serve() {
    for (;;) {
      std::unique_lock lock(mutex_);
      wake_.wait(lock, [&] { return stopping_ || !batches_.empty(); });
      if (batches_.empty()) return;
      auto batch = std::move(batches_.front());
      batches_.pop_front();
      lock.unlock();
      batch();
    }
  }

  driver::Outcome run(const driver::CommandList& list) {
    do {
      std::this_thread::sleep_for(1us * (random_() % 100));
    } while (controls_->paused);
    std::vector<driver::Command> commands = list.commands;
    for (auto first = commands.begin(); first != commands.end();) {
      const auto last = std::find_if(first + 1, commands.end(), [](auto& c) { return c.barrier; });
      std::shuffle(first, last, random_);
      first = last;
    }
    driver::Outcome outcome;
    for (const driver::Command& command : commands) {
      if (!execute(list, command)) outcome.error = "kernel 'mix' failed";
    }
    controls_->commands_run += static_cast<int>(commands.size());
    --controls_->in_flight;
    return outcome;
  }

  static bool execute(const driver::CommandList& list, const driver::Command& command) {
    const auto bindings = list.bindings_of(command);
    const auto at = [&](int slot) -> void* {
      const auto* memory = static_cast<const Memory*>(bindings[slot].allocation);
      return (memory ? memory->data : const_cast<std::byte*>(list.bytes.data())) +
             bindings[slot].offset;
    };
    if (command.kind == driver::Command::Kind::fill)
      return std::memset(at(0), command.fill_byte, bindings[0].size);
    if (command.kind == driver::Command::Kind::copy)
      return std::memcpy(at(1), at(0), bindings[0].size);
    const auto word = [&](int slot) { return static_cast<std::uint32_t*>(at(slot)); };
    for (std::uint64_t i = 0; i < command.grid.x; ++i)
      word(1)[i] = word(1)[i] * *word(2) + word(0)[i];
    return *word(2) != 0;
  }

  Controls controls_;
  std::mt19937 random_{1};
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<std::packaged_task<driver::Outcome()>> batches_;
  bool stopping_ = false;
  std::thread worker_{&Late::serve, this};
};

}  // namespace

LateDevice::LateDevice()
    : device(core::Device::open(std::make_unique<Late>(controls))),
      mix(device.compile("")["mix"]) {}
