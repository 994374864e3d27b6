// <metal_texture>: the types and their methods.

// provides: MC_TEXTURE is_null_texture gradient2d gradient3d
template <int D>
struct mc_gradient {
  vec<float, D> dx, dy;

  MC_INLINE constexpr mc_gradient(vec<float, D> dx, vec<float, D> dy) : dx(dx), dy(dy) {}
};
using gradient2d = mc_gradient<2>;
using gradient3d = mc_gradient<3>;

// Type is a metalcore::TextureType, and D its number of axes.
template <class T, access A, int Type, int D>
struct mc_texture {
  static_assert(mc_same<T, half> || mc_same<T, float> ||
                    (mc_rank<T> == mc_integer && (sizeof(T) == 2 || sizeof(T) == 4)),
                "a texture holds half, float, short, ushort, int or uint");
  using mc_channel = T;
  using mc_wide = mc_pick<mc_rank<T> != mc_integer, float,
                          mc_pick<mc_same<T, int> || mc_same<T, short>, int, unsigned>>;
  template <class U>
  using mc_point = mc_pick<D == 1, U, vec<U, D == 1 ? 2 : D>>;
  static constexpr unsigned long mc_form = 3 | Type << 4 | int(A) << 8;
  static constexpr bool mc_flat = Type == 0 || Type == 2;

  mc_image mc;

  MC_INLINE unsigned get_width(unsigned lod = 0) const { return mc_at_level(mc.width, lod); }
  MC_INLINE unsigned get_num_mip_levels() const { return 1; }
  MC_INLINE void fence() const {}

  MC_FN unsigned mc_at_level(unsigned size, unsigned lod) {
    return lod == 0 ? size : lod < 32 && size >> lod ? size >> lod : 1;
  }

  template <class U, class P>
  MC_FN vec<U, 3> mc_spread(P p, unsigned layer = 0) {
    if constexpr (D == 1) {
      return {U(p), U(0), U(layer)};
    } else if constexpr (D == 2) {
      return {U(p.x), U(p.y), U(layer)};
    } else {
      return vec<U, 3>(p);
    }
  }

  // A level that the texture lacks is outside it.
  MC_INLINE vec<T, 4> mc_read(vec<unsigned, 3> at, unsigned lod) const {
    static_assert(A != access::write, "a texture with access::write cannot be read");
    return vec<T, 4>(mc.read<mc_wide, mc_flat>(lod ? ~0u : at.x, at.y, at.z));
  }

  MC_INLINE void mc_write(vec<T, 4> value, vec<unsigned, 3> at, unsigned lod) const {
    static_assert(A >= access::write,
                  "only a texture with access::write or read_write can be written");
    mc.write<mc_flat>(vec<mc_wide, 4>(value), lod ? ~0u : at.x, at.y, at.z);
  }

  MC_INLINE auto mc_around(sampler s, bool linear, mc_point<float> at, unsigned layer,
                           mc_point<int> offset) const {
    static_assert(A == access::sample, "only a texture with access::sample can be sampled");
    return mc_footprint<mc_wide, D>(mc, s, linear, mc_spread<float>(at), layer,
                                    mc_spread<int>(offset));
  }

  // Integers are never blended.
  MC_INLINE vec<T, 4> mc_sample(sampler s, mc_point<float> at, unsigned layer, bool minifies,
                                mc_point<int> offset) const {
    const bool linear = mc_rank<T> != mc_integer && s.mc_part(minifies);
    return vec<T, 4>(mc_around(s, linear, at, layer, offset).filtered(linear));
  }

  template <int N>
  MC_INLINE bool mc_minifies(mc_gradient<N> g) const {
    const vec<float, 3> size(mc.width, mc.height, mc.depth);
    const vec<float, 3> a = mc_spread<float>(g.dx) * size, b = mc_spread<float>(g.dy) * size;
    return a.x * a.x + a.y * a.y + a.z * a.z > 1 || b.x * b.x + b.y * b.y + b.z * b.z > 1;
  }
  MC_FN bool mc_minifies(level lod) { return lod.mc_minifies; }
};

template <class T, access A, int Type, int D>
MC_FN bool is_null_texture(mc_texture<T, A, Type, D> texture) {
  return !texture.mc.texels;
}

// LAYER() is the parameter that an array's methods have after the coordinates.
#define MC_LAYER() , unsigned layer
#define MC_NO_LAYER()
#define MC_TEXTURE(name, Type, D, LAYER, layer, ...)                                            \
  template <class T, access A = access::sample>                                                 \
  struct name : mc_texture<T, A, Type, D> {                                                     \
    using Base = mc_texture<T, A, Type, D>;                                                     \
    using Position = typename Base::template mc_point<unsigned>;                                \
    using Point = typename Base::template mc_point<float>;                                      \
    using Offset = typename Base::template mc_point<int>;                                       \
    MC_INLINE vec<T, 4> read(Position at LAYER(), unsigned lod = 0) const {                     \
      return this->mc_read(Base::template mc_spread<unsigned>(at, layer), lod);                 \
    }                                                                                           \
    template <class U, bool P, mc_if<mc_same<U, unsigned short>> = 0>                           \
    MC_INLINE vec<T, 4> read(vec<U, D, P> at LAYER(), unsigned lod = 0) const {                 \
      return this->mc_read(Base::template mc_spread<unsigned>(at, layer), lod);                 \
    }                                                                                           \
    MC_INLINE void write(vec<T, 4> value, Position at LAYER(), unsigned lod = 0) const {        \
      this->mc_write(value, Base::template mc_spread<unsigned>(at, layer), lod);                \
    }                                                                                           \
    template <class U, bool P, mc_if<mc_same<U, unsigned short>> = 0>                           \
    MC_INLINE void write(vec<T, 4> value, vec<U, D, P> at LAYER(), unsigned lod = 0) const {    \
      this->mc_write(value, Base::template mc_spread<unsigned>(at, layer), lod);                \
    }                                                                                           \
    MC_INLINE vec<T, 4> sample(sampler s, Point at LAYER(), Offset offset = 0) const {          \
      return this->mc_sample(s, at, layer, false, offset);                                      \
    }                                                                                           \
    template <class Lod, mc_if<!mc_lanes<Lod>> = 0>                                             \
    MC_INLINE vec<T, 4> sample(sampler s, Point at LAYER(), Lod lod, Offset offset = 0) const { \
      return this->mc_sample(s, at, layer, this->mc_minifies(lod), offset);                     \
    }                                                                                           \
    __VA_ARGS__                                                                                 \
  }
#define MC_SIDE(name, side) \
  MC_INLINE unsigned name(unsigned lod = 0) const { return this->mc_at_level(this->mc.side, lod); }
#define MC_LAYERS \
  MC_INLINE unsigned get_array_size() const { return this->mc.depth; }
#define MC_GATHERS(LAYER, layer)                                                       \
  MC_INLINE vec<T, 4> gather(sampler s, Point at LAYER(), Offset offset = 0,           \
                             component lane = component::x) const {                    \
    return vec<T, 4>(this->mc_around(s, true, at, layer, offset).gathered(int(lane))); \
  }

// provides: each
MC_TEXTURE(texture1d, 0, 1, MC_NO_LAYER, 0);
MC_TEXTURE(texture1d_array, 1, 1, MC_LAYER, layer, MC_LAYERS);
MC_TEXTURE(texture2d, 2, 2, MC_NO_LAYER, 0, MC_SIDE(get_height, height) MC_GATHERS(MC_NO_LAYER, 0));
MC_TEXTURE(texture2d_array, 3, 2, MC_LAYER, layer,
           MC_SIDE(get_height, height) MC_LAYERS MC_GATHERS(MC_LAYER, layer));
MC_TEXTURE(texture3d, 4, 3, MC_NO_LAYER, 0, MC_SIDE(get_height, height) MC_SIDE(get_depth, depth));
