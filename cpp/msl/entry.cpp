// A kernel's signature: the `mc_target::Kernel` that calls it, and the reflection read back from
// that.
#include "metalcore/error.h"
#include "msl/address_spaces.h"
#include "msl/fields.h"
#include "msl/indexing.h"

namespace metalcore::msl {
namespace {

constexpr std::uint64_t kImplicitIndex = ~std::uint64_t{0};
/// `facts` is the kernel's thread limit, then these for each parameter, each followed by its
/// fields. A field has its offset for an index.
enum Fact {
  kEnabled,
  kIndex,
  kWritable,
  kScalar,
  kLanes,
  kSize,
  kAlignment,
  kReference,
  kForm,
  kFacts
};

std::uint32_t slots_for(AddressSpace space) {
  return space == AddressSpace::texture ? 128 : space == AddressSpace::sampler ? 16 : 31;
}

/// How many indices a parameter takes.
std::uint32_t span_of(const Parameter& p) { return p.is_handle() ? std::max(p.length, 1u) : 1; }

std::size_t count_with_fields(const std::vector<Parameter>& parameters) {
  std::size_t count = parameters.size();
  for (const Parameter& p : parameters) count += count_with_fields(p.fields);
  return count;
}

struct Input {
  std::string_view name, value;  ///< In the value, `@` is the axis.
};
constexpr Input kInputs[] = {
    {"thread_position_in_grid", "thread.thread_position_in_grid(@)"},
    {"threads_per_grid", "thread.threads_per_grid(@)"},
    {"thread_position_in_threadgroup", "thread.thread_position_in_threadgroup(@)"},
    {"threads_per_threadgroup", "thread.threads_per_threadgroup(@)"},
    {"dispatch_threads_per_threadgroup", "thread.dispatch_threads_per_threadgroup(@)"},
    {"threadgroup_position_in_grid", "thread.threadgroup_position_in_grid(@)"},
    {"threadgroups_per_grid", "thread.threadgroups_per_grid(@)"},
    {"grid_size", "thread.threads_per_grid(@)"},
    {"grid_origin", "thread.grid_origin(@)"},
    {"thread_index_in_threadgroup", "thread.thread_index_in_threadgroup()"},
    {"thread_index_in_simdgroup", "thread.thread_index_in_threadgroup() % 32"},
    {"simdgroup_index_in_threadgroup", "thread.thread_index_in_threadgroup() / 32"},
    {"thread_index_in_quadgroup", "thread.thread_index_in_threadgroup() % 4"},
    {"quadgroup_index_in_threadgroup", "thread.thread_index_in_threadgroup() / 4"},
    {"threads_per_simdgroup", "32"},
    {"thread_execution_width", "32"},
    {"simdgroups_per_threadgroup", "(MC_VOLUME(threads_per_threadgroup) + 31) / 32"},
    {"quadgroups_per_threadgroup", "(MC_VOLUME(threads_per_threadgroup) + 3) / 4"},
    {"dispatch_simdgroups_per_threadgroup",
     "(MC_VOLUME(dispatch_threads_per_threadgroup) + 31) / 32"},
    {"dispatch_quadgroups_per_threadgroup",
     "(MC_VOLUME(dispatch_threads_per_threadgroup) + 3) / 4"},
};

std::string for_each_axis(std::string_view value) {
  const std::size_t axis = value.find('@');
  if (axis == value.npos) return std::string(value);
  std::string text;
  for (const char digit : {'0', '1', '2'}) {
    text += (text.empty() ? "" : ", ") + std::string(value).replace(axis, 1, 1, digit);
  }
  return text;
}

/// Gives each parameter with no index the first one that is free in its table.
void number_implicitly(std::vector<Parameter>& parameters, const std::vector<bool>& implicit) {
  std::set<std::pair<std::string_view, std::uint32_t>> taken;
  for (const bool numbering : {false, true}) {
    for (std::size_t n = 0; n < parameters.size(); ++n) {
      if (implicit[n] != numbering) continue;
      Parameter& p = parameters[n];
      if (numbering) p.index = 0;
      while (numbering && taken.contains({table_of(p.space), p.index})) ++p.index;
      for (std::uint32_t i = 0; i < std::min(span_of(p), slots_for(p.space)); ++i) {
        taken.emplace(table_of(p.space), p.index + i);
      }
    }
  }
}

class EntryWriter {
 public:
  EntryWriter(Lowering& lowering, const KernelEntry& kernel)
      : lowering_(lowering),
        s_(lowering.s),
        draft_(lowering.draft),
        function_(*kernel.function),
        instance_(*kernel.instance),
        indexed_(indexed_by_position(s_, lowering.outline, function_)) {}

  std::string write() {
    const std::string max_threads = thread_limit();
    std::vector<Range> parameters = s_.split(s_.inside(function_.parameters));
    if (parameters.size() == 1 && s_.spell(parameters[0]) == "void") parameters.clear();
    if (parameters.size() > 255)
      s_.fail(function_.name, "a kernel has at most 255 parameters here");
    for (std::size_t n = 0; n < parameters.size(); ++n) parameter(parameters[n], n);
    number_implicitly(lowering_.result.parameters, implicit_);

    const std::string count = std::to_string(implicit_.size());
    const std::string scope = kGlobal + instance_.scope;
    std::string text = draft_.line_of(instance_.name) + attribute_functions_ +
                       open(instance_.scope) + "using mc_signature = " + signature() + "; ";
    text += "constexpr unsigned long mc_values[] = {" + max_threads + values_ + "}; ";
    text += "template <class... A> MC_FN void mc_call(A&&... a) { " + callee() +
            "(static_cast<A&&>(a)...); } ";
    text += close(instance_.scope) + "}}\nnamespace mc_target {\n";
    text += "#define MC_VOLUME(size) thread.size(0) * thread.size(1) * thread.size(2)\n";
    text += "template <int I> using KernelParameter =" + draft_.library("mc_parameter") + "<I, " +
            scope + "mc_signature>;\n";
    text += "template <unsigned I> struct BufferParameter;" + descriptions_;
    text += "\nstruct Kernel {\n  static constexpr unsigned parameter_count = " + count +
            ", max_threads = " + scope + "mc_values[0], fact_count = 1 + " +
            std::to_string(kFacts * count_with_fields(lowering_.result.parameters)) + ";\n";
    text += "  static constexpr unsigned long facts[fact_count] = {max_threads" + facts_ + "};\n";
    text +=
        "  template <unsigned I> struct Parameter : BufferParameter<I> {};\n"
        "  template <class Thread, class Arguments>\n"
        "  static MC_INLINE void run(const Thread& thread, const Arguments& arguments) {";
    return text + draft_.line_of(instance_.name) + scope + "mc_call(" + arguments_ +
           ");\n  }\n};\n}\n" + "#line 1 \"<entry point>\"\n";
  }

 private:
  static std::string open(const std::string& scope) {
    return scope.empty() ? "" : "namespace " + scope.substr(0, scope.size() - 2) + " { ";
  }
  static std::string close(const std::string& scope) { return scope.empty() ? "" : "} "; }

  /// The instance's name, with any qualifiers before it and template arguments after it.
  Range full_name() const {
    Index begin = instance_.name;
    while (s_[begin - 1] == "::" && !starts_name(s_, begin - 1)) begin -= 2;
    if (s_[begin - 1] == "::") --begin;
    return {begin,
            s_[instance_.name + 1] == "<" ? s_.next(instance_.name + 1) : instance_.name + 1};
  }
  /// Qualified, because a kernel may have the name of one of the library's functions.
  std::string callee() const {
    const Range name = full_name();
    const bool bare = name.begin == instance_.name && instance_.scope == function_.scope;
    return (bare ? " " + kGlobal + instance_.scope : "") + draft_.text(name);
  }

  std::string signature() const {
    if (instance_.kind != Declaration::Kind::instantiation) return "decltype(" + callee() + ")";
    if (instance_.parameters == kNone)
      return draft_.text(Range{instance_.range.begin + 1, full_name().begin});
    return "void" + draft_.text(Range{instance_.parameters, s_.next(instance_.parameters)});
  }

  /// An attribute's argument as an expression in the instance's scope.
  std::string value_of(Range expression, const Declaration& owner) {
    const std::string text = "(unsigned long)(" + s_.spell(expression) + ")";
    Names head;
    for (Index i = owner.head.begin; i < owner.head.end; ++i) {
      if (s_.is_word(i)) head.insert(s_[i]);
    }
    bool dependent = false;
    for (Index i = expression.begin; i < expression.end; ++i) dependent |= head.contains(s_[i]);
    if (!dependent) return text;
    const std::string name = "mc_attribute" + std::to_string(++attribute_count_);
    attribute_functions_ += open(owner.scope) + draft_.text(owner.head) +
                            "constexpr unsigned long " + name + "() { return " + text + "; } " +
                            close(owner.scope);
    return kGlobal + owner.scope + name + draft_.text(Range{instance_.name + 1, full_name().end}) +
           "()";
  }

  std::string thread_limit() {
    for (const Declaration* d : {&instance_, &function_}) {
      for (const Attribute& attribute : s_.attributes(d->range)) {
        if (attribute.name == "max_total_threads_per_threadgroup")
          return value_of(attribute.arguments, *d);
      }
    }
    return "0";
  }

  void parameter(Range range, std::size_t position) {
    const std::string type = "KernelParameter<" + std::to_string(position) + ">";
    const Index name = declared_name(s_, range, true);
    const std::string quoted =
        "parameter '" + (name == kNone ? s_.spell(range) : std::string(s_[name])) + "'";
    if (position) arguments_ += ", ";
    Range index, condition;
    std::optional<AddressSpace> handle = handle_in(lowering_, range);
    if (handle && !space_in(lowering_, range).empty()) {
      s_.fail(range.begin, quoted + " must hold its textures and samplers in a struct");
    }
    for (const Attribute& attribute : s_.attributes(range)) {
      if (const auto* input = std::ranges::find(kInputs, attribute.name, &Input::name);
          input != std::end(kInputs)) {
        lowering_.result.reads_origin |= attribute.name == "grid_origin";
        arguments_ +=
            draft_.library("mc_input") + "<" + type + ">(" + for_each_axis(input->value) + ")";
        return;
      }
      if (one_of(attribute.name,
                 {"buffer", "threadgroup", "texture", "sampler", "function_constant"})) {
        if (attribute.name == "texture") handle = AddressSpace::texture;
        if (attribute.name == "sampler") handle = AddressSpace::sampler;
        if (attribute.arguments.empty())
          s_.fail(attribute.at, "[[" + std::string(attribute.name) + "]] needs an argument");
        (attribute.name == "function_constant" ? condition : index) = attribute.arguments;
      } else if ((!handle && space_in(lowering_, range).empty()) ||
                 one_of(attribute.name, {"stage_in", "payload"})) {
        // Like Metal's compiler, pass over any other attribute of a buffer.
        if (one_of(attribute.name, {"maybe_unused", "unused"})) continue;
        s_.fail(attribute.at, "[[" + std::string(attribute.name) + "]] on " + quoted +
                                  " is not supported in a kernel on this device");
      }
    }
    Parameter p =
        handle ? Parameter{.space = *handle, .reference = true} : describe(range, name, quoted);
    if (name != kNone) p.name = s_[name];
    p.type = type_in(s_, range, name);
    if (p.space <= AddressSpace::constant) {
      p.fields = fields_of(lowering_, range);
      if (indexed_.contains(p.name)) p.indexed_axis = static_cast<std::int8_t>(indexed_.at(p.name));
    }
    if (!index.empty()) {
      const auto value =
          evaluate_integer(std::span(s_.source().tokens).subspan(index.begin, index.size()));
      if (value && (*value < 0 || *value >= slots_for(p.space))) {
        s_.fail(index.begin, "the index of " + quoted + " must be from 0 to " +
                                 std::to_string(slots_for(p.space) - 1) + ", not " +
                                 std::to_string(*value));
      }
      p.index = static_cast<std::uint32_t>(value.value_or(0));
    }
    const std::string slot = std::to_string(implicit_.size()),
                      described = "BufferParameter<" + slot + ">::";
    for (const auto& [written, otherwise] : {std::pair{condition, "1"}, std::pair{index, "~0ul"}}) {
      values_ += ", " + (written.empty() ? otherwise : value_of(written, function_));
      facts_ +=
          ", " + kGlobal + instance_.scope + "mc_values[" + std::to_string(++value_count_) + "]";
    }
    descriptions_ += draft_.line_of(range.begin) + "template <> struct BufferParameter<" + slot +
                     "> :" + draft_.library(handle ? "mc_field" : "mc_describe") + "<" + type +
                     "> {};";
    add_facts(described, p);
    arguments_ += described + "bind(arguments.template pointer<" + slot + ">())";
    lowering_.result.uses_threadgroup_memory |= p.space == AddressSpace::threadgroup;
    lowering_.result.parameters.push_back(std::move(p));
    lowering_.result.conditions.push_back(s_.spell(condition));
    implicit_.push_back(index.empty());
  }

  void add_facts(const std::string& described, const Parameter& p) {
    for (const char* fact :
         {"writable", "scalar", "lanes", "size", "alignment", "reference", "form"}) {
      facts_ += ", " + described + fact;
    }
    for (const Parameter& field : p.fields) {
      const std::string alias = "Field" + std::to_string(++field_count_);
      descriptions_ += " using " + alias + " =" + draft_.library("mc_field") + "<" + kLibrary +
                       "mc_plain<decltype(" + described + "Plain::" + field.name + ")>>;";
      facts_ += ", 1, MC_OFFSET(" + described + "Plain, " + field.name + ")";
      add_facts(alias + "::", field);
    }
  }

  Parameter describe(Range range, Index name, const std::string& quoted) const {
    Parameter p;
    std::string_view space;
    bool is_const = false, indirect = false;
    for (Index i = range.begin; i < range.end && s_[i] != "=";
         i = std::max(s_.next(i), s_.skip_attribute(i))) {
      if (i == name || s_.skip_attribute(i) != i) continue;
      if (is_address_space(s_[i])) space = s_[i];
      is_const |= s_[i] == "const" && !indirect;
      indirect |= one_of(s_[i], {"*", "&"});
      p.reference |= s_[i] == "&";
      if (space.empty()) space = lowering_.outline.space_of_alias(s_[i]);
    }
    if (space.empty() || space == "thread") {
      s_.fail(name == kNone ? range.begin : name,
              quoted +
                  " must point or refer to device, constant or threadgroup memory, be a texture or "
                  "a sampler, or have an "
                  "attribute such as [[thread_position_in_grid]]");
    }
    p.space = space == "device"     ? AddressSpace::device
              : space == "constant" ? AddressSpace::constant
                                    : AddressSpace::threadgroup;
    p.writable = !is_const && p.space != AddressSpace::constant;
    return p;
  }

  Lowering& lowering_;
  const Syntax& s_;
  Draft& draft_;
  const Declaration &function_, &instance_;
  const std::map<std::string_view, int> indexed_;
  std::string attribute_functions_, values_, facts_, descriptions_, arguments_;
  int attribute_count_ = 0, value_count_ = 0, field_count_ = 0;
  std::vector<bool> implicit_;
};

/// Completes `p` and its fields from the first of `facts`, and drops those.
void take_facts(Parameter& p, std::span<const std::uint64_t>& facts) {
  const auto fact = facts.first(kFacts);
  facts = facts.subspan(kFacts);
  p.writable = fact[kWritable];
  p.reference = fact[kReference];
  p.scalar = static_cast<Scalar>(fact[kScalar]);
  p.lanes = static_cast<std::uint32_t>(fact[kLanes]);
  p.size = fact[kSize];
  p.alignment = static_cast<std::uint32_t>(std::min<std::uint64_t>(fact[kAlignment], 16));
  const std::uint64_t form = fact[kForm];
  if (form & 15) p.space = static_cast<AddressSpace>(form & 15);
  if (p.space == AddressSpace::texture) {
    p.texture_type = static_cast<TextureType>(form >> 4 & 15);
    p.access = static_cast<TextureAccess>(form >> 8 & 15);
  }
  p.length = static_cast<std::uint32_t>(form >> 16);
  for (Parameter& field : p.fields) {
    field.offset = facts[kIndex];
    take_facts(field, facts);
  }
}

}  // namespace

std::string write_entry(Lowering& lowering, const KernelEntry& kernel) {
  return EntryWriter(lowering, kernel).write();
}

Reflection reflect(const std::string& kernel, const Lowered& lowered,
                   std::span<const std::uint64_t> facts) {
  if (facts.size() != 1 + kFacts * count_with_fields(lowered.parameters)) {
    throw CompileError("kernel '" + kernel + "': the compiled code does not match its signature");
  }
  Reflection reflection;
  reflection.info.name = kernel;
  reflection.info.emulates_float64 = lowered.emulates_float64;
  reflection.info.max_threads_per_threadgroup =
      facts[0] && facts[0] < 1024 ? static_cast<std::uint32_t>(facts[0]) : 1024;
  std::vector<Parameter> parameters = lowered.parameters;
  std::vector<bool> implicit, enabled;
  facts = facts.subspan(1);
  const auto subject = [&](const Parameter& p) {
    return "kernel '" + kernel + "', parameter '" + p.name + "': ";
  };
  for (Parameter& p : parameters) {
    const AddressSpace declared = p.space;
    enabled.push_back(facts[kEnabled]);
    implicit.push_back(facts[kIndex] == kImplicitIndex);
    p.index =
        static_cast<std::uint32_t>(std::min<std::uint64_t>(facts[kIndex], slots_for(declared)));
    take_facts(p, facts);
    if (p.space != declared) {
      throw CompileError(subject(p) + "expected a " + std::string(name_of(declared)) + ", got '" +
                         p.type + "'");
    }
  }
  number_implicitly(parameters, implicit);
  std::map<std::pair<std::string_view, std::uint32_t>, std::string> taken;
  for (std::uint32_t n = 0; n < parameters.size(); ++n) {
    const Parameter& p = parameters[n];
    if (!enabled[n]) continue;
    if (p.index + span_of(p) > slots_for(p.space)) {
      throw CompileError(subject(p) + "indices go from 0 to " +
                         std::to_string(slots_for(p.space) - 1));
    }
    for (std::uint32_t index = p.index; index < p.index + span_of(p); ++index) {
      const auto [other, fresh] = taken.emplace(std::pair{table_of(p.space), index}, p.name);
      if (fresh) continue;
      throw CompileError(subject(p) + "index " + std::to_string(index) + " already belongs to '" +
                         other->second + "'");
    }
    reflection.info.parameters.push_back(p);
    reflection.slots.push_back(n);
  }
  return reflection;
}

}  // namespace metalcore::msl
