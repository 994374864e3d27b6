#include "msl/source.h"

#include <fstream>

#include "metalcore/error.h"

namespace metalcore::msl {

std::optional<std::string> read_source_file(const std::filesystem::path& path) {
  std::error_code error;
  if (path.native().find('\0') != std::string::npos) return std::nullopt;
  if (!std::filesystem::is_regular_file(path, error)) return std::nullopt;
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  std::string block(std::size_t{1} << 16, '\0');
  while (file && bytes.size() <= kMaxSourceBytes) {
    file.read(block.data(), static_cast<std::streamsize>(block.size()));
    bytes.append(block, 0, static_cast<std::size_t>(file.gcount()));
  }
  if (bytes.size() > kMaxSourceBytes) refuse_large_source(path.string());
  if (!file.eof()) throw CompileError(printable(path.string()) + ": error: cannot read the file");
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    throw CompileError(printable(path.string()) +
                       ":1:1: error: expected UTF-8, got UTF-16; save the file as UTF-8");
  }
  return bytes;
}

void refuse_large_source(const std::string& name) {
  throw CompileError(printable(name) + ": error: the source is larger than the limit of " +
                     std::to_string(kMaxSourceBytes >> 20) + " MiB");
}

namespace {

/// Bytes in the well-formed UTF-8 character that `text` starts with; 0 if there is none.
std::size_t utf8_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  const std::size_t length = lead < 0xC2 ? 0 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (length == 0 || lead > 0xF4 || length > text.size()) return 0;
  std::uint32_t code = lead & (0x7Fu >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xC0) != 0x80) return 0;
    code = code << 6 | (text[i] & 0x3F);
  }
  constexpr std::uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code < 0xE000;
  return code < smallest[length] || code > 0x10FFFF || surrogate ? 0 : length;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto byte = static_cast<unsigned char>(text[0]);
    const bool control = byte < 0x20 && byte != '\n' && byte != '\t';
    if (const std::size_t length = control ? 0 : utf8_length(text)) {
      result += text.substr(0, length);
      text.remove_prefix(length);
    } else {
      constexpr char digits[] = "0123456789abcdef";
      result += {'\\', 'x', digits[byte >> 4], digits[byte & 15]};
      text.remove_prefix(1);
    }
  }
  return result;
}

std::string string_literal(std::string_view text) {
  std::string result = "\"";
  while (!text.empty()) {
    const auto byte = static_cast<unsigned char>(text[0]);
    const std::size_t length = byte < 0x20 ? 0 : utf8_length(text);
    const auto octal = [&](int shift) { return static_cast<char>('0' + (byte >> shift & 7)); };
    if (length == 0) result += {'\\', octal(6), octal(3), octal(0)};
    if (byte == '"' || byte == '\\' || (byte == '?' && result.back() == '?')) result += '\\';
    result += text.substr(0, length);
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return result + '"';
}

}  // namespace metalcore::msl
