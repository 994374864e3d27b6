#include "bindings/bindings.h"

NB_MODULE(_core, module) {
  using namespace metalcore::bindings;
  // Users may keep buffers in globals until the process ends.
  nb::set_leak_warnings(false);
  bind_host(module);
  bind_buffer(module);
  bind_dlpack(module);
  bind_texture(module);
  bind_borrowed(module);
  bind_kernel(module);
  bind_gemm(module);
  bind_graph(module);
  bind_device(module);
  bind_buffer_shortcut(module);
  bind_tensors(module);
  bind_capture(module);
  bind_program(module);
  bind_msl(module);
}
