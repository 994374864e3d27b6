// The in-memory pipeline cache: libraries by their source, and kernels by their constants.
#include "metalcore/library.h"

#include <algorithm>

#include "core/device.h"
#include "core/text.h"
#include "core/values.h"
#include "drivers/disk_cache.h"
#include "metalcore/device.h"
#include "msl/embedded.h"

namespace metalcore {

struct core::Library {
  static constexpr std::size_t kCachedPipelines = 4096;

  explicit Library(std::unique_ptr<driver::Library> compiled) : compiled(std::move(compiled)) {}

  const std::unique_ptr<driver::Library> compiled;
  OnceCache<const driver::Pipeline> pipelines{kCachedPipelines};
};

namespace {

using core::fail;
using core::text;

std::string key_of(const msl::Source& source) {
  std::string options = source.options.fast_math ? "fast" : "safe";
  const auto add = [&](char tag, const std::string& part) {
    (options += tag) += std::to_string(part.size()) + ':' + part;
  };
  for (const auto& [name, value] : source.options.defines) add('D', name), add('=', value);
  for (const auto& directory : source.options.include_dirs) add('I', directory.native());
  return driver::disk_cache::key({source.text, source.name, source.directory.native(), options});
}

bool includes_unchanged(const core::Library& library) {
  return std::ranges::all_of(library.compiled->dependencies(), [](const msl::Dependency& file) {
    return msl::read_source_file(file.path) == file.contents;
  });
}

Library compile_source(const std::shared_ptr<core::Device>& device, msl::Source source) {
  device->require_usable();
  if (source.text.size() > msl::kMaxSourceBytes) {
    fail<CompileError>("compile: expected at most ", msl::kMaxSourceBytes, " bytes of source, got ",
                       source.text.size());
  }
  for (auto& directory : source.options.include_dirs) {
    directory = directory.empty() ? std::filesystem::current_path() : absolute(directory);
  }
  if (device->driver->info.features.contains("float64_withheld")) {
    source.options.defines.emplace("METALCORE_EMULATE_FLOAT64", "1");
  }
  const core::Blocking blocking;
  const auto make = [&] {
    ++device->libraries_compiled;
    return std::make_shared<core::Library>(device->driver->compile(source));
  };
  return {device, device->libraries.get(key_of(source), make, includes_unchanged)};
}

[[noreturn]] void refuse_name(std::vector<std::string> known, const std::string& name) {
  // A large library cannot be listed whole, so names that start the same way come first.
  const auto shared_prefix = [&](const std::string& other) {
    return std::ranges::mismatch(other, name).in1 - other.begin();
  };
  if (known.size() > 20) std::ranges::stable_sort(known, std::greater<>(), shared_prefix);
  fail<ValueError>("kernel: expected a name from this library (", core::listed(known), "), got '",
                   name, "'");
}

ConstantValue resolve(const std::string& kernel, const std::vector<FunctionConstant>& declared,
                      const Constant& given) {
  const std::string* name = std::get_if<std::string>(&given.key);
  const auto found = std::ranges::find_if(declared, [&](const FunctionConstant& constant) {
    return name ? constant.name == *name
                : static_cast<std::int64_t>(constant.index) == std::get<int>(given.key);
  });
  if (found == declared.end()) {
    std::vector<std::string> known;
    for (const auto& constant : declared)
      known.push_back(text(constant.name, " (", constant.index, ")"));
    fail<ValueError>("kernel '", kernel, "': expected one of its function constants (",
                     core::listed(known), "), got ",
                     name ? text("'", *name, "'") : text("index ", std::get<int>(given.key)));
  }

  const auto context = [&] { return text("kernel '", kernel, "', constant '", found->name, "'"); };
  const Argument& value = given.value;
  const auto numbers = value.kind == Argument::Kind::list ? std::span(value.items, value.count)
                                                          : std::span(&value, 1);
  if (numbers.size() != found->lanes) {
    fail<TypeError>(context(), ": expected ", found->lanes, " of ", found->scalar, ", got ",
                    core::describe(value));
  }
  const std::size_t width = size_of(found->scalar);
  ConstantValue result{*found, std::vector<std::byte>(numbers.size() * width)};
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const auto outcome = core::convert(numbers[i], found->scalar, result.bytes.data() + i * width);
    if (outcome != core::Conversion::done)
      core::refuse(outcome, context(), numbers[i], found->scalar);
  }
  return result;
}

}  // namespace

Library Device::compile(std::string source, const CompileOptions& options) const {
  return compile_source(device_, {std::move(source), "<source>", {}, options});
}

Library Device::compile_file(const std::filesystem::path& path,
                             const CompileOptions& options) const {
  auto contents = msl::read_source_file(path);
  if (!contents) fail<CompileError>("compile: expected a file at '", path.native(), "', got none");
  return compile_source(
      device_, {std::move(*contents), path.native(), absolute(path).parent_path(), options});
}

const std::vector<std::string>& Library::names() const {
  return library_->compiled->kernel_names();
}

Kernel Library::kernel(const std::string& name, const std::vector<Constant>& constants) const {
  device_->require_usable();
  if (std::ranges::find(names(), name) == names().end()) refuse_name(names(), name);
  const core::Blocking blocking;

  std::vector<ConstantValue> values;
  if (!constants.empty()) {
    const auto declared = library_->compiled->function_constants(name);
    for (const Constant& constant : constants) values.push_back(resolve(name, declared, constant));
  }
  const auto index_of = [](const ConstantValue& value) { return value.constant.index; };
  std::ranges::sort(values, {}, index_of);
  if (const auto twice = std::ranges::adjacent_find(values, {}, index_of); twice != values.end()) {
    fail<ValueError>("kernel '", name, "': expected one value for constant '", twice->constant.name,
                     "', got two");
  }

  std::string key = name;
  for (const ConstantValue& value : values) {
    key += '\0' + std::to_string(value.constant.index) + '=';
    key.append(reinterpret_cast<const char*>(value.bytes.data()), value.bytes.size());
  }
  const auto make = [&]() -> std::shared_ptr<const driver::Pipeline> {
    ++device_->pipelines_compiled;
    return library_->compiled->make_pipeline(name, values);
  };
  return {device_, library_->pipelines.get(key, make, [](const auto&) { return true; })};
}

std::vector<std::string> builtin_shaders() {
  constexpr std::string_view prefix = "shaders/";
  std::vector<std::string> paths;
  for (const msl::EmbeddedFile& file : msl::embedded_files()) {
    if (file.path.starts_with(prefix)) paths.emplace_back(file.path.substr(prefix.size()));
  }
  return paths;
}

DiskCacheInfo disk_cache() {
  const auto [entries, bytes] = driver::disk_cache::usage();
  return {driver::disk_cache::directory(), entries, bytes, driver::disk_cache::limit()};
}

}  // namespace metalcore
