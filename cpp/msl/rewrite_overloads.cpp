// Address spaces are no part of a C++ type, so overloads that differ only by them collide.
#include "msl/rewrite.h"

namespace metalcore::msl {
namespace {

using Kind = Declaration::Kind;

/// Where a definition starts: a body, or the `=` of `= default` or `= delete`. Else kNone.
Index definition_of(const Syntax& s, const Declaration& d) {
  if (d.body != kNone || d.parameters == kNone) return d.body;
  const Index equals = s.find({d.parameters, d.range.end}, "=");
  return equals < d.range.end && one_of(s[equals + 1], {"default", "delete"}) ? equals : kNone;
}

/// The declaration up to its body, without address spaces and the names of parameters.
std::string signature_of(const Lowering& lowering, const Declaration& d) {
  const Syntax& s = lowering.s;
  std::unordered_set<Index> names;
  if (d.parameters != kNone) {
    for (const Range part : s.split(s.inside(d.parameters)))
      names.insert(declared_name(s, part, true));
  }
  const Index body = definition_of(s, d);
  const Index end = d.parameters != kNone ? s.find({d.parameters, body}, ":") : body;
  std::string text = d.scope;
  int pending_const = 0;
  for (Index i = d.range.begin; i < end; ++i) {
    const std::string piece = lowering.draft.text(i);
    if (piece == "const") {
      pending_const = 1;
    } else if (!lowering.draft.is_erased(i) && !names.contains(i)) {
      if (pending_const && one_of(s[i], {"*", "&"})) text += "const ";
      if (one_of(s[i], {"*", "&", ",", ")", "("})) pending_const = 0;
      text += std::string(s[i]) + ' ';
    }
  }
  return pending_const ? text + "const" : text;
}

std::string spaces_of(const Syntax& s, const Declaration& d) {
  std::string spaces;
  for (Index i = d.range.begin, end = definition_of(s, d); i < end; ++i) {
    if (is_address_space(s[i])) spaces += std::string(s[i]) + ' ';
  }
  return spaces;
}

void merge(Lowering& lowering, const std::vector<const Declaration*>& declarations) {
  std::map<std::string, const Declaration*> seen;
  for (const Declaration* d : declarations) {
    if (definition_of(lowering.s, *d) == kNone) continue;
    const auto [first, fresh] = seen.emplace(signature_of(lowering, *d), d);
    if (!fresh && spaces_of(lowering.s, *d) != spaces_of(lowering.s, *first->second)) {
      lowering.draft.discard(d->range);
      continue;
    }
    std::vector<const Declaration*> members;
    for (const Declaration& member : d->members) members.push_back(&member);
    merge(lowering, members);
  }
}

}  // namespace

void rewrite_overloads(Lowering& lowering) { merge(lowering, lowering.declarations); }

}  // namespace metalcore::msl
