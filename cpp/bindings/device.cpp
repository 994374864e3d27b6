#include "metalcore/device.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "drivers/disk_cache.h"
#include "msl/embedded.h"

namespace metalcore::bindings {
namespace {

using Defines = std::map<std::string, std::string>;
using Paths = std::vector<std::filesystem::path>;

nb::tuple to_tuple(const Size3& size) { return nb::make_tuple(size.x, size.y, size.z); }

// Tuples are in the order of the fields of the Python classes made from them.

nb::tuple limits_of(const Device& device) {
  const Limits& l = device.info().limits;
  return nb::make_tuple(l.max_buffer_size, l.recommended_memory, l.max_threads_per_threadgroup,
                        to_tuple(l.max_threadgroup_size), l.max_threadgroup_memory,
                        l.max_inline_bytes, l.simd_width, l.compute_units);
}

nb::tuple memory_of(const Device& device) {
  const MemoryStats m = device.memory();
  return nb::make_tuple(m.active, m.cached, m.peak, m.limit, m.cache_limit, m.recommended, m.hits,
                        m.misses);
}

nb::tuple counters_of(const Device& device) {
  const Counters c = device.counters();
  return nb::make_tuple(c.libraries, c.pipelines, c.commands, c.barriers, c.batches);
}

nb::list end_profile(Profile& profile) {
  nb::list records;
  for (const ProfileRecord& r : profile.end()) {
    records.append(nb::make_tuple(to_str(r.name), r.start, r.duration, to_tuple(r.grid),
                                  to_tuple(r.threadgroup), r.emulates_float64));
  }
  return records;
}

}  // namespace

void bind_device(nb::module_& module) {
  nb::class_<Device>(module, "DeviceHandle")
      .def_prop_ro("id", [](const Device& self) { return self.info().id; })
      .def_prop_ro("name", [](const Device& self) { return to_str(self.info().name); })
      .def_prop_ro("driver", [](const Device& self) { return self.info().driver; })
      .def_prop_ro("index", [](const Device& self) { return self.info().index; })
      .def_prop_ro("dlpack_type", [](const Device& self) { return self.info().dlpack_type; })
      .def_prop_ro("host_addresses", [](const Device& self) { return self.info().host_addresses; })
      .def("features",
           [](const Device& self) {
             return std::vector(self.info().features.begin(), self.info().features.end());
           })
      .def("limits", limits_of)
      .def("compile",
           [](const Device& self, nb::bytes source, Defines defines, Paths includes, bool fast) {
             return self.compile({source.c_str(), source.size()}, {defines, includes, fast});
           })
      .def(
          "compile_file",
          [](const Device& self, const std::filesystem::path& path, Defines defines, Paths includes,
             bool fast) { return self.compile_file(path, {defines, includes, fast}); })
      .def("flush", &Device::flush)
      .def("synchronize", &Device::synchronize)
      .def("wait_quietly", &Device::wait_quietly)
      .def("completion", &Device::completion)
      .def("follow", &Device::follow)
      .def("lead", &Device::lead)
      .def("memory", memory_of)
      .def("trim", &Device::trim)
      .def("set_memory_limit", &Device::set_memory_limit)
      .def("set_cache_limit", &Device::set_cache_limit)
      .def("counters", counters_of)
      .def("telemetry",
           [](const Device& self) {
             const Telemetry now = self.telemetry();
             return nb::make_tuple(now.utilization, now.temperature);
           })
      .def("begin_capture", &Device::begin_capture)
      .def("end_capture", &Device::end_capture)
      .def("record", &Device::record)
      .def("recording", &Device::recording);

  nb::class_<Completion>(module, "Completion").def("wait", &Completion::wait);

  nb::class_<Profile>(module, "ProfileHandle")
      .def("__init__",
           [](Profile* self, const Device& device) { new (self) Profile(device.profile()); })
      .def("end", end_profile);

  module.def("devices", &devices);
  module.def(
      "device",
      [](const std::string& spec, std::optional<bool> sanitize) { return device(spec, sanitize); },
      nb::arg("spec"), nb::arg("sanitize").none());
  module.def("builtin_shaders", &builtin_shaders);
  module.def("builtin_source", [](const std::string& path) {
    const msl::EmbeddedFile* file = msl::find_embedded("shaders/" + path);
    if (!file) throw nb::value_error(("expected a built-in shader, got " + path).c_str());
    return std::string(file->text);
  });
  module.def("disk_cache", [] {
    const DiskCacheInfo cache = disk_cache();
    return nb::make_tuple(cache.directory, cache.entries, cache.bytes, cache.limit);
  });
  module.def("cache_load", [](const std::string& subject) {
    return driver::disk_cache::load(driver::disk_cache::key({subject}));
  });
  module.def("cache_store", [](const std::string& subject, const std::string& text) {
    driver::disk_cache::store(driver::disk_cache::key({subject}), text);
  });
}

}  // namespace metalcore::bindings
