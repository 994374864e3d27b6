// The texels of a texture, which lie in plain memory: see drivers/handles.h. A driver compiles a
// kernel for the formats that it is given, in MC_READ_FORMATS and MC_WRITTEN_FORMATS.

// provides: mc_image
#if !defined(MC_READ_FORMATS)
#define MC_READ_FORMATS 0x14
#endif
#if !defined(MC_WRITTEN_FORMATS)
#define MC_WRITTEN_FORMATS 0x14
#endif

enum { mc_as_unorm, mc_as_srgb, mc_as_snorm, mc_as_uint, mc_as_sint, mc_as_float };

// The linear value of each half step of 8-bit sRGB. Odd entries are where rounding turns.
struct mc_srgb_steps {
  float values[511];
};
template <int>
constexpr mc_srgb_steps mc_make_srgb_steps() {
  mc_srgb_steps steps = {};
  for (int i = 0; i < 511; ++i) {
    const double s = i / 510.0, base = (s + 0.055) / 1.055, square = base * base;
    double fifth_root = 1;
    for (int n = 0; n < 12; ++n) {
      fifth_root =
          (4 * fifth_root + square / (fifth_root * fifth_root * fifth_root * fifth_root)) / 5;
    }
    steps.values[i] = float(s <= 0.04045 ? s / 12.92 : square * fifth_root);
  }
  return steps;
}
template <int Code>
MC_CONSTANT constexpr mc_srgb_steps mc_srgb_table = mc_make_srgb_steps<Code>();

struct mc_byte_quotients {
  float values[256] = {};

  constexpr mc_byte_quotients() {
    for (int i = 0; i < 256; ++i) values[i] = i / 255.0f;
  }
};

// Code 0 is that of no texture, which reads as zeros. V is float, int or unsigned.
template <unsigned Code>
struct mc_pixel {
  static constexpr int channels = Code & 15, bytes = Code >> 4 & 15, encoding = Code >> 8 & 15;
  static constexpr bool is_signed = encoding == mc_as_snorm || encoding == mc_as_sint;
  static constexpr unsigned largest = bytes ? ~0u >> (32 - 8 * bytes + is_signed) : 1;
  using Unsigned =
      mc_pick<bytes == 1, unsigned char, mc_pick<bytes == 2, unsigned short, unsigned>>;
  using Signed = mc_pick<bytes == 1, signed char, mc_pick<bytes == 2, short, int>>;
  using Channel = mc_pick<encoding == mc_as_float, mc_pick<bytes == 2, half, float>,
                          mc_pick<is_signed, Signed, Unsigned>>;
  struct alignas(Code ? channels * bytes : 4) Stored {
    Channel lanes[Code ? channels : 1];
  };

  // What stands for 1 until a value is `scaled`, which a filter does once, to its sum. A byte is
  // tripled because the product with 1/765 is then exactly its quotient by 255.
  static constexpr float one = encoding != mc_as_unorm ? 1 : bytes == 1 ? 765 : largest;

  template <class V, int I>
  MC_FN V unscaled(const Stored& texel) {
    if constexpr (I >= channels) {
      return I == 3 && Code ? V(one) : V(0);
    } else {
      constexpr int lane = Code >> 12 && I < 3 ? 2 - I : I;
      const Channel c = texel.lanes[lane];
      if constexpr (encoding == mc_as_unorm && bytes == 1) {
#if defined(MC_TARGET_CUDA)
        if constexpr (channels == 4) {  // As the low bits of 2^23, which saves a conversion.
          const unsigned bits =
              ::__byte_perm(__builtin_bit_cast(unsigned, texel), 0x4b000000, 0x7440 + lane);
          return V(::__fmaf_rn(__builtin_bit_cast(float, bits), 3, -0x3p23f));
        }
#endif
        return V(3 * c);
      } else if constexpr (encoding == mc_as_srgb) {
        return I < 3 ? V(mc_srgb_table<Code>.values[2 * c]) : V(c / 255.0f);
      } else if constexpr (encoding == mc_as_snorm) {
        return V(c < -int(largest) ? -1.0f : float(c) / largest);
      } else {
        return V(c);
      }
    }
  }

  template <class V>
  MC_FN vec<V, 4> load(const unsigned char* texels, unsigned long index, bool inside = true) {
    mc_pick<sizeof(Stored) == 4, unsigned, Stored> word = {};
    if (Code && inside) word = ((const decltype(word)*)texels)[index];
    const Stored texel = __builtin_bit_cast(Stored, word);
    return {unscaled<V, 0>(texel), unscaled<V, 1>(texel), unscaled<V, 2>(texel),
            unscaled<V, 3>(texel)};
  }

  template <class V>
  MC_FN vec<V, 4> scaled(vec<V, 4> v) {
    if constexpr (encoding != mc_as_unorm || !mc_same<V, float>) {
      return v;
    } else {
      return bytes == 1 ? v * (1 / one) : v / one;
    }
  }

  template <class V>
  MC_FN vec<V, 4> fetch(const unsigned char* texels, unsigned long index, bool inside) {
#if defined(MC_TARGET_CPU) && !defined(__clang__)
    // g++ converts each channel on its own, which takes longer than looking it up.
    if constexpr (Code == 0x14 || Code == 0x1014) {
      static constexpr mc_byte_quotients table;
      static constexpr Stored zeros = {};
      const Channel* c = (inside ? (const Stored*)texels + index : &zeros)->lanes;
      return vec<V, 4>(table.values[c[Code >> 12 ? 2 : 0]], table.values[c[1]],
                       table.values[c[Code >> 12 ? 0 : 2]], table.values[c[3]]);
    }
#endif
    return scaled(load<V>(texels, index, inside));
  }

  template <int I, class V>
  MC_FN Channel encoded(V v) {
    if constexpr (encoding == mc_as_float) {
      return Channel(v);
    } else if constexpr (encoding == mc_as_uint) {
      return Channel(unsigned(v) < largest ? unsigned(v) : largest);
    } else if constexpr (encoding == mc_as_sint) {
      return Channel(int(v) > int(largest) ? largest : int(v) < int(~largest) ? ~largest : int(v));
    } else if constexpr (encoding == mc_as_srgb && I < 3) {
      int byte = 0;
      for (int bit = 128; bit; bit /= 2) {
        if (v >= mc_srgb_table<Code>.values[2 * (byte + bit) - 1]) byte += bit;
      }
      return Channel(byte);
    } else {
      constexpr float lowest = is_signed ? -1 : 0;
      float x = float(v);
      if constexpr (is_signed) x = x == x ? x : 0;
      x = x > lowest ? x : lowest;
      x = (x < 1 ? x : 1) * largest;
#if defined(MC_TARGET_CUDA)
      return Channel(::__float2int_rn(x));
#else
      return Channel(__builtin_bit_cast(int, x + 0x1.8p23f));  // Rounded, in the lowest bits.
#endif
    }
  }

  template <class V>
  MC_FN void store(unsigned char* texels, unsigned long index, vec<V, 4> v) {
    if constexpr (channels == 4) {
      ((Stored*)texels)[index] = {{encoded<0>(Code >> 12 ? v.z : v.x), encoded<1>(v.y),
                                   encoded<2>(Code >> 12 ? v.x : v.z), encoded<3>(v.w)}};
    } else if constexpr (channels == 2) {
      ((Stored*)texels)[index] = {{encoded<0>(v.x), encoded<1>(v.y)}};
    } else if constexpr (channels == 1) {
      ((Stored*)texels)[index] = {{encoded<0>(v.x)}};
    }
  }
};

struct mc_image {
  unsigned char* texels = nullptr;
  unsigned width = 0, height = 0, depth = 0, format = 0;

  // Calls `f` with the mc_pixel of this image.
  template <unsigned First, unsigned... Rest, class F>
  MC_INLINE auto with_format(F f) const {
    if constexpr (sizeof...(Rest) > 0) {
      if (format != First) return with_format<Rest...>(f);
    }
    return f(mc_pixel<First>());
  }

  // A layer has under 2^32 texels.
  MC_INLINE unsigned long index(unsigned x, unsigned y, unsigned z) const {
    return (unsigned long)z * (width * height) + (y * width + x);
  }

  // Apple GPUs read zeros from outside, and drop a write there. The language promises neither.
  template <bool Flat>
  MC_INLINE bool holds(unsigned x, unsigned y, unsigned z, [[maybe_unused]] bool writes) const {
    const bool inside = (x < width) & (y < height) & (Flat || z < depth);
#if defined(MC_SANITIZE) && MC_SANITIZE
    if (!inside && texels) ::mc_target::mc_stray_texel(texels, x, y, z, writes);
#endif
    return inside;
  }

  template <class V, bool Flat>
  MC_INLINE vec<V, 4> read(unsigned x, unsigned y, unsigned z) const {
    const bool inside = holds<Flat>(x, y, z, false);
    return with_format<MC_READ_FORMATS>([&](auto pixel) MC_LAMBDA {
      return pixel.template fetch<V>(texels, index(x, y, z), inside);
    });
  }

  template <bool Flat, class V>
  MC_INLINE void write(vec<V, 4> v, unsigned x, unsigned y, unsigned z) const {
    if (__builtin_expect(!holds<Flat>(x, y, z, true), 0)) return;
    with_format<MC_WRITTEN_FORMATS>([&](auto pixel)
                                        MC_LAMBDA { pixel.store(texels, index(x, y, z), v); });
  }
};

// provides: mc_footprint
// Along one axis, the two texels that a sample lies between, or twice the nearest.
struct mc_taps {
  int first, second;  // Negative for the border.
  float weight;       // Of the second.

  MC_INLINE mc_taps(int at) : first(at), second(at), weight(0) {}

  MC_INLINE mc_taps(sampler s, int axis, bool linear, float position, int offset, int size) {
    float x = (s.mc_part(6) ? position : position * size) - (linear ? 0.5f : 0);
    x = x > -0x1p30f ? x : -0x1p30f;
    x = x < 0x1p30f ? x : 0x1p30f;
#if defined(MC_TARGET_CUDA)
    const float below = ::floorf(x);
#else
    const float below = __builtin_floorf(x);
#endif
    weight = x - below;
    first = placed(s.mc_part(2 + axis), int(below) + offset, size);
    second = placed(s.mc_part(2 + axis), int(below) + offset + 1, size);
  }

  // The last mode, mirror_clamp_to_edge, is one that only the host can name.
  MC_FN int placed(int mode, int i, int size) {
    if (mode == 5 && i < 0) i = ~i;
    if (mode == 0 || mode == 5) return i = i < size ? i : size - 1, i < 0 ? 0 : i;
    if (unsigned(i) < unsigned(size)) return i;
    if (mode <= 2 || size == 0) return mode == 2 ? -2 : -1;
    const int period = mode == 3 ? size : 2 * size, turn = (i % period + period) % period;
    return turn < size ? turn : period - 1 - turn;
  }
};

// The texels around a sample of a texture with D axes.
template <class V, int D>
struct mc_footprint {
  const mc_image& image;
  sampler s;
  mc_taps x, y, z;

  MC_INLINE mc_footprint(const mc_image& image, sampler s, bool linear, vec<float, 3> at,
                         unsigned layer, vec<int, 3> by)
      : image(image),
        s(s),
        x(s, 0, linear, at.x, by.x, image.width),
        y(D > 1 ? mc_taps(s, 1, linear, at.y, by.y, image.height) : 0),
        z(D > 2 ? mc_taps(s, 2, linear, at.z, by.z, image.depth)
                : int(layer < image.depth || !layer ? layer : image.depth - 1)) {}

  template <class Pixel>
  MC_INLINE vec<V, 4> tap(Pixel pixel, int i, int j, int k) const {
    const auto has_border = [&](int axis) MC_LAMBDA {
      return axis < D && (s.mc_part(2 + axis) == 1 || s.mc_part(2 + axis) == 2);
    };
    if ((has_border(0) || has_border(1) || has_border(2)) && (i | j | k) < 0) {
      const V one = V(Pixel::one);
      const int colour = i == -2 || j == -2 || k == -2 ? s.mc_part(5) : 0;
      const V c = colour == 2 ? one : V(0);
      return {c, Pixel::channels > 1 ? c : V(0), Pixel::channels > 2 ? c : V(0),
              colour || Pixel::channels < 4 ? one : V(0)};
    }
    return pixel.template load<V>(image.texels, image.index(i, j, k));
  }

  // A tap of no weight adds nothing, even if it is infinite.
  template <class Pixel>
  MC_FN vec<V, 4> between(vec<V, 4> a, vec<V, 4> b, float weight) {
    if constexpr (Pixel::encoding != mc_as_float) return a + (b - a) * V(weight);
    return weight == 0 ? a : a * V(1 - weight) + b * V(weight);
  }

  template <class Pixel>
  MC_INLINE vec<V, 4> plane(Pixel pixel, int k) const {
    const auto row = [&](int j) MC_LAMBDA {
      return between<Pixel>(tap(pixel, x.first, j, k), tap(pixel, x.second, j, k), x.weight);
    };
    if constexpr (D == 1) return row(0);
    return between<Pixel>(row(y.first), row(y.second), y.weight);
  }

  MC_INLINE vec<V, 4> filtered(bool linear) const {
    return image.with_format<MC_READ_FORMATS>([&](auto pixel) MC_LAMBDA {
      if (!linear) return pixel.scaled(tap(pixel, x.first, y.first, z.first));
      if constexpr (D < 3) {
        return pixel.scaled(plane(pixel, z.first));
      } else {
        return pixel.scaled(
            between<decltype(pixel)>(plane(pixel, z.first), plane(pixel, z.second), z.weight));
      }
    });
  }

  // Counter-clockwise from the lower left.
  MC_INLINE vec<V, 4> gathered(int lane) const {
    return image.with_format<MC_READ_FORMATS>([&](auto pixel) MC_LAMBDA {
      const auto of = [&](int i, int j) MC_LAMBDA { return tap(pixel, i, j, z.first)[lane]; };
      return pixel.scaled(vec<V, 4>(of(x.first, y.second), of(x.second, y.second),
                                    of(x.second, y.first), of(x.first, y.first)));
    });
  }
};
