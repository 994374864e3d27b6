// GPU capture. The trace is a folder whose file `commands` has a line for each command encoded.
#include <sys/stat.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "metal.h"

namespace simulator {
namespace {

constexpr long kTraceDocument = 2;

struct CaptureManager : Object {};

struct CaptureDescriptor : Object {
  Ref<Device> device;
  long destination = 1;
  Ref<Url> url;
};

std::atomic<std::FILE*> trace = nullptr;

bool supports(long destination) {
  const char* enabled = std::getenv("MTL_CAPTURE_ENABLED");
  return destination == kTraceDocument && enabled && std::string_view(enabled) == "1";
}

bool start(const CaptureDescriptor& descriptor, Error** out) {
  const Url* url = descriptor.url;
  if (!supports(descriptor.destination)) {
    refuse(out, 1, "Capturing is not supported.");
  } else if (capturing()) {
    refuse(out, 2, "Already capturing.");
  } else if (!descriptor.device || !url || !url->path.ends_with(".gputrace") ||
             mkdir(url->path.c_str(), 0777) != 0) {
    refuse(out, 3, "The output URL cannot be written.");
  } else {
    trace = std::fopen((url->path + "/commands").c_str(), "w");
    return true;
  }
  return false;
}

}  // namespace

bool capturing() { return trace != nullptr; }

void capture(const std::string& event) { std::fprintf(trace, "%s\n", event.c_str()); }

void define_capture() {
  Define<CaptureDescriptor>("MTLCaptureDescriptor")
      .allocatable()
      .method("setCaptureObject:", [](CaptureDescriptor& self, Device* d) { self.device = d; })
      .method("setDestination:", [](CaptureDescriptor& self, long d) { self.destination = d; })
      .method("setOutputURL:", [](CaptureDescriptor& self, Url* url) { self.url = url; });

  Define<CaptureManager>("MTLCaptureManager")
      .visible()
      .method("sharedCaptureManager", [](Class&) { return temporary<CaptureManager>(); })
      .method("respondsToSelector:", [](CaptureManager&, const char*) { return true; })
      .method("supportsDestination:", [](CaptureManager&, long where) { return supports(where); })
      .method("startCaptureWithDescriptor:error:",
              [](CaptureManager&, CaptureDescriptor* descriptor, Error** out) {
                return start(given(descriptor, "a descriptor"), out);
              })
      .method("stopCapture", [](CaptureManager&) {
        if (!capturing()) violation("stopped a capture that had not started");
        std::fclose(trace.exchange(nullptr));
      });
}

}  // namespace simulator
