#include "program/manifest.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <set>

#include "program/json.h"

namespace metalcore::program {
namespace {

constexpr std::size_t kMaxArguments = 62;
constexpr std::uint64_t kMaxBytes = std::uint64_t{1} << 56;

Scalar scalar_named(const Field& field, std::string_view name) {
  for (int i = static_cast<int>(Scalar::boolean); i <= static_cast<int>(Scalar::float64); ++i) {
    if (name_of(static_cast<Scalar>(i)) == name) return static_cast<Scalar>(i);
  }
  field.refuse("a dtype");
}

ArrayInfo array_of(const Field& entry, std::vector<std::uint64_t> shape) {
  const Field field = entry["dtype"];
  const std::string& dtype = field.string();
  const bool complex = dtype == "complex64" || dtype == "complex128";
  const Scalar element = scalar_named(field, !complex               ? dtype
                                             : dtype == "complex64" ? "float32"
                                                                    : "float64");
  std::uint64_t nbytes = size_of(element) << complex;
  for (const std::uint64_t extent : shape) {
    if (__builtin_mul_overflow(nbytes, extent, &nbytes) || nbytes > kMaxBytes) {
      entry["shape"].refuse("a size that fits in memory");
    }
  }
  return {entry["name"].string(), dtype, element, std::move(shape), nbytes};
}

void require_distinct_names(const Field& entries) {
  std::set<std::string_view> seen;
  for (const Field& entry : entries.items()) {
    if (!seen.insert(entry["name"].string()).second) entry["name"].refuse("one that is not taken");
  }
}

Size3 size3_of(const Field& field) {
  const auto axes = field.items(3);
  return {axes[0].below(), axes[1].below(), axes[2].below()};
}

Argument number_of(const Field& field) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const nlohmann::json& value = field.value();
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_unsigned()) return value.get<std::uint64_t>();
  if (value.is_number_integer()) return value.get<std::int64_t>();
  if (value.is_number_float()) return value.get<double>();
  const std::string& word = field.string();
  if (word == "nan") return std::numeric_limits<double>::quiet_NaN();
  if (word != "inf" && word != "-inf") field.refuse("a number");
  return word == "inf" ? kInfinity : -kInfinity;
}

Gemm gemm_of(const Field& call) {
  const auto scalar = [&](const char* key) { return scalar_named(call[key], call[key].string()); };
  const auto layout = [](const Field& side) {
    return Gemm::Layout{side["offset"].below(), side["pitch"].below(), side["batch_stride"].below(),
                        side["transposed"].flag()};
  };
  return {scalar("element"),       scalar("result"),      call["rows"].below(),
          call["columns"].below(), call["depth"].below(), call["batches"].below(),
          layout(call["left"]),    layout(call["right"])};
}

}  // namespace

class ManifestReader {
 public:
  ManifestReader(Manifest& manifest, Container& container) : m_(manifest), container_(container) {}

  void read() {
    m_.description = container_.text("program.json");
    const nlohmann::json described = parse_json(m_.description, "program.json");
    const Field program(described, "program.json");
    m_.target = program["target"].string();
    for (const Field& each : program["features"].items()) m_.features.push_back(each.string());
    for (const char* key : {"sizes", "inputs", "outputs", "state"}) {
      require_distinct_names(program[key]);
    }
    for (const Field& each : program["sizes"].items()) read_size(each);
    for (const Field& each : program["state"].items()) read_state(each);
    for (const Field& each : program["weights"].items()) read_weight(each);
    for (const Field& each : program["kernels"].items()) read_kernel(each);
    if (!program["built"].is_null()) read_built(program["built"]);

    const nlohmann::json planned = parse_json(container_.text("plans.json"), "plans.json");
    const Field plans(planned, "plans.json");
    for (const Field& each : plans["calls"].items()) read_call(each);
    std::uint64_t count = 1;
    for (const DynamicSize& size : m_.sizes) {
      count = std::min<std::uint64_t>(count * size.values.size(), 1 << 30);
    }
    for (const Field& each : plans["plans"].items(count)) read_plan(program, each);
  }

 private:
  void read_size(const Field& entry) {
    const auto values = entry["values"].numbers();
    if (values.empty() ||
        std::ranges::adjacent_find(values, std::greater_equal()) != values.end()) {
      entry["values"].refuse("rising sizes");
    }
    m_.sizes.push_back({entry["name"].string(), values});
  }

  void read_state(const Field& entry) {
    const ArrayInfo& state = m_.states.emplace_back(array_of(entry, entry["shape"].numbers()));
    auto& initial = m_.initial.emplace_back();
    if (entry["initial"].is_null()) return;
    initial = container_.tensor(entry["initial"].string());
    if (initial->size() != state.nbytes) {
      entry["initial"].refuse(core::text("a tensor of ", state.nbytes, " bytes"));
    }
    container_.check(*initial);
  }

  void read_weight(const Field& name) {
    const Bytes weight = m_.weights.emplace_back(container_.tensor(name.string()));
    if ((weight.data() - container_.file().data()) % kWeightAlignment) {
      name.refuse(core::text("a tensor that starts on a multiple of ", kWeightAlignment, " bytes"));
    }
  }

  void read_kernel(const Field& entry) {
    std::vector<Constant> constants;
    for (const Field& constant : entry["constants"].items()) {
      const auto pair = constant.items(2);
      Constant& made = constants.emplace_back(Constant{0, value_of(pair[1])});
      if (pair[0].value().is_string()) {
        made.key = pair[0].string();
      } else {
        made.key = static_cast<int>(pair[0].below(1 << 16));
      }
    }
    m_.kernels.push_back({entry["name"].string(), container_.text(entry["source"].string()),
                          entry["fast_math"].flag(), std::move(constants)});
  }

  void read_built(const Field& entry) {
    m_.built = {entry["platform"].string(), entry["level"].string(), {}};
    for (const Field& library : entry["libraries"].members()) {
      m_.built->libraries.emplace(library.name(), container_.text(library.string()));
    }
  }

  /// A number, a list of numbers, or bytes.
  Argument value_of(const Field& field) {
    if (field.value().is_array()) {
      auto& list = m_.lists_.emplace_back();
      for (const Field& item : field.items()) list.push_back(number_of(item));
      return std::span<const Argument>(list);
    }
    if (!field.value().is_object()) return number_of(field);
    const std::string& digits = field["bytes"].string();
    auto& bytes = m_.bytes_.emplace_back();
    for (std::size_t at = 0; at < digits.size(); at += 2) {
      std::uint8_t byte = 0;
      const char* const end = digits.data() + at + 2;
      if (at + 2 > digits.size() || std::from_chars(end - 2, end, byte, 16).ptr != end) {
        field["bytes"].refuse("pairs of hexadecimal digits");
      }
      bytes.push_back(std::byte{byte});
    }
    return Bytes(bytes);
  }

  void read_call(const Field& entry) {
    Call& call = m_.calls.emplace_back();
    const std::string& kind = entry["kind"].string();
    if (kind == "dispatch") {
      call.kind = Call::Kind::dispatch;
      read_dispatch(entry, call);
    } else if (kind == "copy") {
      call.kind = Call::Kind::copy, call.buffer_count = 2;
    } else if (kind == "fill") {
      call.kind = Call::Kind::fill, call.buffer_count = 1;
      call.byte = static_cast<std::uint8_t>(entry["byte"].below(256));
    } else if (kind == "gemm") {
      call.kind = Call::Kind::gemm, call.buffer_count = 3;
      call.gemm = gemm_of(entry);
    } else {
      entry["kind"].refuse("dispatch, copy, fill or gemm");
    }
  }

  void read_dispatch(const Field& entry, Call& call) {
    call.kernel = entry["kernel"].below(m_.kernels.size());
    for (const Field& field : entry["arguments"].items()) {
      Argument& argument = call.arguments.emplace_back(nullptr);
      if (field.is("buffer")) {
        argument.kind = Argument::Kind::buffer, ++call.buffer_count;
      } else if (field.is("status")) {
        argument = Argument::status();
      } else if (!field.is_null()) {
        argument = value_of(field);
      }
    }
    if (call.arguments.size() > kMaxArguments) entry["arguments"].refuse("at most 62");
    if (entry.has("grid")) call.launch.grid = size3_of(entry["grid"]);
    if (entry.has("groups") && entry["groups"].is("buffer")) {
      call.indirect = true, ++call.buffer_count;
    } else if (entry.has("groups")) {
      call.launch.groups = size3_of(entry["groups"]);
    }
    if (entry.has("threadgroup")) call.launch.threadgroup = size3_of(entry["threadgroup"]);
    if (entry.has("threadgroup_memory")) {
      call.threadgroup_memory = entry["threadgroup_memory"].numbers();
    }
    if (entry.has("overwrites")) call.launch.overwrites = entry["overwrites"].below();
    if (entry.has("estimated_work")) {
      call.launch.estimated_work = static_cast<double>(entry["estimated_work"].below());
    }
  }

  /// The shape of an input in the plan that is being read.
  std::vector<std::uint64_t> input_shape(const Field& entry) const {
    std::vector<std::uint64_t> shape;
    for (const Field& extent : entry["shape"].items()) {
      if (!extent.value().is_string()) {
        shape.push_back(extent.below());
        continue;
      }
      std::size_t rest = m_.plans.size();
      auto size = m_.sizes.rbegin();
      for (; size != m_.sizes.rend() && size->name != extent.string(); ++size) {
        rest /= size->values.size();
      }
      if (size == m_.sizes.rend()) extent.refuse("the name of a dynamic size");
      shape.push_back(size->values[rest % size->values.size()]);
    }
    return shape;
  }

  void read_plan(const Field& program, const Field& entry) {
    Plan plan{.scratch = entry["scratch"].below(kMaxBytes)};
    for (const Field& input : program["inputs"].items()) {
      plan.inputs.push_back(array_of(input, input_shape(input)));
    }
    const auto outputs = program["outputs"].items();
    for (const Field& shape : entry["outputs"].items(outputs.size())) {
      plan.outputs.push_back(array_of(outputs[plan.outputs.size()], shape.numbers()));
    }
    std::vector<std::uint64_t> regions{plan.scratch};
    for (const auto* arrays : {&plan.inputs, &plan.outputs, &m_.states}) {
      for (const ArrayInfo& array : *arrays) regions.push_back(array.nbytes);
    }
    for (const Bytes weight : m_.weights) regions.push_back(weight.size());
    for (const Field& launch : entry["launches"].items()) read_launch(launch, regions, plan);
    m_.plans.push_back(std::move(plan));
  }

  void read_launch(const Field& entry, const std::vector<std::uint64_t>& regions, Plan& plan) {
    const auto words = entry.items();
    if (words.empty()) entry.refuse("a call and its buffers");
    const auto number = static_cast<std::uint32_t>(words[0].below(m_.calls.size()));
    const Call& call = m_.calls[number];
    const auto refuse = [&](const auto&... problem) {
      core::fail<FormatError>("launch ", plan.calls.size(), " of plan ", m_.plans.size(),
                              ": expected ", problem...);
    };
    if (words.size() != 1 + 3 * call.buffer_count) {
      refuse(call.buffer_count, " buffers of 3 numbers each, got ", words.size() - 1, " numbers");
    }
    for (std::size_t at = 1; at < words.size(); at += 3) {
      const Range range{words[at].below(regions.size()), words[at + 1].below(),
                        words[at + 2].below()};
      if (range.offset + range.nbytes > regions[range.region]) {
        refuse("a range within the ", regions[range.region], " bytes of region ", range.region,
               ", got bytes ", range.offset, " to ", range.offset + range.nbytes);
      }
      plan.ranges.push_back(range);
    }
    if (call.kind == Call::Kind::copy &&
        plan.ranges.end()[-2].nbytes != plan.ranges.back().nbytes) {
      refuse("a copy between ranges of one size, got ", plan.ranges.end()[-2].nbytes, " and ",
             plan.ranges.back().nbytes, " bytes");
    }
    plan.calls.push_back(number);
  }

  Manifest& m_;
  Container& container_;
};

Manifest::Manifest(Container& container) { ManifestReader(*this, container).read(); }

}  // namespace metalcore::program
