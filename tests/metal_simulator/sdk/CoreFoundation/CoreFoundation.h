// The part of Core Foundation that metal-cpp and the driver name, for builds without Apple's SDK.
#pragma once

#include <Availability.h>
#include <TargetConditionals.h>
#include <dispatch/dispatch.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// The real header brings these global names and macros, which ours must not clash with.
#if __has_include(<MacTypes.h>)
#include <MacTypes.h>
#endif

using CFTimeInterval = double;
using CFTypeID = unsigned long;
using CFTypeRef = const void*;
using CFAllocatorRef = const struct __CFAllocator*;
using CFStringRef = const struct __CFString*;
using CFDictionaryRef = const struct __CFDictionary*;
using CFMutableDictionaryRef = struct __CFDictionary*;

extern "C" {
CFTypeID CFGetTypeID(CFTypeRef object);
CFTypeID CFDictionaryGetTypeID();
CFTypeID CFNumberGetTypeID();
}
