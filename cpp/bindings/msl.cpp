// The front end's stages, for the MSL check and for tests.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "metalcore/error.h"
#include "msl/inline_includes.h"
#include "msl/module.h"
#include "msl/preprocessor.h"

namespace metalcore::bindings {
namespace {

using msl::Preprocessed;
using msl::Source;
using msl::Token;
using Path = std::filesystem::path;
using Macros = std::map<std::string, std::string>;

Source from_text(const nb::bytes& text, Macros defines, std::vector<Path> include_dirs) {
  return {
      {text.c_str(), text.size()}, "<source>", {}, {std::move(defines), std::move(include_dirs)}};
}

Source from_file(const Path& path, Macros defines, std::vector<Path> include_dirs) {
  std::optional<std::string> text = msl::read_source_file(path);
  if (!text) throw ValueError("expected a source file, got '" + path.string() + "'");
  return {std::move(*text),
          path.string(),
          path.has_parent_path() ? path.parent_path() : ".",
          {std::move(defines), std::move(include_dirs)}};
}

nb::list spellings(const Preprocessed& unit) {
  nb::list result;
  for (const Token& token : unit.tokens) {
    const bool pragma = token.kind == Token::Kind::pragma;
    result.append(pragma ? to_str(std::string("#pragma ").append(token.text)) : to_str(token.text));
  }
  return result;
}

nb::tuple location(const Preprocessed& unit, std::size_t index) {
  const msl::Location at = unit.tokens.at(index).location;
  return nb::make_tuple(to_str(unit.files[at.file]), at.line, at.column);
}

std::vector<std::pair<Path, bool>> dependencies(const Preprocessed& unit) {
  std::vector<std::pair<Path, bool>> result;
  for (const msl::Dependency& file : unit.dependencies) {
    result.emplace_back(file.path, file.contents.has_value());
  }
  return result;
}

/// For each kernel, its C++ or the message of its CompileError.
nb::dict lower(const Source& source) {
  const msl::Module module(source, {});
  nb::dict result;
  for (const std::string& name : module.kernel_names()) {
    try {
      result[to_str(name)] = to_str(module.lower(name, {}).code);
    } catch (const CompileError& error) {
      result[to_str(name)] = to_str(error.what());
    }
  }
  return result;
}

}  // namespace

void bind_msl(nb::module_& module) {
  nb::class_<Preprocessed>(module, "Preprocessed")
      .def("spellings", spellings)
      .def("location", location)
      .def("is_spaced",
           [](const Preprocessed& unit, std::size_t i) { return unit.tokens.at(i).space_before; })
      .def("dependencies", dependencies)
      .def_ro("warnings", &Preprocessed::warnings)
      .def_ro("includes_metal_header", &Preprocessed::includes_metal_header);

  const nb::call_guard<nb::gil_scoped_release> unlocked;
  nb::class_<Source>(module, "Source")
      .def_static("from_text", from_text)
      .def_static("from_file", from_file)
      .def("lower", lower)
      .def("preprocess", msl::preprocess, unlocked)
      .def(
          "inline_includes", [](const Source& source) { return msl::inline_includes(source).text; },
          unlocked);
}

}  // namespace metalcore::bindings
