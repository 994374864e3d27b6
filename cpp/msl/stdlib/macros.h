// The macros of Metal's own headers. The preprocessor loads this file for any of them.
#pragma once

#define METAL_FUNC inline __attribute__((always_inline))
#define METAL_INTERNAL static inline
#define NULL nullptr
#define assert(condition) ((void)0)

#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#define NAN __builtin_bit_cast(float, 0x7fc00000)
#define HUGE_VALF INFINITY
#define HUGE_VALH half(INFINITY)
#define HUGE_VALBF bfloat(INFINITY)
#define MAXFLOAT FLT_MAX
#define MAXHALF HALF_MAX
#define MAXBFLOAT BFLT_MAX
#define FP_ILOGB0 INT_MIN
#define FP_ILOGBNAN INT_MIN

#define FLT_DIG 6
#define FLT_MANT_DIG 24
#define FLT_MAX_10_EXP 38
#define FLT_MAX_EXP 128
#define FLT_MIN_10_EXP (-37)
#define FLT_MIN_EXP (-125)
#define FLT_RADIX 2
#define FLT_MAX 0x1.fffffep127f
#define FLT_MIN 0x1p-126f
#define FLT_EPSILON 0x1p-23f

#define HALF_DIG 3
#define HALF_MANT_DIG 11
#define HALF_MAX_10_EXP 4
#define HALF_MAX_EXP 16
#define HALF_MIN_10_EXP (-4)
#define HALF_MIN_EXP (-13)
#define HALF_RADIX 2
#define HALF_MAX 0x1.ffcp15h
#define HALF_MIN 0x1p-14h
#define HALF_EPSILON 0x1p-10h

#define BFLT_DIG 2
#define BFLT_MANT_DIG 8
#define BFLT_MAX_10_EXP 38
#define BFLT_MAX_EXP 128
#define BFLT_MIN_10_EXP (-37)
#define BFLT_MIN_EXP (-125)
#define BFLT_RADIX 2
#define BFLT_MAX 0x1.fep127bf
#define BFLT_MIN 0x1p-126bf
#define BFLT_EPSILON 0x1p-7bf

#define M_E_F 2.71828182846f
#define M_LOG2E_F 1.44269504089f
#define M_LOG10E_F 0.434294481903f
#define M_LN2_F 0.69314718056f
#define M_LN10_F 2.30258509299f
#define M_PI_F 3.14159265359f
#define M_PI_2_F 1.57079632679f
#define M_PI_4_F 0.785398163397f
#define M_1_PI_F 0.318309886184f
#define M_2_PI_F 0.636619772368f
#define M_2_SQRTPI_F 1.1283791671f
#define M_SQRT2_F 1.41421356237f
#define M_SQRT1_2_F 0.707106781187f

#define M_E_H 2.71828182846h
#define M_LOG2E_H 1.44269504089h
#define M_LOG10E_H 0.434294481903h
#define M_LN2_H 0.69314718056h
#define M_LN10_H 2.30258509299h
#define M_PI_H 3.14159265359h
#define M_PI_2_H 1.57079632679h
#define M_PI_4_H 0.785398163397h
#define M_1_PI_H 0.318309886184h
#define M_2_PI_H 0.636619772368h
#define M_2_SQRTPI_H 1.1283791671h
#define M_SQRT2_H 1.41421356237h
#define M_SQRT1_2_H 0.707106781187h

#define M_E_BF 2.71828182846bf
#define M_LOG2E_BF 1.44269504089bf
#define M_LOG10E_BF 0.434294481903bf
#define M_LN2_BF 0.69314718056bf
#define M_LN10_BF 2.30258509299bf
#define M_PI_BF 3.14159265359bf
#define M_PI_2_BF 1.57079632679bf
#define M_PI_4_BF 0.785398163397bf
#define M_1_PI_BF 0.318309886184bf
#define M_2_PI_BF 0.636619772368bf
#define M_2_SQRTPI_BF 1.1283791671bf
#define M_SQRT2_BF 1.41421356237bf
#define M_SQRT1_2_BF 0.707106781187bf

#define CHAR_BIT 8
#define CHAR_MAX 127
#define CHAR_MIN (-128)
#define SCHAR_MAX 127
#define SCHAR_MIN (-128)
#define UCHAR_MAX 255
#define SHRT_MAX 32767
#define SHRT_MIN (-32768)
#define USHRT_MAX 65535
#define INT_MAX 2147483647
#define INT_MIN (-2147483647 - 1)
#define UINT_MAX 4294967295u
#define LONG_MAX 9223372036854775807l
#define LONG_MIN (-9223372036854775807l - 1)
#define ULONG_MAX 18446744073709551615ul
#define SIZE_MAX ULONG_MAX
#define INT8_MAX CHAR_MAX
#define INT8_MIN CHAR_MIN
#define UINT8_MAX UCHAR_MAX
#define INT16_MAX SHRT_MAX
#define INT16_MIN SHRT_MIN
#define UINT16_MAX USHRT_MAX
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT32_MAX UINT_MAX
#define INT64_MAX LONG_MAX
#define INT64_MIN LONG_MIN
#define UINT64_MAX ULONG_MAX
#define __UINT32_MAX__ UINT_MAX

// Built-ins of the compiler that libraries call directly.
#define __METAL_MAYBE_FAST_MATH__ 0
#define __METAL_FAST_MATH__ 0
#define __METAL_PRECISE_MATH__ 0
#define __metal_get_simdgroup_size(type) 32
#define __metal_get_thread_index_in_simdgroup(type) ::metal::mc_lane_index()
#define __builtin_ctz(x) int(::metal::ctz(unsigned(x)))
#define __builtin_clz(x) int(::metal::clz(unsigned(x)))
#define __builtin_popcount(x) int(::metal::popcount(unsigned(x)))
#define __builtin_ctzl(x) int(::metal::ctz((unsigned long)(x)))
#define __builtin_clzl(x) int(::metal::clz((unsigned long)(x)))
#define __builtin_popcountl(x) int(::metal::popcount((unsigned long)(x)))
#define __builtin_ctzll __builtin_ctzl
#define __builtin_clzll __builtin_clzl
#define __builtin_popcountll __builtin_popcountl
#define __builtin_assume(condition) ((void)0)
#define __builtin_unpredictable(condition) (condition)
