// Questions about types, for the assertions that the check adds to a kernel.
namespace __msl {
// Of a built-in parameter: 1 for uint or ushort, 2 or 3 for their vectors, else 0.
template <class T>
constexpr int rank_of = __is_same(T, uint) || __is_same(T, ushort);
template <class T, int N>
constexpr int rank_of<vec<T, N>> = N < 4 ? N * rank_of<T> : 0;
template <class T>
constexpr int rank = rank_of<__remove_cv(plain<T>)>;

enum Space { by_value, in_thread, in_device, in_constant, in_threadgroup, unnamed };
template <class T>
constexpr Space space_of = unnamed;
template <class T>
constexpr Space space_of<thread T> = in_thread;
template <class T>
constexpr Space space_of<device T> = in_device;
template <class T>
constexpr Space space_of<__global T> = in_constant;
template <class T>
constexpr Space space_of<threadgroup T> = in_threadgroup;

template <class T>
using pointee = __remove_all_extents(__remove_pointer(__remove_reference_t(T)));
template <class T>
constexpr Space points_to = __is_pointer(T) || __is_reference(T) ? space_of<pointee<T>> : by_value;
// A missing address space has been reported already.
template <class T>
constexpr bool is_buffer =
    points_to<T> == in_device || points_to<T> == in_constant || points_to<T> == unnamed;
template <class T>
constexpr bool is_threadgroup = points_to<T> == in_threadgroup || points_to<T> == unnamed;

template <class T>
constexpr bool is_vector = false;
template <class T, int N>
constexpr bool is_vector<vec<T, N>> = true;
template <class T>
constexpr bool is_scalar_or_vector =
    __is_arithmetic(T) || is_vector<__remove_cv(remove_addrspace_t<T>)>;
}  // namespace __msl
