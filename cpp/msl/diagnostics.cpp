// Reads the messages of g++, clang and NVRTC, and keeps what the author of the shader can act on.
#include <algorithm>
#include <optional>

#include "msl/module.h"
#include "msl/source.h"

namespace metalcore::msl {
namespace {

constexpr std::size_t kMaxErrors = 5, kMaxMessage = 400;

constexpr std::string_view kNoOverload =
    "these overloads differ by address space, and either none fits or an argument's space cannot "
    "be told here; cast it, as in (device const T*)p";

struct Line {
  std::string place;  ///< `file:line:column`, or empty.
  std::string_view text;
  bool error = false;
  bool by_address_space = false;  ///< It, or a note on it, is about such overloads.

  bool in_source() const {
    return !place.empty() && !place.starts_with("<metal_stdlib>") &&
           !place.starts_with("<entry point>");
  }
};

std::size_t skip_digits(std::string_view text, std::size_t at) {
  return std::min(text.find_first_not_of("0123456789", at), text.size());
}

Line parse(std::string_view text) {
  Line line;
  // NVRTC ends a step of a backtrace with `at line 12 of file`.
  if (const std::size_t at = text.rfind(" at line ");
      at != std::string_view::npos && text.starts_with(' ')) {
    const std::size_t end = skip_digits(text, at + 9);
    if (text.substr(end).starts_with(" of ")) {
      line.place = std::string(text.substr(end + 4)) + ':' +
                   std::string(text.substr(at + 9, end - at - 9)) + ":1";
    }
    return line;
  }
  if (text.starts_with(' ')) return line;
  for (std::size_t i = 1; (i = text.find_first_of(":(", i)) != std::string_view::npos; ++i) {
    std::size_t end = skip_digits(text, i + 1);
    if (end == i + 1) continue;
    line.place =
        std::string(text.substr(0, i)) + ':' + std::string(text.substr(i + 1, end - i - 1));
    const std::size_t column = text.substr(end).starts_with(':') ? skip_digits(text, end + 1) : end;
    line.place += column > end + 1 ? std::string(text.substr(end, column - end)) : ":1";
    end = column > end + 1 ? column : end + (text[i] == '(');
    if (end > text.size() || !text.substr(end).starts_with(": ")) continue;
    line.text = text.substr(end + 2);
    for (const std::string_view word : {"error: ", "fatal error: ", "catastrophic error: "}) {
      if (!line.text.starts_with(word)) continue;
      line.text.remove_prefix(word.size());
      line.error = true;
    }
    return line;
  }
  return {};
}

std::string in_terms_of_msl(std::string_view message) {
  std::string text(message);
  constexpr std::pair<std::string_view, std::string_view> kWords[] = {
      {"{anonymous}::", ""},
      {"(anonymous namespace)::", ""},
      {"<unnamed>::", ""},
      {"mc_source::", ""},
      {"metal::mc_types::", ""},
      {"mc_types::", ""},
      {", metal::mc_site", ""},
      {", false>", ">"},
      {"mc_type_of_", ""},
      {"\u2018", "'"},
      {"\u2019", "'"}};
  for (const auto& [from, to] : kWords) {
    for (std::size_t at = 0; (at = text.find(from, at)) != std::string_view::npos;)
      text.replace(at, from.size(), to);
  }
  if (text.size() > kMaxMessage) text = text.substr(0, kMaxMessage) + "...";
  return text;
}

/// The place in the source nearest to error `n`, which is inside the standard library. g++ gives
/// the backtrace before the error and the others after it, each from the innermost call outwards.
std::string place_in_source(const std::vector<Line>& lines, std::size_t n) {
  std::string place;
  for (std::size_t i = n; i-- > 0 && !lines[i].error;) {
    if (lines[i].in_source() && lines[i].text.starts_with("  required")) place = lines[i].place;
  }
  for (std::size_t i = n + 1; place.empty() && i < lines.size() && !lines[i].error; ++i) {
    if (lines[i].in_source()) place = lines[i].place;
  }
  return place;
}

}  // namespace

std::string explain_diagnostics(const std::string& kernel, const std::string& compiler_output) {
  std::vector<Line> lines;
  std::size_t last_error = 0;
  for (std::string_view rest = compiler_output; !rest.empty();) {
    const std::size_t end = std::min(rest.find('\n'), rest.size());
    lines.push_back(parse(rest.substr(0, end)));
    if (lines.back().error) last_error = lines.size() - 1;
    lines[last_error].by_address_space |= rest.substr(0, end).find("mc_gives") != rest.npos ||
                                          rest.substr(0, end).find("mc_takes") != rest.npos;
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  std::vector<std::string> errors;
  for (std::size_t n = 0; n < lines.size() && errors.size() < kMaxErrors; ++n) {
    if (!lines[n].error) continue;
    std::string place = lines[n].in_source() ? lines[n].place : place_in_source(lines, n);
    if (place.empty() && !errors.empty()) continue;
    if (place.empty()) place = lines[n].place;
    const std::string error =
        place +
        ": error: " + in_terms_of_msl(lines[n].by_address_space ? kNoOverload : lines[n].text) +
        '\n';
    if (!std::ranges::count(errors, error)) errors.push_back(error);
  }
  std::string message;
  for (const std::string& error : errors) message += error;
  if (errors.empty()) message = compiler_output.substr(0, kMaxErrors * kMaxMessage) + '\n';
  return message + "while compiling kernel '" + kernel + "'";
}

}  // namespace metalcore::msl
