#pragma once

#define __MAC_OS_X_VERSION_MIN_REQUIRED 140000
