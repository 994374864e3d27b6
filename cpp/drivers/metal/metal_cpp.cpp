// The one file that holds metal-cpp's definitions.
#define NS_PRIVATE_IMPLEMENTATION
#define MTL_PRIVATE_IMPLEMENTATION
#include "drivers/metal/metal_cpp.h"

namespace metalcore::driver::metal {

NS::String* ns_string(const std::string& text) {
  return NS::String::string(text.c_str(), NS::UTF8StringEncoding);
}

std::string text_of(const NS::String* string) {
  const char* text = string ? string->utf8String() : nullptr;
  return text ? text : "";
}

std::string text_of(const NS::Error* error) {
  return error ? text_of(error->localizedDescription()) : "Metal gave no reason";
}

}  // namespace metalcore::driver::metal
