#pragma once

#include <stdexcept>
#include <string>

bool add_test(const char* name, void (*body)());

#define TEST(name)                                        \
  static void name();                                     \
  static const bool name##_added = add_test(#name, name); \
  static void name()

#define CHECK(...)    \
  if (!(__VA_ARGS__)) \
  throw std::logic_error(std::string(__FILE__) + ":" + std::to_string(__LINE__) + ": " #__VA_ARGS__)

template <class Exception, class Body>
bool throws(Body body) {
  try {
    body();
  } catch (const Exception&) {
    return true;
  }
  return false;
}
