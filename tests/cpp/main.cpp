#include <cstdio>
#include <map>

#include "check.h"
#include "metalcore/host.h"

static std::map<std::string, void (*)()>& tests() {
  static std::map<std::string, void (*)()> all;
  return all;
}

bool add_test(const char* name, void (*body)()) { return tests().emplace(name, body).second; }

int main() {
  std::size_t failed = 0;
  for (const auto& [name, body] : tests()) {
    try {
      body();
    } catch (const std::exception& error) {
      std::printf("FAILED %s: %s\n", name.c_str(), error.what());
      ++failed;
    }
  }
  metalcore::shutdown();
  std::printf("%zu passed, %zu failed\n", tests().size() - failed, failed);
  return failed != 0;
}
