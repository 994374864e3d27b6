// Textures and samplers. The arguments of their methods are not checked.
namespace metal {
enum class access { sample, read, write, read_write__msl_name };
enum class coord { normalized, pixel };
enum class address { clamp_to_zero, clamp_to_edge, repeat, mirrored_repeat, clamp_to_border };
enum class filter { nearest, linear };
using min_filter = filter;
using mag_filter = filter;
using s_address = address;
using t_address = address;
using r_address = address;
enum class component { x, y, z, w };
enum class border_color { transparent_black, opaque_black, opaque_white };
enum class mip_filter { none, nearest, linear };
struct level {
  level(float);
};
struct bias {
  bias(float);
};
struct sampler {
  template <class... A>
  constexpr sampler(A...) {}
};

template <class Texel>
struct __texture {
#define MSL_METHOD(result, name) \
  template <class... A>          \
  result name(A...) const;
  MSL_METHOD(Texel, read) MSL_METHOD(Texel, sample) MSL_METHOD(Texel, gather);
  MSL_METHOD(void, write) MSL_METHOD(void, fence);
  uint get_width(uint = 0) const, get_height(uint = 0) const, get_depth(uint = 0) const;
  uint get_array_size() const, get_num_mip_levels() const, get_num_samples() const;
};
template <class Texel>
bool is_null_texture(__texture<Texel>);
#define MSL_TEXTURE(name, ...)                \
  template <class T, access = access::sample> \
  struct name : __texture<__VA_ARGS__> {};
MSL_TEXTURE(texture1d, vec<T, 4>) MSL_TEXTURE(texture1d_array, vec<T, 4>);
MSL_TEXTURE(texture2d, vec<T, 4>) MSL_TEXTURE(texture2d_array, vec<T, 4>);
MSL_TEXTURE(texturecube, vec<T, 4>) MSL_TEXTURE(texturecube_array, vec<T, 4>);
MSL_TEXTURE(texture3d, vec<T, 4>) MSL_TEXTURE(texture2d_ms, vec<T, 4>);
MSL_TEXTURE(texture_buffer, vec<T, 4>) MSL_TEXTURE(depth2d, T) MSL_TEXTURE(depth2d_array, T);
}  // namespace metal
