#pragma once

#include <stdexcept>

namespace metalcore {

/// The base of everything that metalcore throws. The device stays usable unless the message says
/// otherwise.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Source that does not compile. The message holds `file:line:column: error: ...` lines.
struct CompileError : Error {
  using Error::Error;
};

/// A failure on the device. Every read of what it spoiled throws it; if none has, `synchronize`
/// does.
struct KernelError : Error {
  using Error::Error;
};

/// An index out of range, which a kernel put in its status. It is thrown where a KernelError would
/// be. Python sees the built-in of the same name.
struct IndexError : Error {
  using Error::Error;
};

/// An allocation that does not fit even after the pool was emptied.
struct OutOfMemoryError : Error {
  using Error::Error;
};

/// An argument of the wrong kind. Python sees the built-in of the same name.
struct TypeError : Error {
  using Error::Error;
};

/// An argument of the right kind and a wrong value. Python sees the built-in of the same name.
struct ValueError : Error {
  using Error::Error;
};

}  // namespace metalcore
