#pragma once

struct objc_object {};
using SEL = struct objc_selector*;

extern "C" {
void* objc_lookUpClass(const char* name);
void* objc_getProtocol(const char* name);
SEL sel_registerName(const char* name);
}
