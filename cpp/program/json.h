// JSON whose every part is checked as it is read.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "core/text.h"
#include "metalcore/program.h"
#include "msl/source.h"

namespace metalcore::program {

/// Text from a file, fit for a message.
inline std::string shown(std::string_view text) {
  return "'" + msl::printable(text.substr(0, 120)) + "'";
}

inline nlohmann::json parse_json(std::string_view text, const char* what) {
  nlohmann::json value = nlohmann::json::parse(text.begin(), text.end(), nullptr, false);
  if (value.is_discarded()) core::fail<FormatError>("expected JSON in ", what, ", got other text");
  return value;
}

/// A value, and the name of the field that holds it. Each method throws FormatError.
class Field {
 public:
  Field(const nlohmann::json& value, std::string_view name) : value_(&value), name_(name) {}

  const nlohmann::json& value() const { return *value_; }
  std::string_view name() const { return name_; }
  bool is_null() const { return value_->is_null(); }
  bool is(std::string_view word) const { return value_->is_string() && string() == word; }
  bool has(const char* key) const { return value_->contains(key); }

  Field operator[](const char* key) const {
    const auto found = value_->find(key);
    if (found == value_->end()) refuse(core::text("an object with '", key, "'"));
    return {*found, key};
  }

  std::vector<Field> items() const {
    if (!value_->is_array()) refuse("a list");
    std::vector<Field> found;
    found.reserve(value_->size());
    for (const nlohmann::json& item : *value_) found.emplace_back(item, name_);
    return found;
  }

  std::vector<Field> items(std::size_t count) const {
    if (!value_->is_array() || value_->size() != count) refuse(core::text("a list of ", count));
    return items();
  }

  /// The values of an object, each named by its key.
  std::vector<Field> members() const {
    if (!value_->is_object()) refuse("an object");
    std::vector<Field> found;
    for (auto each = value_->begin(); each != value_->end(); ++each) {
      found.emplace_back(*each, each.key());
    }
    return found;
  }

  const std::string& string() const {
    if (!value_->is_string()) refuse("a string");
    return value_->get_ref<const std::string&>();
  }

  bool flag() const {
    if (!value_->is_boolean()) refuse("true or false");
    return value_->get<bool>();
  }

  /// The default limit leaves room to add and to round up.
  std::uint64_t below(std::uint64_t limit = std::uint64_t{1} << 62) const {
    if (!value_->is_number_unsigned() || value_->get<std::uint64_t>() >= limit) {
      refuse(core::text("a whole number below ", limit));
    }
    return value_->get<std::uint64_t>();
  }

  std::vector<std::uint64_t> numbers() const {
    std::vector<std::uint64_t> found;
    for (const Field& item : items()) found.push_back(item.below());
    return found;
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    const std::string got = value_->is_string() ? shown(string())
                            : value_->is_number_unsigned()
                                ? std::to_string(value_->get<std::uint64_t>())
                                : value_->type_name();
    core::fail<FormatError>("expected ", expected, " for ", shown(name_), ", got ", got);
  }

 private:
  const nlohmann::json* value_;
  std::string_view name_;
};

}  // namespace metalcore::program
