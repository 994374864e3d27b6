// The part of IOKit that the driver names, for builds without Apple's SDK.
#pragma once

#include <CoreFoundation/CoreFoundation.h>
#include <mach/mach.h>

using io_object_t = mach_port_t;
using io_registry_entry_t = io_object_t;
using io_service_t = io_object_t;

extern "C" {
CFMutableDictionaryRef IORegistryEntryIDMatching(uint64_t entry);
io_service_t IOServiceGetMatchingService(mach_port_t main_port, CFDictionaryRef matching);
CFTypeRef IORegistryEntryCreateCFProperty(io_registry_entry_t entry, CFStringRef key,
                                          CFAllocatorRef allocator, uint32_t options);
kern_return_t IOObjectRelease(io_object_t object);
}
