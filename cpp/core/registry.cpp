// Finds drivers, and opens each device once.
#include <dlfcn.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <map>
#include <tuple>
#include <utility>

#include "core/device.h"
#include "core/text.h"
#include "metalcore/device.h"
#include "metalcore/host.h"

namespace metalcore {
namespace {

using core::fail;
using driver::Driver;

/// For work at shutdown that the user has stopped waiting for.
constexpr std::chrono::seconds kGrace{2};

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

bool emulation_is_forced() {
  const std::string mode = environment("METALCORE_FLOAT64");
  if (!mode.empty() && mode != "native" && mode != "emulated") {
    fail<ValueError>("METALCORE_FLOAT64: expected 'native' or 'emulated', got '", mode, "'");
  }
  return mode == "emulated";
}

/// Whether the pose called `name` is Apple's.
bool is_apple(std::string_view name, const char* source) {
  if (name != "apple" && name != "none") {
    fail<ValueError>(source, ": expected the pose 'apple' or 'none', got '", name, "'");
  }
  return name == "apple";
}

bool posed_by_default() {
  const std::string name = environment("METALCORE_POSE");
  return !name.empty() && is_apple(name, "METALCORE_POSE");
}

bool can_pose(const Driver* driver) {
  return driver == &driver::cpu_driver() || driver == &driver::cuda_driver() ||
         driver == &driver::cuda_offline_driver();
}

/// A device's id or a spec, without the pose.
std::string_view unposed(std::string_view spec) { return spec.substr(0, spec.find('@')); }

const Driver* load_plugin() {
  const std::string path = environment("METALCORE_DRIVER_PLUGIN");
  if (path.empty()) return nullptr;
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library ? dlsym(library, "metalcore_driver_plugin") : nullptr;
  if (!entry) fail<Error>("METALCORE_DRIVER_PLUGIN: expected a driver library, got: ", dlerror());
  return reinterpret_cast<decltype(&metalcore_driver_plugin)>(entry)();
}

class Registry {
 public:
  /// A forked child gets its own, and never touches the parent's or its lock.
  static Registry& get() {
    static std::atomic<Registry*> current{nullptr};
    Registry* registry = current.load();
    if (registry && registry->depth_ == core::fork_depth) return *registry;
    auto fresh = std::make_unique<Registry>();
    return current.compare_exchange_strong(registry, fresh.get()) ? *fresh.release() : *registry;
  }

  std::vector<Device> all(bool posed) {
    std::vector<Device> result;
    for (const Driver* driver : listed()) {
      std::string why_none;
      const std::size_t count = driver->count(why_none);
      for (std::size_t i = 0; i < count; ++i) result.push_back(open(*driver, i, false, posed));
    }
    return result;
  }

  Device find(std::string_view spec, bool sanitize, bool posed) {
    const std::string_view name = spec.substr(0, spec.find(':'));
    std::size_t index = 0;
    bool is_driver_spec = true;
    if (name.size() < spec.size()) {
      const char* const end = spec.data() + spec.size();
      const auto parsed = std::from_chars(spec.data() + name.size() + 1, end, index);
      is_driver_spec = parsed.ec == std::errc() && parsed.ptr == end;
    }
    if (const Driver* driver = is_driver_spec ? named(name) : nullptr) {
      std::string why_none;
      const std::size_t count = driver->count(why_none);
      if (count == 0) fail<Error>("device: '", spec, "' is not available: ", why_none);
      if (index >= count) {
        fail<ValueError>("device: expected an index below ", count, " for ", name, ", got ", index);
      }
      return open(*driver, index, sanitize && driver == &driver::cpu_driver(), posed);
    }
    if (name == "metal" && is_driver_spec) {
      throw Error("device: 'metal' is not available: it needs macOS 14 or later on Apple silicon");
    }

    std::vector<std::string> known;
    for (const Device& device : all(posed)) {
      if (unposed(device.info().id) == spec) return device;
      known.push_back(core::text(device.info().driver, ':', device.info().index));
    }
    if (Device checked = open(driver::cpu_driver(), 0, true, posed);
        unposed(checked.info().id) == spec)
      return checked;
    fail<ValueError>("device: expected a driver, driver:index or a device's id (present: ",
                     core::listed(known), "), got '", spec, "'");
  }

  Device best(bool posed) {
    for (const Driver* driver : listed()) {
      std::string why_none;
      if (driver->count(why_none)) return open(*driver, 0, false, posed);
    }
    return find("cpu", false, posed);
  }

  void close(bool patient) {
    std::unique_lock lock(mutex_);
    const auto devices = std::exchange(devices_, {});
    lock.unlock();
    try {
      for (const auto& [_, device] : devices) {
        core::Queue& queue = device->queue;
        const std::uint64_t newest = queue.newest();
        {
          const core::Blocking blocking;
          device->abandoned = !queue.wait_for(patient ? queue.given_up_on() : newest, kGrace);
        }
        if (!device->abandoned) queue.wait(newest);
      }
    } catch (...) {
      for (const auto& [_, device] : devices) device->abandoned = true;
      throw;
    }
    for (const auto& [_, device] : devices) device->allocator.collect();
    for (const auto& [_, device] : devices) device->queue.report();
  }

 private:
  /// Best first.
  std::vector<const Driver*> listed() const {
    std::vector<const Driver*> drivers;
    if (plugin_) drivers.push_back(plugin_);
#ifdef METALCORE_HAS_METAL
    drivers.push_back(&driver::metal_driver());
#endif
    drivers.push_back(&driver::cuda_driver());
    drivers.push_back(&driver::cpu_driver());
    return drivers;
  }

  /// Also those that run nothing, which are never listed.
  const Driver* named(std::string_view name) const {
    auto drivers = listed();
    drivers.push_back(&driver::cuda_offline_driver());
    drivers.push_back(&driver::null_driver());
    const auto found = std::ranges::find(drivers, name, &Driver::name);
    return found == drivers.end() ? nullptr : *found;
  }

  Device open(const Driver& driver, std::size_t index, bool sanitize, bool posed) {
    posed = posed && can_pose(&driver);
    const std::lock_guard lock(mutex_);
    const auto key = std::tuple(&driver, index, sanitize, posed);
    if (!devices_.contains(key)) {
      const bool emulated = emulation_is_forced();
      auto opened = driver.open(index, {.sanitize = sanitize, .like_apple_gpu = posed});
      if (posed) opened->info.id += "@apple", opened->info.name += " posing as an Apple GPU";
      auto& features = opened->info.features;
      if (emulated && features.erase("float64")) features.insert("float64_withheld");
      opened->info.index = static_cast<std::uint32_t>(index);
      devices_[key] = core::Device::open(std::move(opened));
    }
    return Device(devices_[key]);
  }

  const unsigned depth_ = core::fork_depth;
  const Driver* const plugin_ = load_plugin();
  std::mutex mutex_;
  std::map<std::tuple<const Driver*, std::size_t, bool, bool>, std::shared_ptr<core::Device>>
      devices_;
};

}  // namespace

std::vector<Device> devices() { return Registry::get().all(posed_by_default()); }

Device device(std::string_view spec, std::optional<bool> sanitize) {
  const std::string variable = environment("METALCORE_SANITIZE");
  const bool checked = sanitize.value_or(!variable.empty() && variable != "0");
  std::string name(spec);
  if (unposed(name).empty()) {
    const std::string usual = checked ? "cpu" : environment("METALCORE_DEVICE");
    name.insert(0, name.empty() ? usual : unposed(usual));
  }
  const std::size_t at = name.find('@');
  const bool posed = at == name.npos ? posed_by_default() : is_apple(name.substr(at + 1), "device");
  name.resize(unposed(name).size());
  Registry& registry = Registry::get();
  Device found = name.empty() ? registry.best(posed) : registry.find(name, checked, posed);
  if (sanitize == true && !found.has("sanitizer")) {
    fail<ValueError>("device: expected 'cpu' with sanitize, got '", name, "'");
  }
  return found;
}

void shutdown(bool patient) { Registry::get().close(patient); }

}  // namespace metalcore
