// os_log's format strings: printf's, with `v2` to `v4` for vectors and `hl` for 32-bit lanes.
#include <algorithm>
#include <bit>
#include <cstdio>

#include "msl/module.h"

namespace metalcore::msl {
namespace {

std::string_view take_while(std::string_view& text, std::string_view set, std::size_t most) {
  const std::string_view taken = text.substr(0, std::min(text.find_first_not_of(set), most));
  text.remove_prefix(taken.size());
  return taken;
}

template <class T>
std::string print(const std::string& specification, T value) {
  char text[1400];
  std::snprintf(text, sizeof text, specification.c_str(), value);
  return text;
}

std::string render(const std::string& options, std::string_view length, char kind,
                   std::uint64_t word) {
  const int unused_bits = length == "hh"                     ? 56
                          : length == "h"                    ? 48
                          : length.empty() || length == "hl" ? 32
                                                             : 0;
  if (kind == 'c') return print(options + kind, static_cast<int>(word & 0x7f));
  if (kind == 'p') return print("0x" + options + "llx", static_cast<unsigned long long>(word));
  if (kind == 'd' || kind == 'i') {
    return print(options + "lld", static_cast<long long>(word << unused_bits) >> unused_bits);
  }
  if (std::string_view("ouxX").find(kind) != std::string_view::npos) {
    return print(options + "ll" + kind,
                 static_cast<unsigned long long>(word << unused_bits >> unused_bits));
  }
  return print(options + kind, std::bit_cast<double>(word));
}

}  // namespace

std::string format_log(const std::string& format, std::span<const std::uint64_t> arguments) {
  constexpr std::string_view kDigits = "0123456789";
  std::string out;
  for (std::string_view rest = format; !rest.empty();) {
    const std::string_view start = rest;
    rest.remove_prefix(1);
    if (start[0] != '%' || !take_while(rest, "%", 1).empty()) {
      out += start[0];
      continue;
    }
    std::string options = "%" + std::string(take_while(rest, "-+ #0", 5));
    options += take_while(rest, kDigits, 3);
    if (!take_while(rest, ".", 1).empty())
      options += "." + std::string(take_while(rest, kDigits, 3));
    const std::string_view count =
        take_while(rest, "v", 1).empty() ? "" : take_while(rest, "234", 1);
    const std::size_t lanes = count.empty() ? 1 : count[0] - '0';
    const std::string_view length = take_while(rest, "hlzjt", 2);
    const std::string_view kind = take_while(rest, "diouxXcpfFeEgGaA", 1);
    if (kind.empty() || arguments.size() < lanes) {
      out += start.substr(0, start.size() - rest.size());
      continue;
    }
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      out += (lane ? "," : "") + render(options, length, kind[0], arguments[lane]);
    }
    arguments = arguments.subspan(lanes);
  }
  return out;
}

}  // namespace metalcore::msl
