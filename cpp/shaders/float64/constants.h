// Fixed-point constants of the software functions. Written by tools/shader_constants.py.
// clang-format off
#pragma once

#include <metal_stdlib>

namespace metalcore {
namespace ieee {

/// π / 2 · 2^63.
constant constexpr ulong kHalfPi = 0xc90fdaa22168c234ul;

/// The low word of π / 2 · 2^127.
constant constexpr ulong kHalfPiTail = 0xc4c6628b80dc1cd1ul;

/// sqrt(2) · 2^63.
constant constexpr ulong kSqrt2 = 0xb504f333f9de6484ul;

/// log2(e) · 2^63.
constant constexpr ulong kLog2E = 0xb8aa3b295c17f0bbul;

/// log10(e) · 2^65.
constant constexpr ulong kLog10E = 0xde5bd8a937287195ul;

/// The first 128 bits of ln(2).
constant ulong kLn2[] = {
    0xb17217f7d1cf79abul, 0xc9e3b39803f2f6aful};

/// 2^63 / n!.
constant ulong kInverseFactorials[] = {
    0x8000000000000000ul, 0x8000000000000000ul, 0x4000000000000000ul, 0x1555555555555555ul,
    0x0555555555555555ul, 0x0111111111111111ul, 0x002d82d82d82d82dul, 0x0006806806806806ul,
    0x0000d00d00d00d00ul, 0x0000171de3a556c7ul, 0x0000024fc9f6ef13ul, 0x00000035cc8acfeaul,
    0x000000047bb63bfeul, 0x000000005849184eul, 0x00000000064e5d2aul, 0x00000000006b9fcful,
    0x000000000006b9fcul, 0x000000000000654bul, 0x00000000000005a0ul, 0x000000000000004bul};

/// 2^63 / (2 n + 1).
constant ulong kInverseOdds[] = {
    0x8000000000000000ul, 0x2aaaaaaaaaaaaaaaul, 0x1999999999999999ul, 0x1249249249249249ul,
    0x0e38e38e38e38e38ul, 0x0ba2e8ba2e8ba2e8ul, 0x09d89d89d89d89d8ul, 0x0888888888888888ul,
    0x0787878787878787ul, 0x06bca1af286bca1aul, 0x0618618618618618ul, 0x0590b21642c8590bul,
    0x051eb851eb851eb8ul, 0x04bda12f684bda12ul};

/// atan(n / 4) · 2^64.
constant ulong kAtanOfQuarters[] = {
    0x0000000000000000ul, 0x3eb6ebf25901bac5ul, 0x76b19c1586ed3da2ul, 0xa4bc7d1934f70924ul,
    0xc90fdaa22168c234ul};

/// 2 / π, from 64 bits before the point.
constant ulong kTwoOverPi[] = {
    0x0000000000000000ul, 0xa2f9836e4e441529ul, 0xfc2757d1f534ddc0ul, 0xdb6295993c439041ul,
    0xfe5163abdebbc561ul, 0xb7246e3a424dd2e0ul, 0x06492eea09d1921cul, 0xfe1deb1cb129a73eul,
    0xe88235f52ebb4484ul, 0xe99c7026b45f7e41ul, 0x3991d639835339f4ul, 0x9c845f8bbdf9283bul,
    0x1ff897ffde05980ful, 0xef2f118b5a0a6d1ful, 0x6d367ecf27cb09b7ul, 0x4f463f669e5fea2dul,
    0x7527bac7ebe5f17bul, 0x3d0739f78a5292eaul, 0x6bfb5fb11f8d5d08ul, 0x56033046fc7b6babul};

}  // namespace ieee
}  // namespace metalcore
