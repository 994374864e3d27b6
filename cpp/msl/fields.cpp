#include "msl/fields.h"

#include "msl/address_spaces.h"

namespace metalcore::msl {
namespace {

constexpr std::size_t kMaxFieldDepth = 16, kMaxFields = 4096;

const Declaration* member_type(const Syntax& s, const Declaration& owner, std::string_view word) {
  const auto found = std::ranges::find_if(owner.members, [&](const Declaration& member) {
    return member.kind == Declaration::Kind::type && member.name != kNone && s[member.name] == word;
  });
  return found == owner.members.end() ? nullptr : &*found;
}

/// The first answer that `visit` gives for a word of a type, and for what declares that word if
/// anything does. It looks through aliases and `array`, and passes over what comes before `::`.
template <class Visit>
auto in_type(const Lowering& lowering, Range type, const Visit& visit, std::size_t depth = 0)
    -> decltype(visit(std::string_view(), nullptr)) {
  const Syntax& s = lowering.s;
  const Declaration* scope = nullptr;
  for (Index i = type.begin; i < type.end && depth < kMaxFieldDepth;) {
    if (s.is_word(i) && s.skip_attribute(i) == i) {
      const Declaration* named = scope ? member_type(s, *scope, s[i]) : nullptr;
      if (!named) named = lowering.outline.type_named(s[i]);
      const bool qualifies = s[s[i + 1] == "<" ? s.next(i + 1) : i + 1] == "::";
      scope = qualifies ? named : nullptr;
      if (!qualifies) {
        if (const auto found = visit(s[i], named)) return found;
        if (named && named->body == kNone && (i < named->range.begin || i >= named->range.end)) {
          if (const auto found = in_type(lowering, named->range, visit, depth + 1)) return found;
        }
      }
    }
    i = s[i - 1] == "array" ? i + 1 : std::max(s.next(i), s.skip_attribute(i));
  }
  return {};
}

Range before_name(const Syntax& s, Range declaration) {
  return {declaration.begin, std::min(declared_name(s, declaration, true), declaration.end)};
}

class FieldReader {
 public:
  explicit FieldReader(Lowering& lowering) : lowering_(lowering), s_(lowering.s) {}

  const Declaration* struct_in(Range type) const {
    return in_type(lowering_, type,
                   [&](std::string_view word, const Declaration* named) -> const Declaration* {
                     for (auto owner = open_.rbegin(); owner != open_.rend(); ++owner) {
                       for (const Declaration& member : (*owner)->members) {
                         if (!member.members.empty() && s_[member.name] == word) return &member;
                       }
                     }
                     return named && !named->members.empty() ? named : nullptr;
                   });
  }

  /// `handles` is set if there are any.
  std::vector<Parameter> read(const Declaration* type, bool& handles) {
    std::vector<Parameter> fields;
    if (!type || std::ranges::count(open_, type) || open_.size() == kMaxFieldDepth) return fields;
    open_.push_back(type);
    read_.push_back(type);
    if (const Index colon = s_.find({type->name, type->body}, ":"); colon < type->body) {
      for (const Range base : s_.split({colon + 1, type->body})) {
        std::ranges::move(read(struct_in(base), handles), std::back_inserter(fields));
      }
    }
    for (const Declaration& member : type->members) {
      const Range range{member.range.begin, member.range.end - 1};
      if (member.kind == Declaration::Kind::type && member.body != kNone &&
          s_[range.begin] != "typedef" &&
          (s_.next(member.body) < range.end || !s_.is_word(member.body - 2))) {
        unnamed_ = range.begin;
        if (!member.members.empty()) read(&member, handles);
      }
      if (member.kind != Declaration::Kind::variable || s_.find(range, "static") < range.end)
        continue;
      if (s_.find(range, ":") < s_.find(range, "=")) unnamed_ = range.begin;
      for (const Variable& v : variables_in(s_, range)) fields.push_back(field(v, handles));
      if ((count_ += member.names.size()) > kMaxFields) {
        if (handles) s_.fail(type->name, "an argument buffer has at most 4096 fields here");
        break;
      }
    }
    open_.pop_back();
    return fields;
  }

  /// Lets the entry point name every member of what was read.
  void expose() {
    if (unnamed_ != kNone) {
      s_.fail(
          unnamed_,
          "an argument buffer cannot hold a bit-field, a reference, or a struct or union that is "
          "defined in its member's declaration, on this device");
    }
    for (const Declaration* type : read_) {
      for (Index i = type->range.begin; i < type->range.end; ++i) {
        if (one_of(s_[i], {"private", "protected"})) lowering_.draft.replace(i, "public");
      }
      lowering_.draft.replace(type->body, "{ public:");
    }
  }

 private:
  Parameter field(const Variable& v, bool& handles) {
    Parameter p{.name = std::string(s_[v.name]), .type = type_in(s_, v.specifiers, kNone)};
    const std::string_view space =
        in_type(lowering_, v.specifiers, [](std::string_view word, const Declaration*) {
          return is_address_space(word) ? std::optional(word) : std::nullopt;
        }).value_or("");
    if (v.reference) unnamed_ = v.name;
    const bool points = space == "device" || space == "constant";
    p.space = space == "constant" ? AddressSpace::constant : AddressSpace::device;
    handles |= points || handle_in(lowering_, {v.specifiers.begin, v.specifiers.end + 1});

    // What a pointer leads to takes a buffer, unless it has handles of its own.
    const Index unnamed = unnamed_;
    const std::size_t known = read_.size();
    bool inner = false;
    p.fields = read(struct_in(v.specifiers), inner);
    if (!inner && (points || unnamed_ != unnamed)) {
      p.fields.clear();
      read_.resize(known);
      unnamed_ = unnamed;
    }
    handles |= inner;
    return p;
  }

  Lowering& lowering_;
  const Syntax& s_;
  std::vector<const Declaration*> open_, read_;
  Index unnamed_ = kNone;  ///< A member whose offset cannot be asked for.
  std::size_t count_ = 0;
};

}  // namespace

std::optional<AddressSpace> handle_in(const Lowering& lowering, Range declaration) {
  return in_type(lowering, before_name(lowering.s, declaration),
                 [&](std::string_view word, const Declaration*) -> std::optional<AddressSpace> {
                   if (lowering.outline.declares(word)) return std::nullopt;
                   if (word == "sampler") return AddressSpace::sampler;
                   if (one_of(word, {"texture1d", "texture1d_array", "texture2d", "texture2d_array",
                                     "texture3d"})) {
                     return AddressSpace::texture;
                   }
                   return std::nullopt;
                 });
}

std::vector<Parameter> fields_of(Lowering& lowering, Range declaration) {
  FieldReader reader(lowering);
  bool handles = false;
  std::vector<Parameter> fields =
      reader.read(reader.struct_in(before_name(lowering.s, declaration)), handles);
  if (!handles) return {};
  reader.expose();
  return fields;
}

std::string type_in(const Syntax& s, Range declaration, Index name) {
  std::string type;
  for (Index i = declaration.begin; i < declaration.end && s[i] != "=";
       i = std::max(s.next(i), s.skip_attribute(i))) {
    if (i == name || s.skip_attribute(i) != i) continue;
    const bool tight = one_of(s[i], {"*", "&", "<", "::", "["}) || s[i - 1] == "::";
    type += (type.empty() || tight ? "" : " ") + s.spell({i, s.next(i)});
  }
  return type;
}

}  // namespace metalcore::msl
