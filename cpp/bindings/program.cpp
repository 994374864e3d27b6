// Programs, and what `export` needs of the core to write one.
#include "metalcore/program.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <numeric>

#include "bindings/bindings.h"
#include "core/device.h"
#include "core/graph.h"
#include "program/kernels.h"

namespace metalcore::bindings {
namespace {

using Numbers = std::vector<std::uint64_t>;

nb::list shapes_of(const std::vector<ArrayInfo>& arrays) {
  nb::list shapes;
  for (const ArrayInfo& array : arrays) shapes.append(nb::tuple(nb::cast(array.shape)));
  return shapes;
}

/// A file's `program.json` and `plans.json`, once all of it has been checked.
nb::tuple read_program(const std::filesystem::path& path) {
  nb::tuple texts;
  program::naming(path, [&] {
    auto container = program::Container::open(path);
    const program::Manifest manifest(container);
    container.check(container.file());
    texts = nb::make_tuple(manifest.description, container.text("plans.json"));
  });
  return texts;
}

/// The platform, the level, and the code of all of a file's kernels by its keys.
nb::tuple build_program(const Device& device, const std::filesystem::path& path,
                        const std::string& given) {
  const std::string level = given.empty() ? driver::cpu::levels()[0].name : given;
  auto container = program::Container::open(path);
  const program::Manifest manifest(container);
  program::Kernels kernels(device, manifest, level);
  std::vector<std::uint32_t> calls(manifest.calls.size());
  std::iota(calls.begin(), calls.end(), 0);
  {
    const nb::gil_scoped_release unlocked;
    kernels.build(calls);
  }
  nb::dict libraries;
  for (const auto& [key, code] : kernels.libraries()) {
    libraries[key.c_str()] = nb::bytes(code.data(), code.size());
  }
  return nb::make_tuple(driver::cpu::platform(), level, libraries);
}

/// This thread's recorded commands on the buffer's device, from number `first` on. Each is a call,
/// whole for a copy or a fill, and for each buffer its address, size and whether it was blank
/// before.
nb::list recorded_commands(const Buffer& buffer, std::size_t first) {
  using Kind = driver::Command::Kind;
  nb::list commands;
  const auto recorder = buffer.lease().device->recorder();
  if (!recorder) return commands;
  for (const core::Work& work : recorder->recorded(first)) {
    const Kind kind = work.command.kind;
    nb::dict call;
    call["kind"] = kind == Kind::copy ? "copy" : kind == Kind::fill ? "fill" : "kernel";
    if (kind == Kind::fill) call["byte"] = work.command.fill_byte;
    nb::list ranges;
    for (const core::Operand& operand : work.operands) {
      if (!operand.lease) continue;
      ranges.append(nb::make_tuple(operand.lease->block->allocation->address + operand.offset,
                                   operand.size, operand.role == core::Role::first_written));
    }
    commands.append(nb::make_tuple(call, ranges));
  }
  return commands;
}

}  // namespace

void bind_program(nb::module_& module) {
  nb::class_<Program>(module, "ProgramHandle")
      .def("__init__",
           [](Program* self, const Device& device, const std::filesystem::path& path,
              bool check_weights) { new (self) Program(device, path, {check_weights}); })
      .def("description", &Program::description)
      .def("output_shapes",
           [](const Program& self, const Numbers& sizes) { return shapes_of(self.outputs(sizes)); })
      .def("prepare", [](const Program& self, const Numbers& sizes) { self.prepare(sizes); })
      .def("run", [](const Program& self, const std::vector<Buffer>& inputs,
                     const std::vector<Buffer>& outputs,
                     const Numbers& sizes) { self.run(inputs, outputs, sizes); })
      .def("state", &Program::state)
      .def("reset", &Program::reset);

  module.attr("PROGRAM_VERSION") = program::kVersion;
  module.attr("CHECKSUM_BLOCK") = program::kChecksumBlock;
  module.attr("WEIGHT_ALIGNMENT") = program::kWeightAlignment;
  module.def("checksum",
             [](nb::handle block) { return program::checksum(HostBytes(block, false).bytes()); });
  module.def("read_program", read_program);
  module.def("build_program", build_program);
  module.def("recorded_commands", recorded_commands);
  module.def("is_blank", [](const Buffer& buffer) { return buffer.lease().blank.load(); });
}

}  // namespace metalcore::bindings
