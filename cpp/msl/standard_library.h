// The text under msl/stdlib/, cut into pieces so that a kernel is compiled with only what it names.
#pragma once

#include <deque>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace metalcore::msl {

class StandardLibrary {
 public:
  struct Selection {
    std::string code;  ///< To stand in the namespace that plays the source's global one.
    bool synchronizes = false;
    bool uses_atomics = false;
  };

  static const StandardLibrary& get();

  bool provides(std::string_view name) const { return providers_.contains(name); }
  /// Whether `name` is a function whose last parameter is the site of the call.
  bool takes_site(std::string_view name) const;
  /// Whether `name` is a function of real numbers, which no constant expression can call.
  bool computes_at_run_time(std::string_view name) const;
  /// Everything that `names` need. Names that are not the library's are ignored.
  Selection select(const std::set<std::string_view>& names) const;

 private:
  struct Piece {
    std::string_view text;
    bool synchronizes = false;
  };
  class Walk;

  StandardLibrary();
  void cut(std::string_view text);

  std::vector<Piece> pieces_;
  std::deque<std::string> shorthands_;  ///< Such as `is_same_v`, which a macro spells.
  std::unordered_map<std::string_view, std::size_t> providers_;
};

}  // namespace metalcore::msl
