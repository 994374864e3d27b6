// Threads allocate, dispatch, copy, view and drop at random; a serial model says what they must
// see.
#include <algorithm>
#include <cstring>
#include <functional>
#include <future>
#include <random>

#include "check.h"
#include "late_driver.h"

namespace {

using namespace metalcore;
using Words = std::vector<std::uint32_t>;

class Program {
 public:
  Program(Device device, Kernel mix, Buffer table, unsigned seed)
      : device_(device), mix_(mix), table_{table, table.read<std::uint32_t>()}, random_(seed) {
    for (int i = 0; i < 6; ++i) slots_.push_back(make());
  }

  void run(int steps) {
    for (int i = 0; i < steps; ++i) step();
    for (Slot& slot : slots_) CHECK(slot.buffer.read<std::uint32_t>() == slot.model);
    for (const View& view : views_) CHECK(view.holds());
  }

 private:
  struct Slot {
    Buffer buffer;
    Words model;
  };
  struct Range {
    Buffer buffer;
    std::uint32_t* model;
  };
  struct View {
    Buffer share;
    std::span<std::byte> bytes;
    Words expected;
    bool holds() const { return std::memcmp(bytes.data(), expected.data(), bytes.size()) == 0; }
  };

  std::size_t below(std::size_t bound) { return random_() % bound; }
  Slot& any() { return slots_[below(slots_.size())]; }

  Slot make() {
    Words model(kLongest + below(300));
    const BufferOptions options{below(2) ? Storage::shared : Storage::private_, below(8) != 0};
    if (below(3) == 0) return {device_.buffer(4 * model.size(), options), model};
    std::ranges::generate(model, std::ref(random_));
    if (below(4)) return {device_.buffer(model, options), model};
    const auto memory = std::make_shared<Words>(model);
    return {device_.wrap(std::as_writable_bytes(std::span(*memory)), memory), model};
  }

  Range range(Slot& slot, std::size_t size) {
    const std::size_t start = below(slot.model.size() - size + 1);
    return {slot.buffer.slice(4 * start, 4 * size), slot.model.data() + start};
  }

  /// Queues a device operation, and returns what it does to the model.
  std::function<void()> queue() {
    const std::size_t size = 1 + below(kLongest);
    const Range x = range(below(5) ? any() : table_, size), y = range(any(), size);
    const auto a = static_cast<std::uint32_t>(random_() | 1);
    const bool apart =
        std::less_equal()(x.model + size, y.model) || std::less_equal()(y.model + size, x.model);
    if (below(8) == 0) {
      y.buffer.fill(static_cast<std::uint8_t>(a));
      return [=] { std::memset(y.model, static_cast<std::uint8_t>(a), 4 * size); };
    }
    if (below(4) == 0 || !apart) {
      x.buffer.copy_to(y.buffer);
      return [=] { std::memmove(y.model, x.model, 4 * size); };
    }
    mix_({x.buffer, y.buffer, a}, {.grid = size});
    return [=] {
      for (std::size_t i = 0; i < size; ++i) y.model[i] = y.model[i] * a + x.model[i];
    };
  }

  void replay_graph() {
    const Graph graph = device_.record();
    std::vector<std::function<void()>> effects;
    for (std::size_t i = below(8); i > 0; --i) effects.push_back(queue());
    graph.end();
    for (std::size_t i = below(3); i > 0; --i) {
      graph.replay();
      for (const auto& effect : effects) effect();
    }
  }

  void drop() {
    Slot& slot = any();
    if (slot.buffer.storage() == Storage::shared && below(3) == 0) {
      views_.push_back({slot.buffer, slot.buffer.contents(), slot.model});
    }
    slot = make();
    if (views_.size() < 4) return;
    CHECK(views_.front().holds());
    views_.erase(views_.begin());
  }

  void step() {
    const std::size_t choice = below(100);
    if (choice < 72) return queue()();
    if (choice < 86) return drop();
    if (choice < 90) return replay_graph();
    if (choice == 90) return below(2) ? device_.trim() : device_.flush();
    Slot& slot = any();
    if (choice < 95) {
      CHECK(slot.buffer.read<std::uint32_t>() == slot.model);
      return;
    }
    const Range part = range(slot, kLongest);
    std::generate_n(part.model, kLongest, std::ref(random_));
    part.buffer.write(std::as_bytes(std::span(part.model, kLongest)));
  }

  static constexpr std::size_t kLongest = 64;
  Device device_;
  Kernel mix_;
  Slot table_;  ///< Read by every thread.
  std::mt19937 random_;
  std::vector<Slot> slots_;
  std::vector<View> views_;
};

void run_threads(const Device& device, const Kernel& mix) {
  device.set_cache_limit(16 << 10);
  {
    const Buffer table = device.buffer(Words(200, 0x9e3779b9));
    std::vector<std::future<void>> threads;
    for (unsigned seed = 0; seed < 4; ++seed) {
      threads.push_back(
          std::async(std::launch::async, [=] { Program(device, mix, table, seed).run(4000); }));
    }
    for (auto& thread : threads) thread.get();
  }
  device.synchronize();
  CHECK(device.memory().active == 0);
  CHECK(device.memory().cached <= 16 << 10);
  CHECK(device.memory().hits > 0);
}

}  // namespace

TEST(a_random_mix_matches_a_serial_model_on_a_driver_that_reorders) {
  const LateDevice late;
  run_threads(late.device, late.mix);
}

TEST(a_random_mix_matches_a_serial_model_on_the_cpu) {
  const Device cpu = device("cpu");
  run_threads(cpu, cpu.compile(R"(
      kernel void mix(device const uint* x, device uint* y, constant uint& a,
                      uint i [[thread_position_in_grid]]) { y[i] = y[i] * a + x[i]; })")["mix"]);
}
