// Carry chains for long integers: an extension, present where METALCORE_LIMB_BITS is defined.
// shaders/zk/limbs.h states what each function does, and has the form that any device runs.

// provides: mc_limbs
namespace mc_limbs {

#if defined(MC_TARGET_CUDA)
using Limb = unsigned;
#else
using Limb = unsigned long;
#endif

template <int N>
struct alignas(16) Limbs {
  Limb limb[N];
};

#if defined(MC_TARGET_CUDA)

// The carry flag lives on from one statement to the next, which `volatile` keeps in order.
#define MC_CHAIN(instruction, x, y) asm volatile(instruction " %0, %0, %1;" : "+r"(x) : "r"(y))
#define MC_CHAIN_PRODUCT(first, pair, x, y)                            \
  asm volatile(first " %0, %2, %3, %0; madc.hi.cc.u32 %1, %2, %3, %1;" \
               : "+r"((pair)[0]), "+r"((pair)[1])                      \
               : "r"(x), "r"(y))

template <int N>
MC_FN void add_to(Limbs<N>& a, const Limbs<N>& b) {
  MC_CHAIN("add.cc.u32", a.limb[0], b.limb[0]);
  MC_UNROLL for (int i = 1; i < N; ++i) MC_CHAIN("addc.cc.u32", a.limb[i], b.limb[i]);
}

template <int N>
MC_FN Limb subtract_from(Limbs<N>& a, const Limbs<N>& b) {
  MC_CHAIN("sub.cc.u32", a.limb[0], b.limb[0]);
  MC_UNROLL for (int i = 1; i < N; ++i) MC_CHAIN("subc.cc.u32", a.limb[i], b.limb[i]);
  Limb borrow = 0;
  MC_CHAIN("subc.u32", borrow, 0);
  return borrow;
}

// The value is even + (odd << 32). A product and its two carries are one instruction only if it
// lands on an aligned pair of registers, so the products of even and odd limbs are kept apart.
template <int N>
struct Accumulator {
  Limb even[N], odd[N];
};

template <int N>
MC_FN void begin_with(Accumulator<N>& t, const Limbs<N>& a, Limb b) {
  MC_UNROLL for (int i = 0; i < N; i += 2) {
    t.even[i] = a.limb[i] * b, t.even[i + 1] = ::__umulhi(a.limb[i], b);
    t.odd[i] = a.limb[i + 1] * b, t.odd[i + 1] = ::__umulhi(a.limb[i + 1], b);
  }
}

template <bool Carried = false, int N>
MC_FN void accumulate(Accumulator<N>& t, const Limbs<N>& a, Limb b) {
  if (!Carried) MC_CHAIN_PRODUCT("mad.lo.cc.u32", t.odd, a.limb[1], b);
  MC_UNROLL for (int i = Carried ? 0 : 2; i < N; i += 2) {
    MC_CHAIN_PRODUCT("madc.lo.cc.u32", t.odd + i, a.limb[i + 1], b);
  }
  MC_CHAIN_PRODUCT("mad.lo.cc.u32", t.even, a.limb[0], b);
  MC_UNROLL for (int i = 2; i < N; i += 2) {
    MC_CHAIN_PRODUCT("madc.lo.cc.u32", t.even + i, a.limb[i], b);
  }
  MC_CHAIN("addc.u32", t.odd[N - 1], 0);
}

template <int N>
MC_FN Limb lowest(const Accumulator<N>& t) {
  return t.even[0];
}

template <int N>
MC_FN void shift_and_accumulate(Accumulator<N>& t, const Limbs<N>& a, Limb b) {
  const Accumulator<N> old = t;
  MC_UNROLL for (int i = 0; i < N; ++i) {
    t.even[i] = old.odd[i];
    t.odd[i] = i + 2 < N ? old.even[i + 2] : 0;
  }
  MC_CHAIN("add.cc.u32", t.even[0], old.even[1]);
  accumulate<true>(t, a, b);
}

template <int N>
MC_FN Limbs<N> shifted(const Accumulator<N>& t) {
  Limbs<N> a, b;
  MC_UNROLL for (int i = 0; i < N; ++i) {
    a.limb[i] = t.odd[i];
    b.limb[i] = i + 1 < N ? t.even[i + 1] : 0;
  }
  add_to(a, b);
  return a;
}

#else

template <int N>
struct Accumulator {
  Limb limb[N + 1];
};

// Compilers make poor code of long carries, so x86-64 has them written out, for 4 and 6 limbs.
#if defined(__x86_64__) && defined(__ADX__) && defined(__BMI2__)

#define MC_LIMBS_4(F) F(1, 2) F(2, 3) F(3, 4)
#define MC_LIMBS_6(F) MC_LIMBS_4(F) F(4, 5) F(5, 6)
#define MC_CHANGED(i, next) , [t##i] "+&r"(t.limb[i])
#define MC_READ(i, next) , [a##i] "rm"(a.limb[i])
#define MC_ADD(i, next) "adc %[a" #i "], %[t" #i "];"
#define MC_SUBTRACT(i, next) "sbb %[a" #i "], %[t" #i "];"
#define MC_PRODUCT(i, next) \
  "mulx 8*" #i "(%[a]), %[low], %[high]; adox %[low], %[t" #i "]; adcx %[high], %[t" #next "];"
#define MC_CHAINS(N, EACH)                                                                      \
  MC_FN void add_to(Limbs<N>& t, const Limbs<N>& a) {                                           \
    asm("add %[a0], %[t0];" EACH(MC_ADD)                                                        \
        : [t0] "+&r"(t.limb[0])EACH(MC_CHANGED)                                                 \
        : [a0] "rm"(a.limb[0])EACH(MC_READ)                                                     \
        : "cc");                                                                                \
  }                                                                                             \
  MC_FN Limb subtract_from(Limbs<N>& t, const Limbs<N>& a) {                                    \
    Limb borrow;                                                                                \
    asm("sub %[a0], %[t0];" EACH(MC_SUBTRACT) "sbb %[borrow], %[borrow]"                        \
        : [borrow] "=r"(borrow)MC_CHANGED(0, 1) EACH(MC_CHANGED)                                \
        : [a0] "rm"(a.limb[0])EACH(MC_READ)                                                     \
        : "cc");                                                                                \
    return borrow;                                                                              \
  }                                                                                             \
  MC_FN void accumulate(Accumulator<N>& t, const Limbs<N>& a, Limb b) {                         \
    Limb low, high;                                                                             \
    asm("xor %k[low], %k[low];" MC_PRODUCT(0, 1)                                                \
            EACH(MC_PRODUCT) "mov $0, %k[low]; adox %[low], %[t" #N "]"                         \
        : [low] "=&r"(low), [high] "=&r"(high)MC_CHANGED(0, 1) EACH(MC_CHANGED) MC_CHANGED(N, ) \
        : "d"(b), [a] "r"(&a), "m"(a)                                                           \
        : "cc");                                                                                \
  }
MC_CHAINS(4, MC_LIMBS_4)
MC_CHAINS(6, MC_LIMBS_6)

#endif

template <int N>
MC_FN void add_to(Limbs<N>& a, const Limbs<N>& b) {
  unsigned __int128 sum = 0;
  MC_UNROLL for (int i = 0; i < N; ++i) a.limb[i] = sum = (sum >> 64) + a.limb[i] + b.limb[i];
}

template <int N>
MC_FN Limb subtract_from(Limbs<N>& a, const Limbs<N>& b) {
  __int128 rest = 0;
  MC_UNROLL for (int i = 0; i < N; ++i) a.limb[i] = rest = (rest >> 64) + a.limb[i] - b.limb[i];
  return rest >> 64;
}

template <int N>
MC_FN void accumulate(Accumulator<N>& t, const Limbs<N>& a, Limb b) {
  unsigned __int128 sum = 0;
  MC_UNROLL for (int i = 0; i < N; ++i) {
    t.limb[i] = sum = (unsigned __int128)a.limb[i] * b + t.limb[i] + Limb(sum >> 64);
  }
  t.limb[N] += Limb(sum >> 64);
}

template <int N>
MC_FN void begin_with(Accumulator<N>& t, const Limbs<N>& a, Limb b) {
  MC_UNROLL for (int i = 0; i <= N; ++i) t.limb[i] = 0;
  accumulate(t, a, b);
}

template <int N>
MC_FN Limb lowest(const Accumulator<N>& t) {
  return t.limb[0];
}

template <int N>
MC_FN void shift_and_accumulate(Accumulator<N>& t, const Limbs<N>& a, Limb b) {
  MC_UNROLL for (int i = 0; i < N; ++i) t.limb[i] = t.limb[i + 1];
  t.limb[N] = 0;
  accumulate(t, a, b);
}

template <int N>
MC_FN Limbs<N> shifted(const Accumulator<N>& t) {
  Limbs<N> a;
  MC_UNROLL for (int i = 0; i < N; ++i) a.limb[i] = t.limb[i + 1];
  return a;
}

#endif

}  // namespace mc_limbs
