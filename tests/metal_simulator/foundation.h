#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime.h"

namespace simulator {

struct String : Object {
  std::string text;
};

struct Number : Object {
  double value = 0;
};

struct Array : Object {
  std::vector<Ref<Object>> items;
};

struct Dictionary : Object {
  std::map<std::string, Ref<Object>> entries;
};

struct Error : Object {
  long code = 0;
  std::string description;
};

struct Url : Object {
  std::string path;
};

// All autoreleased, so that a use after the pool is drained is caught.
template <class T>
T* temporary() {
  return autorelease(make<T>());
}
String* string(std::string text);
Error* error(long code, std::string description);

/// Sets an `NSError**` that may be null, and returns null.
std::nullptr_t refuse(Error** out, long code, std::string description);

/// Aborts if the object is null.
template <class T>
T& given(T* object, const char* what) {
  if (!object) violation("%s is null", what);
  return *object;
}

void define_foundation();

}  // namespace simulator
