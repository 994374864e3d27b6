// The parts of MSL that only Metal itself runs.
#pragma once

#include <string_view>

namespace metalcore::msl {

/// The feature that a type, namespace or attribute belongs to, such as "ray tracing"; else empty.
inline std::string_view unsupported_feature(std::string_view name) {
  struct Row {
    std::string_view name, feature;
  };
  static constexpr Row kNames[] = {{"texturecube", "cube textures"},
                                   {"texturecube_array", "cube textures"},
                                   {"texture2d_ms", "multisample textures"},
                                   {"texture2d_ms_array", "multisample textures"},
                                   {"texture_buffer", "texture buffers"},
                                   {"depth2d", "depth textures"},
                                   {"depth2d_array", "depth textures"},
                                   {"depth2d_ms", "depth textures"},
                                   {"depth2d_ms_array", "depth textures"},
                                   {"depthcube", "depth textures"},
                                   {"depthcube_array", "depth textures"},
                                   {"imageblock", "imageblocks"},
                                   {"raytracing", "ray tracing"},
                                   {"intersector", "ray tracing"},
                                   {"intersection_query", "ray tracing"},
                                   {"acceleration_structure", "ray tracing"},
                                   {"primitive_acceleration_structure", "ray tracing"},
                                   {"instance_acceleration_structure", "ray tracing"},
                                   {"intersection_function_table", "ray tracing"},
                                   {"visible_function_table", "function tables"},
                                   {"command_buffer", "indirect command buffers"},
                                   {"tensor", "Metal 4 tensors"},
                                   {"cooperative_tensor", "Metal 4 tensors"},
                                   {"mpp", "Metal 4 tensors"}};
  for (const Row& row : kNames) {
    if (name == row.name) return row.feature;
  }
  return {};
}

}  // namespace metalcore::msl
