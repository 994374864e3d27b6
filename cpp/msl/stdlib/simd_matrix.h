// Where the driver's 8 x 8 matrices come in.

// provides: simdgroup_matrix make_filled_simdgroup_matrix simdgroup_load simdgroup_store
// provides: simdgroup_multiply simdgroup_multiply_accumulate
// The driver's definitions are at global scope, and know the scalars and vectors as ::metal's.
}  // namespace metal
}  // namespace mc_source
}  // namespace
namespace metal {
using mc_source::metal::as_type;
using mc_source::metal::bfloat;
using mc_source::metal::half;
using mc_source::metal::vec;
}  // namespace metal
// clang-format off
MC_TARGET_MATRIX
#line 1 "<metal_stdlib>"
// clang-format on
namespace {
namespace mc_source {
namespace metal {
using ::metal::make_filled_simdgroup_matrix;
using ::metal::simdgroup_load;
using ::metal::simdgroup_matrix;
using ::metal::simdgroup_multiply;
using ::metal::simdgroup_multiply_accumulate;
using ::metal::simdgroup_store;
