#include "foundation.h"

#include <iconv.h>

#include "pose.h"

namespace simulator {
namespace {

constexpr UInteger kUtf8 = 4;

struct Enumerator : Object {
  std::vector<std::string> remaining;
};

struct ProcessInfo : Object {};

struct Version {
  long major, minor, patch;
  static constexpr const char* encoding = "{?=qqq}";
};

bool is_utf8(std::string text) {
  std::string wide(text.size() * 4, '\0');
  char *in = text.data(), *out = wide.data();
  std::size_t in_left = text.size(), out_left = wide.size();
  const iconv_t converter = iconv_open("UCS-4", "UTF-8");
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  return in_left == 0;
}

}  // namespace

String* string(std::string text) {
  String* result = temporary<String>();
  result->text = std::move(text);
  return result;
}

Error* error(long code, std::string description) {
  Error* result = temporary<Error>();
  result->code = code;
  result->description = std::move(description);
  return result;
}

std::nullptr_t refuse(Error** out, long code, std::string description) {
  if (out) *out = error(code, std::move(description));
  return nullptr;
}

void define_foundation() {
  Define<String>("NSString")
      .visible()
      .method("stringWithCString:encoding:",
              [](Class&, const char* text, UInteger encoding) {
                if (!text || encoding != kUtf8) violation("expected a C string in UTF-8");
                return is_utf8(text) ? string(text) : nullptr;
              })
      .method("UTF8String", [](String& self) { return self.text.c_str(); });

  Define<Number>("NSNumber").method("doubleValue", [](Number& self) { return self.value; });

  Define<Array>("NSArray")
      .method("count", [](Array& self) -> UInteger { return self.items.size(); })
      .method("objectAtIndex:", [](Array& self, UInteger index) -> Object* {
        if (index >= self.items.size()) violation("index %lu is outside an array", index);
        return self.items[index];
      });

  Define<Dictionary>("NSDictionary")
      .method("count", [](Dictionary& self) -> UInteger { return self.entries.size(); })
      .method("objectForKey:",
              [](Dictionary& self, String* key) -> Object* {
                const auto found = self.entries.find(given(key, "a key").text);
                return found == self.entries.end() ? nullptr : static_cast<Object*>(found->second);
              })
      .method("keyEnumerator", [](Dictionary& self) {
        Enumerator* keys = temporary<Enumerator>();
        for (const auto& entry : self.entries) keys->remaining.push_back(entry.first);
        return keys;
      });

  Define<Enumerator>("NSEnumerator").method("nextObject", [](Enumerator& self) -> String* {
    if (self.remaining.empty()) return nullptr;
    String* key = string(self.remaining.back());
    self.remaining.pop_back();
    return key;
  });

  Define<Error>("NSError")
      .method("code", [](Error& self) { return self.code; })
      .method("localizedDescription", [](Error& self) { return string(self.description); });

  Define<Url>("NSURL").visible().method("fileURLWithPath:", [](Class&, String* path) {
    Url* url = temporary<Url>();
    url->path = given(path, "a path").text;
    return url;
  });

  Define<ProcessInfo>("NSProcessInfo")
      .visible()
      .method("processInfo", [](Class&) { return temporary<ProcessInfo>(); })
      .method("isOperatingSystemAtLeastVersion:",
              [](ProcessInfo&, Version version) { return pose().macos >= version.major; });
}

}  // namespace simulator
