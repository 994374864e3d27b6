// The first parameter of every entry point. Both the host and kernels compile this text.

namespace mc_target {

struct Geometry {
  unsigned int grid[3];  // In threads.
  unsigned int threadgroup[3];
  unsigned int groups[3];
  unsigned int whole_groups;  // Threadgroups whose x is below this are not partial.
};

}  // namespace mc_target
