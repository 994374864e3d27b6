// The lanes of a SIMD group run in step on Apple GPUs, and shaders lean on it: all of them read
// `shared[0]`, then one overwrites it, with no barrier between. So the lanes meet between two
// statements of a function where one writes a threadgroup array and the other reads it.
#include "msl/address_spaces.h"
#include "msl/standard_library.h"

namespace metalcore::msl {
namespace {

class LockstepMarker {
 public:
  LockstepMarker(Lowering& lowering, const Declaration& function)
      : lowering_(lowering), s_(lowering.s), function_(function) {}

  void run() {
    for (Index i = function_.body; i < s_.partner(function_.body); ++i) {
      follow_statements(i);
      if (!s_.is_word(i) || one_of(s_[i - 1], {".", "->"})) continue;
      if (s_[i + 1] == "(" && StandardLibrary::get().takes_site(s_[i])) {
        accesses_.clear();
        for (Block& block : blocks_) block.synchronizes = true;
      }
      if (s_[i + 1] == "[") access(i);
    }
  }

 private:
  struct Block {
    Index close, first = 0, statement = 0;
    bool shares = false, synchronizes = false;
  };
  struct Access {
    Index at;
    bool writes;
  };

  void follow_statements(Index i) {
    const Block* block = blocks_.empty() ? nullptr : &blocks_.back();
    if (block && i == block->close) {
      boundary_ = s_[s_.partner(i) - 1] == "do" ? kNone : i;
      // A loop's next turn follows its last statement.
      const Index before = s_.partner(i) - 1;
      const bool loop = s_[before] == "do" ||
                        (s_[before] == ")" && one_of(s_[s_.partner(before) - 1], {"for", "while"}));
      if (loop && block->shares && !block->synchronizes && block->first) meet_before(block->first);
      return blocks_.pop_back();
    }
    const bool starts = boundary_ == i - 1;
    if (starts && (s_.is_word(i) || one_of(s_[i], {"{", "#pragma"})) &&
        !one_of(s_[i], {"else", "while", "case", "default"})) {
      blocks_.back().statement = i;
      if (!block->first) blocks_.back().first = i;
    }
    if (s_[i] == "for") header_end_ = s_.partner(i + 1);
    if (s_[i] == ";" && i > header_end_) boundary_ = i;
    if (s_[i] == "{" && (!block || starts || one_of(s_[i - 1], {")", "else", "do", ":"})) &&
        one_of(s_[s_.partner(i) - 1], {";", "}"})) {
      blocks_.push_back({s_.partner(i)});
      boundary_ = i;
    }
  }

  void access(Index i) {
    if (!variables_) variables_.emplace(s_, function_);
    const Variable* variable = variables_->find(i);
    if (!variable || variable->name == i) return;
    if (space_in(lowering_, variable->specifiers) != "threadgroup") return;
    Index end = i + 1;
    while (s_[end] == "[" || s_[end] == ".") end = s_[end] == "." ? end + 2 : s_.next(end);
    const bool writes = is_assignment(s_[end]);
    std::vector<Access>& earlier = accesses_[variable];
    for (const Access& other : earlier) {
      const auto block =
          std::ranges::find_if(blocks_, [&](Block b) { return b.statement > other.at; });
      if (other.writes == writes) continue;
      const bool same_element = s_.spell(s_.inside(other.at + 1)) == s_.spell(s_.inside(i + 1));
      const bool own = same_element && !s_.is(i + 2, Token::Kind::number);
      for (Block& around : blocks_) around.shares |= !own && s_.partner(around.close) < other.at;
      if (block == blocks_.end() || (own && s_[block->statement] != "if")) continue;
      meet_before(block->statement);
      break;
    }
    if (earlier.size() == kMaxAccesses) earlier.erase(earlier.begin());
    earlier.push_back({i, writes});
  }

  void meet_before(Index statement) {
    Draft& draft = lowering_.draft;
    if (lowering_.meetings.insert(statement).second) {
      draft.prepend(statement, draft.library("mc_in_step") + "({" +
                                   std::to_string(++lowering_.sites) + "}); ");
    }
    for (auto& [variable, earlier] : accesses_) {
      std::erase_if(earlier, [&](const Access& access) { return access.at < statement; });
    }
  }

  static constexpr std::size_t kMaxAccesses = 16;

  Lowering& lowering_;
  const Syntax& s_;
  const Declaration& function_;
  std::optional<Variables> variables_;
  std::vector<Block> blocks_;
  std::map<const Variable*, std::vector<Access>> accesses_;
  Index boundary_ = kNone, header_end_ = 0;
};

void mark_lockstep(Lowering& lowering, const Declaration& d) {
  const Syntax& s = lowering.s;
  for (const Declaration& member : d.members) mark_lockstep(lowering, member);
  if (d.kind == Declaration::Kind::function && d.body != kNone &&
      !lowering.draft.is_erased(d.body) && one_of(s[s.partner(d.body) - 1], {";", "}"}) &&
      s.find({d.range.begin, d.name}, "constexpr") == d.name) {
    LockstepMarker(lowering, d).run();
  }
}

}  // namespace

void rewrite_lockstep(Lowering& lowering) {
  if (!lowering.draft.names.contains("threadgroup")) return;
  for (const Declaration* d : lowering.declarations) mark_lockstep(lowering, *d);
}

}  // namespace metalcore::msl
