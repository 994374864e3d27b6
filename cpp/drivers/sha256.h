#pragma once

#include <string>
#include <string_view>

namespace metalcore::driver {

/// SHA-256 (FIPS 180-4), as 64 hex digits.
std::string sha256(std::string_view message);

}  // namespace metalcore::driver
