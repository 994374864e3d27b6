// The whole C++ API. Every class is a cheap, copyable handle that any thread may use.
#pragma once

#include "metalcore/buffer.h"
#include "metalcore/completion.h"
#include "metalcore/device.h"
#include "metalcore/error.h"
#include "metalcore/gemm.h"
#include "metalcore/graph.h"
#include "metalcore/host.h"
#include "metalcore/kernel.h"
#include "metalcore/library.h"
#include "metalcore/profile.h"
#include "metalcore/program.h"
#include "metalcore/texture.h"
