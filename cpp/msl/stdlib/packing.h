// <metal_pack>: normalised numbers in the fields of an integer, the first in the lowest bits.

// provides: MC_PACK MC_UNPACK
enum mc_encoding { mc_unorm, mc_snorm, mc_srgb };

// Alpha, the fourth component, is never in sRGB.
template <mc_encoding Encoding, int... Widths, class V>
MC_FN unsigned mc_pack(V v) {
  unsigned word = 0;
  int lane = 0, shift = 0;
  const auto add = [&](int width) {
    float x = v[lane] != v[lane] ? 0.0f : clamp(float(v[lane]), Encoding == mc_snorm ? -1 : 0, 1);
    if (Encoding == mc_srgb && lane < 3) {
      x = x < 0.0031308f ? 12.92f * x : 1.055f * pow(x, 1 / 2.4f) - 0.055f;
    }
    const int largest = (1 << (width - (Encoding == mc_snorm))) - 1;
    word |= (unsigned(int(rint(x * largest))) & ((1u << width) - 1)) << shift;
    shift += width, ++lane;
  };
  (add(Widths), ...);
  return word;
}

template <class T, mc_encoding Encoding, int... Widths>
MC_FN vec<T, sizeof...(Widths)> mc_unpack(unsigned word) {
  vec<T, sizeof...(Widths)> v;
  int lane = 0, shift = 0;
  const auto take = [&](int width) {
    const unsigned top = word << (32 - width - shift);
    const int field = Encoding == mc_snorm ? int(top) >> (32 - width) : int(top >> (32 - width));
    float x = max(float(field) / float((1 << (width - (Encoding == mc_snorm))) - 1), -1.0f);
    if (Encoding == mc_srgb && lane < 3) {
      x = x <= 0.04045f ? x / 12.92f : pow((x + 0.055f) / 1.055f, 2.4f);
    }
    v[lane++] = T(x), shift += width;
  };
  (take(Widths), ...);
  return v;
}

#define MC_PACK(name, Word, T, lanes, ...) \
  MC_FN Word name(vec<T, lanes> v) { return mc_pack<__VA_ARGS__>(v); }
#define MC_UNPACK(name, ...) \
  MC_FN auto name(unsigned word) { return mc_unpack<__VA_ARGS__>(word); }

// provides: each
MC_PACK(pack_float_to_unorm4x8, unsigned, float, 4, mc_unorm, 8, 8, 8, 8);
MC_UNPACK(unpack_unorm4x8_to_float, float, mc_unorm, 8, 8, 8, 8);
MC_PACK(pack_half_to_unorm4x8, unsigned, half, 4, mc_unorm, 8, 8, 8, 8);
MC_UNPACK(unpack_unorm4x8_to_half, half, mc_unorm, 8, 8, 8, 8);
MC_PACK(pack_float_to_snorm4x8, unsigned, float, 4, mc_snorm, 8, 8, 8, 8);
MC_UNPACK(unpack_snorm4x8_to_float, float, mc_snorm, 8, 8, 8, 8);
MC_PACK(pack_half_to_snorm4x8, unsigned, half, 4, mc_snorm, 8, 8, 8, 8);
MC_UNPACK(unpack_snorm4x8_to_half, half, mc_snorm, 8, 8, 8, 8);
MC_PACK(pack_float_to_srgb_unorm4x8, unsigned, float, 4, mc_srgb, 8, 8, 8, 8);
MC_UNPACK(unpack_unorm4x8_srgb_to_float, float, mc_srgb, 8, 8, 8, 8);
MC_PACK(pack_half_to_srgb_unorm4x8, unsigned, half, 4, mc_srgb, 8, 8, 8, 8);
MC_UNPACK(unpack_unorm4x8_srgb_to_half, half, mc_srgb, 8, 8, 8, 8);
MC_PACK(pack_float_to_unorm2x16, unsigned, float, 2, mc_unorm, 16, 16);
MC_UNPACK(unpack_unorm2x16_to_float, float, mc_unorm, 16, 16);
MC_PACK(pack_half_to_unorm2x16, unsigned, half, 2, mc_unorm, 16, 16);
MC_UNPACK(unpack_unorm2x16_to_half, half, mc_unorm, 16, 16);
MC_PACK(pack_float_to_snorm2x16, unsigned, float, 2, mc_snorm, 16, 16);
MC_UNPACK(unpack_snorm2x16_to_float, float, mc_snorm, 16, 16);
MC_PACK(pack_half_to_snorm2x16, unsigned, half, 2, mc_snorm, 16, 16);
MC_UNPACK(unpack_snorm2x16_to_half, half, mc_snorm, 16, 16);
MC_PACK(pack_float_to_unorm10a2, unsigned, float, 4, mc_unorm, 10, 10, 10, 2);
MC_UNPACK(unpack_unorm10a2_to_float, float, mc_unorm, 10, 10, 10, 2);
MC_PACK(pack_half_to_unorm10a2, unsigned, half, 4, mc_unorm, 10, 10, 10, 2);
MC_UNPACK(unpack_unorm10a2_to_half, half, mc_unorm, 10, 10, 10, 2);
MC_PACK(pack_float_to_snorm10a2, unsigned, float, 4, mc_snorm, 10, 10, 10, 2);
MC_UNPACK(unpack_snorm10a2_to_float, float, mc_snorm, 10, 10, 10, 2);
MC_PACK(pack_half_to_snorm10a2, unsigned, half, 4, mc_snorm, 10, 10, 10, 2);
MC_UNPACK(unpack_snorm10a2_to_half, half, mc_snorm, 10, 10, 10, 2);
MC_PACK(pack_float_to_unorm565, unsigned short, float, 3, mc_unorm, 5, 6, 5);
MC_UNPACK(unpack_unorm565_to_float, float, mc_unorm, 5, 6, 5);
MC_PACK(pack_half_to_unorm565, unsigned short, half, 3, mc_unorm, 5, 6, 5);
MC_UNPACK(unpack_unorm565_to_half, half, mc_unorm, 5, 6, 5);
