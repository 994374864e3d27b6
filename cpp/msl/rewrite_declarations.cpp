#include <cstring>

#include "msl/rewrite.h"
#include "msl/standard_library.h"
#include "msl/type_names.h"
#include "msl/variables.h"

namespace metalcore::msl {
namespace {

using Kind = Declaration::Kind;

class DeclarationRewriter {
 public:
  explicit DeclarationRewriter(Lowering& lowering)
      : lowering_(lowering), s_(lowering.s), draft_(lowering.draft) {}

  void run(const Declaration& d, const Declaration* owner) {
    if (d.kind == Kind::function) {
      function(d, owner);
    } else if (d.kind == Kind::variable && owner) {
      data_member(d);
    } else if (const auto found = lowering_.outline.constant_of.find(&d);
               found != lowering_.outline.constant_of.end()) {
      function_constant(d, lowering_.outline.function_constants[found->second]);
    } else if (d.kind == Kind::variable) {
      program_constant(d);
    } else if (d.kind == Kind::structure && s_[d.range.begin] == "using") {
      if (s_.find(d.range, "raytracing") < d.range.end || s_.find(d.range, "mpp") < d.range.end) {
        draft_.erase(d.range);
      }
    }
    if (d.kind == Kind::type && d.body != kNone && !d.head.empty()) vector_lengths(d);
    if (owner && d.kind == Kind::type)
      lowering_.member_names.insert(d.names.begin(), d.names.end());
    for (const Declaration& member : d.members) run(member, &d);
  }

 private:
  bool has(const Declaration& d, std::string_view specifier) const {
    return d.name != kNone && s_.find({d.range.begin, d.name}, specifier) < d.name;
  }

  void function(const Declaration& d, const Declaration* owner) {
    lowering_.declared_functions.insert(d.name);
    if (d.body != kNone) {
      rewrite_statements(lowering_, s_.inside(d.body));
      rewrite_alignment(lowering_, d);
    }
    const Index first = d.head.empty() ? d.range.begin : d.head.end;
    if (lowering_.outline.is_kernel(d)) {
      for (Index i = first; i < d.name; i = s_.next(i)) {
        if (one_of(s_[i], {"inline", "static"})) draft_.erase({i, i + 1});
      }
      draft_.prepend(first, "MC_INLINE ");
    }
    if (!d.head.empty() && !lowering_.outline.is_kernel(d)) vector_lengths(d);
    if (!d.head.empty()) constexpr_functions_[s_[d.name]] |= has(d, "constexpr");
    if (d.head.empty() && d.body != kNone) relax_constexpr(d);
    // The address space of `this`. A `constant` object is a const one, which needs no new word
    // where there is one, and no word at all on a constructor.
    const bool constructs = owner && s_[d.name] == s_[owner->name];
    for (Index i = s_.next(d.parameters); s_.is_word(i); ++i) {
      if (s_[i] == "constant" && constructs) draft_.erase({i, i + 1});
    }
  }

  // Metal deduces the N of vec<T, N> as any integer type; C++ only as the template's own, int.
  void vector_lengths(const Declaration& d) {
    const Index open = d.parameters != kNone ? d.parameters : d.name + 1;
    if (!s_.opens(open) || s_[open] == "{") return;
    for (const Range part : s_.split(s_.inside(d.head.begin + 1))) {
      const Index name = declared_name(s_, part, true);
      if (name == kNone || !one_of(s_[name - 1], {"uint", "ushort", "short", "size_t", "ulong",
                                                  "unsigned", "uint32_t", "uint16_t"}))
        continue;
      for (Index i = open; i < s_.partner(open); ++i) {
        if (!one_of(s_[i], {"vec", "packed_vec"}) || !s_.opens(i + 1) ||
            s_[s_.partner(i + 1) - 1] != s_[name])
          continue;
        draft_.erase({part.begin, name});
        draft_.replace(name - 1, "int");
      }
    }
  }

  /// Whether the word at `i` calls a function that is not constexpr.
  bool calls_at_run_time(Index i) const {
    if (s_[i + 1] != "(" || one_of(s_[i - 1], {".", "->"})) return false;
    const auto own = constexpr_functions_.find(s_[i]);
    return own == constexpr_functions_.end() ? StandardLibrary::get().computes_at_run_time(s_[i])
                                             : !own->second;
  }

  // Metal's compiler takes a constexpr function that always calls one that is not; g++ does not.
  void relax_constexpr(const Declaration& d) {
    const Index keyword = s_.find({d.range.begin, d.name}, "constexpr");
    bool constant = keyword < d.name;
    for (Index i = d.body; constant && i < d.range.end && !one_of(s_[i], {"if", "?"}); ++i) {
      constant = !calls_at_run_time(i);
    }
    if (keyword < d.name && !constant) draft_.replace(keyword, has(d, "inline") ? "" : "inline");
    constexpr_functions_[s_[d.name]] |= constant;
  }

  // CUDA runs no initializers, so `constant float root = sqrt(2.0f)` becomes a function, which
  // compilers fold. False if the constant needs no such thing.
  bool compute_at_each_use(const Declaration& d) {
    Index type = d.name - 1;
    while (one_of(s_[type], {"const", "constant"})) --type;
    if (d.names.size() != 1 || !d.head.empty() || s_[d.name + 1] != "=" || !builtin_type(s_[type]))
      return false;
    bool needed = false;
    for (Index i = d.name + 2; i < d.range.end; ++i)
      needed |= calls_at_run_time(i) || recomputed_.contains(s_[i]);
    if (!needed) return false;
    recomputed_.insert(s_[d.name]);
    draft_.erase({d.range.begin, d.name});
    draft_.replace(type, "MC_FN " + std::string(s_[type]));
    draft_.replace(d.name + 1, "() { return");
    draft_.append(d.range.end - 1, " }");
    for (const Declaration* user : lowering_.declarations) {
      if (user <= &d) continue;
      for (const Index use : mentions(*user, d)) draft_.append(use, "()");
    }
    return true;
  }

  /// Where `d` means the constant, and not a variable or a member of that name.
  std::vector<Index> mentions(const Declaration& d, const Declaration& constant) const {
    std::vector<Index> found;
    const std::string_view name = s_[constant.name];
    const auto declares = [&](const Declaration& m) {
      return std::ranges::count(m.names, name) > 0;
    };
    if (&d == &constant || std::ranges::any_of(d.members, declares)) return found;
    for (const Declaration& member : d.members) {
      std::ranges::copy(mentions(member, constant), std::back_inserter(found));
    }
    std::optional<Variables> locals;
    for (Index i = d.range.begin; d.members.empty() && i < d.range.end; ++i) {
      if (s_[i] != name || one_of(s_[i - 1], {".", "->"}) || i == d.name) continue;
      if (!locals) locals.emplace(s_, d);
      if (!locals->find(i)) found.push_back(i);
    }
    return found;
  }

  void make_constexpr(const Declaration& d) {
    if (has(d, "constexpr")) return;
    draft_.prepend(d.head.empty() ? d.range.begin : d.head.end, "constexpr ");
  }

  void data_member(const Declaration& d) {
    lowering_.member_names.insert(d.names.begin(), d.names.end());
    if (s_.find(d.range, ":") < d.range.end)
      lowering_.bit_fields.insert(d.names.begin(), d.names.end());
    const bool has_value =
        s_.find(d.range, "=") < d.range.end || s_.find(d.range, "{") < d.range.end;
    if (has(d, "static") && has_value) make_constexpr(d);
  }

  /// Whether C++ compilers can be relied on to evaluate the variable while compiling.
  bool is_constant_expression(const Declaration& d) const {
    for (Index i = d.range.begin; i < d.range.end; ++i) {
      if (i == d.name || !s_.is_word(i)) continue;
      if (computed_.contains(s_[i]) || recomputed_.contains(s_[i]) ||
          one_of(s_[i], {"extern", "reinterpret_cast"}))
        return false;
      const bool call = s_[s_[i + 1] == "<" ? s_.next(i + 1) : i + 1] == "(";
      if (call && !builtin_type(s_[i]) && s_[i - 1] != "::" &&
          !one_of(s_[i], {"sizeof", "static_cast", "as_type", "__builtin_bit_cast", "min", "max",
                          "is_function_constant_defined"})) {
        return false;
      }
    }
    Index type = d.name - 1;
    while (one_of(s_[type], {"const", "constant"})) --type;
    return builtin_type(s_[type]).has_value();
  }

  void program_constant(const Declaration& d) {
    for (const Attribute& attribute : s_.attributes(d.range)) {
      if (attribute.name.starts_with("thread") || attribute.name.starts_with("simdgroup")) {
        s_.fail(attribute.at, "a built-in input at program scope is not supported: make '" +
                                  std::string(s_[d.name]) + "' a parameter of the kernel");
      }
    }
    if (!has(d, "constant") && !has(d, "constexpr") && !has(d, "const")) {
      s_.fail(d.name, "program-scope variable '" + std::string(s_[d.name]) +
                          "' must be in the constant address space");
    }
    if (compute_at_each_use(d)) return;
    if (has(d, "constexpr") || is_constant_expression(d)) {
      make_constexpr(d);
    } else {
      computed_.insert(d.names.begin(), d.names.end());
    }
    if (d.head.empty()) draft_.prepend(d.range.begin, "MC_CONSTANT ");
  }

  void function_constant(const Declaration& d, const FunctionConstant& constant) {
    const auto given = std::ranges::find_if(lowering_.constants, [&](const ConstantValue& value) {
      return value.constant.index == constant.index;
    });
    const std::size_t size = size_of(constant.scalar);
    const bool defined = given != lowering_.constants.end();
    if (defined && given->bytes.size() != size * constant.lanes) {
      s_.fail(d.name,
              "function constant '" + constant.name + "' was given a value of another type");
    }
    if (!defined && !lowering_.outline.optional_constants.contains(constant.name) &&
        std::ranges::any_of(lowering_.declarations,
                            [&](const Declaration* user) { return !mentions(*user, d).empty(); })) {
      s_.fail(d.name, "function constant '" + constant.name + "' (index " +
                          std::to_string(constant.index) +
                          ") has no value; pass it in `constants`");
    }
    constexpr std::string_view kWords[] = {"char", "short", "int", "", "long"};
    const std::string type = "decltype(" + constant.name + ")";
    std::string lanes;
    for (std::uint32_t lane = 0; lane < constant.lanes; ++lane) {
      std::uint64_t bits = 0;
      if (defined) std::memcpy(&bits, given->bytes.data() + lane * size, size);
      if (constant.scalar == Scalar::boolean) bits = bits != 0;
      lanes += (lane ? ", " : "") + draft_.library("as_type") + "<" + kLibrary + "mc_element<" +
               kLibrary + "mc_plain<" + type + ">>>((unsigned " + std::string(kWords[size / 2]) +
               ")" + std::to_string(bits) + "ul)";
    }
    draft_.prepend(d.range.end - 1, "{" + lanes + "}");
    make_constexpr(d);
    draft_.prepend(d.range.begin, "MC_CONSTANT ");
  }

  Lowering& lowering_;
  const Syntax& s_;
  Draft& draft_;
  Names computed_, recomputed_;
  std::map<std::string_view, bool> constexpr_functions_;  ///< Whether any of the name is.
};

}  // namespace

void rewrite_declarations(Lowering& lowering) {
  DeclarationRewriter rewriter(lowering);
  for (const Declaration* d : lowering.declarations) rewriter.run(*d, nullptr);
}

}  // namespace metalcore::msl
