// Copies from device to threadgroup memory that may run in the background, as they do on a device
// with tensor cores. Elsewhere each is a load and a store.
//
//   copy_begin(to, from, inside);  // Any number of them.
//   copies_commit();               // Closes this thread's batch.
//   copies_wait<0>();              // Until at most this many of its batches are unfinished.
//   threadgroup_barrier(mem_flags::mem_threadgroup);
#pragma once

#include <metal_stdlib>
using namespace metal;

// A Word is 8 or 16 bytes, and aligned to that. Unless `inside`, it stores zeros and reads nothing.
// `Reread` says that the threadgroup will want the same bytes again soon.
template <bool Reread = false, typename Word>
inline void copy_begin(threadgroup Word* to, device const Word* from, bool inside) {
#ifdef METALCORE_CUDA_TILES
  mc_target::copy_async<sizeof(Word), Reread>(to, from, inside);
#else
  Word word = Word(0);
  if (inside) word = *from;
  *to = word;
#endif
}

inline void copies_commit() {
#ifdef METALCORE_CUDA_TILES
  mc_target::commit_copies();
#endif
}

template <uint Unfinished>
inline void copies_wait() {
#ifdef METALCORE_CUDA_TILES
  mc_target::wait_for_copies<Unfinished>();
#endif
}
