// The parts of MSL that only Metal itself runs.
#pragma once

#include <string_view>

namespace metalcore::msl {

/// The feature that a type, namespace or attribute belongs to, such as "textures"; else empty.
inline std::string_view unsupported_feature(std::string_view name) {
  struct Row {
    std::string_view prefix, feature;
  };
  static constexpr Row kPrefixes[] = {{"texture1d", "textures"}, {"texture2d", "textures"},
                                      {"texture3d", "textures"}, {"texturecube", "textures"},
                                      {"depth2d", "textures"},   {"depthcube", "textures"}};
  static constexpr Row kNames[] = {{"texture_buffer", "textures"},
                                   {"sampler", "textures"},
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
  for (const Row& row : kPrefixes) {
    if (!name.starts_with(row.prefix)) continue;
    const std::string_view rest = name.substr(row.prefix.size());
    if (rest.empty() || rest == "_array" || rest == "_ms" || rest == "_ms_array")
      return row.feature;
  }
  for (const Row& row : kNames) {
    if (name == row.prefix) return row.feature;
  }
  return {};
}

}  // namespace metalcore::msl
