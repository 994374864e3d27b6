// Samplers, and the words that go with textures. Those are common names for a source's own things,
// so they come only with a sampler or a texture.

// provides: sampler
enum class access { sample, read, write, read_write };
enum class component { x, y, z, w };
enum class coord { normalized, pixel };
enum class filter { nearest, linear };
enum class mag_filter { nearest, linear };
enum class min_filter { nearest, linear };
enum class mip_filter { none, nearest, linear };
enum class border_color { transparent_black, opaque_black, opaque_white };
enum class compare_func {
  none,
  less,
  less_equal,
  greater,
  greater_equal,
  equal,
  not_equal,
  always,
  never
};
#define MC_ADDRESS_MODES(name) \
  enum class name { clamp_to_edge, clamp_to_zero, clamp_to_border, repeat, mirrored_repeat }
MC_ADDRESS_MODES(address);
MC_ADDRESS_MODES(s_address);
MC_ADDRESS_MODES(t_address);
MC_ADDRESS_MODES(r_address);

struct lod_clamp {
  MC_INLINE constexpr lod_clamp(float, float) {}
};
struct max_anisotropy {
  MC_INLINE constexpr max_anisotropy(int) {}
};

// With one mipmap level, the level of detail only chooses between the two filters.
struct level {
  MC_INLINE constexpr level(float lod) : mc_minifies(lod > 0) {}
  bool mc_minifies;
};
struct bias : level {
  MC_INLINE constexpr bias(float lod) : level(lod) {}
};

// The code is that of drivers/handles.h.
struct sampler {
  static constexpr unsigned long mc_form = 4;
  unsigned long mc_code = 0;

  template <class... A, mc_if<(!mc_same<A, sampler> && ...)> = 0>
  MC_INLINE constexpr explicit sampler(A... options) {
    (mc_set(options), ...);
  }
  constexpr sampler() = default;

  MC_INLINE constexpr int mc_part(int place) const { return unsigned(mc_code) >> 4 * place & 15; }

 private:
#define MC_SAMPLER_OPTION(Option, places)                                     \
  MC_INLINE constexpr void mc_set(Option value) {                             \
    mc_code = (mc_code & ~(15ul * places)) | (unsigned long)(value) * places; \
  }
  MC_SAMPLER_OPTION(mag_filter, 0x1)
  MC_SAMPLER_OPTION(min_filter, 0x10)
  MC_SAMPLER_OPTION(filter, 0x11)
  MC_SAMPLER_OPTION(s_address, 0x100)
  MC_SAMPLER_OPTION(t_address, 0x1000)
  MC_SAMPLER_OPTION(r_address, 0x10000)
  MC_SAMPLER_OPTION(address, 0x11100)
  MC_SAMPLER_OPTION(border_color, 0x100000)
  MC_SAMPLER_OPTION(coord, 0x1000000)
  MC_SAMPLER_OPTION(mip_filter, 0)
  MC_SAMPLER_OPTION(compare_func, 0)
  MC_INLINE constexpr void mc_set(lod_clamp) {}
  MC_INLINE constexpr void mc_set(max_anisotropy) {}
};
