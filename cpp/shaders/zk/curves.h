// The fields of BN254 and BLS12-381, and what tells their pairings apart.
#pragma once

#include <metalcore/zk/field.h>

namespace metalcore {
namespace zk {

struct Bn254FrParameters {
  enum { kLimbs = 256 / ZK_LIMB_BITS };
  typedef Limbs<kLimbs> Integer;

  static ZK_INLINE Integer modulus() {
    return {{ZK_LIMBS(0x43e1f593f0000001), ZK_LIMBS(0x2833e84879b97091),
             ZK_LIMBS(0xb85045b68181585d), ZK_LIMBS(0x30644e72e131a029)}};
  }
  static ZK_INLINE Integer r() {
    return {{ZK_LIMBS(0xac96341c4ffffffb), ZK_LIMBS(0x36fc76959f60cd29),
             ZK_LIMBS(0x666ea36f7879462e), ZK_LIMBS(0x0e0a77c19a07df2f)}};
  }
  static ZK_INLINE Integer r_squared() {
    return {{ZK_LIMBS(0x1bb8e645ae216da7), ZK_LIMBS(0x53fe3ab1e35c59e3),
             ZK_LIMBS(0x8c49833d53bb8085), ZK_LIMBS(0x0216d0b17f4e44a5)}};
  }
  static ZK_INLINE Limb negative_inverse() { return Limb(0xc2e1f593effffffful); }
};

struct Bn254FqParameters {
  enum { kLimbs = 256 / ZK_LIMB_BITS };
  typedef Limbs<kLimbs> Integer;

  static ZK_INLINE Integer modulus() {
    return {{ZK_LIMBS(0x3c208c16d87cfd47), ZK_LIMBS(0x97816a916871ca8d),
             ZK_LIMBS(0xb85045b68181585d), ZK_LIMBS(0x30644e72e131a029)}};
  }
  static ZK_INLINE Integer r() {
    return {{ZK_LIMBS(0xd35d438dc58f0d9d), ZK_LIMBS(0x0a78eb28f5c70b3d),
             ZK_LIMBS(0x666ea36f7879462c), ZK_LIMBS(0x0e0a77c19a07df2f)}};
  }
  static ZK_INLINE Integer r_squared() {
    return {{ZK_LIMBS(0xf32cfc5b538afa89), ZK_LIMBS(0xb5e71911d44501fb),
             ZK_LIMBS(0x47ab1eff0a417ff6), ZK_LIMBS(0x06d89f71cab8351f)}};
  }
  static ZK_INLINE Limb negative_inverse() { return Limb(0x87d20782e4866389ul); }
};

struct Bls12381FrParameters {
  enum { kLimbs = 256 / ZK_LIMB_BITS };
  typedef Limbs<kLimbs> Integer;

  static ZK_INLINE Integer modulus() {
    return {{ZK_LIMBS(0xffffffff00000001), ZK_LIMBS(0x53bda402fffe5bfe),
             ZK_LIMBS(0x3339d80809a1d805), ZK_LIMBS(0x73eda753299d7d48)}};
  }
  static ZK_INLINE Integer r() {
    return {{ZK_LIMBS(0x00000001fffffffe), ZK_LIMBS(0x5884b7fa00034802),
             ZK_LIMBS(0x998c4fefecbc4ff5), ZK_LIMBS(0x1824b159acc5056f)}};
  }
  static ZK_INLINE Integer r_squared() {
    return {{ZK_LIMBS(0xc999e990f3f29c6d), ZK_LIMBS(0x2b6cedcb87925c23),
             ZK_LIMBS(0x05d314967254398f), ZK_LIMBS(0x0748d9d99f59ff11)}};
  }
  static ZK_INLINE Limb negative_inverse() { return Limb(0xfffffffefffffffful); }
};

struct Bls12381FqParameters {
  enum { kLimbs = 384 / ZK_LIMB_BITS };
  typedef Limbs<kLimbs> Integer;

  static ZK_INLINE Integer modulus() {
    return {{ZK_LIMBS(0xb9feffffffffaaab), ZK_LIMBS(0x1eabfffeb153ffff),
             ZK_LIMBS(0x6730d2a0f6b0f624), ZK_LIMBS(0x64774b84f38512bf),
             ZK_LIMBS(0x4b1ba7b6434bacd7), ZK_LIMBS(0x1a0111ea397fe69a)}};
  }
  static ZK_INLINE Integer r() {
    return {{ZK_LIMBS(0x760900000002fffd), ZK_LIMBS(0xebf4000bc40c0002),
             ZK_LIMBS(0x5f48985753c758ba), ZK_LIMBS(0x77ce585370525745),
             ZK_LIMBS(0x5c071a97a256ec6d), ZK_LIMBS(0x15f65ec3fa80e493)}};
  }
  static ZK_INLINE Integer r_squared() {
    return {{ZK_LIMBS(0xf4df1f341c341746), ZK_LIMBS(0x0a76e6a609d104f1),
             ZK_LIMBS(0x8de5476c4c95b6d5), ZK_LIMBS(0x67eb88a9939d83c0),
             ZK_LIMBS(0x9a793e85b519952d), ZK_LIMBS(0x11988fe592cae3aa)}};
  }
  static ZK_INLINE Limb negative_inverse() { return Limb(0x89f3fffcfffcfffdul); }
};

// Fq6 is built on xi = kXi + u. G2 lies on y^2 = x^3 + b / xi if the twist divides, else on
// y^2 = x^3 + b xi. A curve that is not Barreto-Naehrig is BLS12, with a negative seed.
struct Bn254 {
  typedef Fp<Bn254FrParameters> Fr;
  typedef Fp<Bn254FqParameters> Fq;
  enum { kXi = 9, kTwistDivides = 1, kBarretoNaehrig = 1 };
};

struct Bls12381 {
  typedef Fp<Bls12381FrParameters> Fr;
  typedef Fp<Bls12381FqParameters> Fq;
  enum { kXi = 1, kTwistDivides = 0, kBarretoNaehrig = 0 };
};

}  // namespace zk
}  // namespace metalcore
