// The contract between lowered code and a driver. It is documentation: nothing includes it.
//
// A driver compiles three parts as one C++17 file that includes no header: its primitives, then
// `Lowered::code`, then its entry point. `uint` below is unsigned int, `ulong` unsigned long.
//
// 1. The driver's primitives
//
//   MC_INLINE            Specifiers for a function that must be inlined.
//   MC_CONSTANT          Specifiers for a program-scope `constant` variable, beside `const` or
//                        `constexpr`, such that it can be indexed at run time.
//   MC_FIBERS            Optional: 1 where threads are not the iterations of a loop on a CPU.
//   MC_SANITIZE          Optional: 1 where races are being looked for.
//   MC_READ_FORMATS, MC_WRITTEN_FORMATS   Optional; drivers/handles.h writes them.
//   MC_TARGET_CPU or MC_TARGET_CUDA is defined to 1. Scalar arithmetic that differs between the two
//   (half conversion, libm, bit counts, atomics) is the standard library's, under these macros.
//   MC_FRAME, MC_ITERATION, MC_AT(n), MC_ARM(n), MC_REJOIN(n)
//                        Optional; msl/rewrite_convergence.cpp says where they stand.
//
//   namespace mc_target {
//   // A `threadgroup` variable: the same uninitialised object for each thread of a threadgroup.
//   // `Tag` is a type unique to the declaration, and T may be an array.
//   template <class T, class Tag> T& threadgroup_variable(const char* name);
//
//   // `site` is a number unique to the place of the call in the source, growing with its position.
//   // Lanes that meet at one site are the active ones.
//   void threadgroup_barrier(uint site);
//   void simdgroup_barrier(uint site);
//   uint simd_lane();
//   uint simd_ballot(uint site, bool vote);  // a bit per active lane that voted
//   // T is trivially copyable, of at most 32 bytes. An inactive `lane` gives some value, no fault.
//   template <class T> T simd_shuffle(uint site, T value, uint lane);
//   // Over the active lanes of each aligned run of Width (4 or 32) lanes. Op is an empty functor.
//   template <uint Width, class T, class Op> T simd_reduce(uint site, T value, Op op);
//   template <uint Width, bool Inclusive, class T, class Op>
//   T simd_scan(uint site, T value, T identity, Op op);
//
//   // `id` indexes `Lowered::log_formats`; the words are as `format_log` takes them.
//   void log(uint id, const ulong* words, uint count);
//   }
//
//   8 x 8 matrices are the driver's too, since only it knows the best instructions. As on Apple
//   GPUs each lane holds two neighbours of one row: with q = lane / 4, the row is (q & 4) + (lane /
//   2) % 4 and the first column (q & 2) * 2 + (lane % 2) * 2. That is what `thread_elements()` must
//   show; a driver may keep another layout until it is called. The embedded file
//   drivers/<driver>/kernel/matrix.h is spliced into the standard library after its scalars and
//   vectors, where a kernel uses matrices: `Lowered::code` holds the line `MC_TARGET_MATRIX` for
//   the driver to replace. The file defines, in namespace metal, simdgroup_matrix<T, 8, 8>,
//   make_filled_simdgroup_matrix, simdgroup_load, simdgroup_store, simdgroup_multiply and
//   simdgroup_multiply_accumulate, with the signatures of the specification.
//
// 2. What `Lowered::code` ends with
//
//   namespace mc_target {
//   struct Kernel {
//     static constexpr uint parameter_count;      // Lowered::parameters.size()
//     static constexpr uint max_threads;          // from the attribute, else 0
//     static constexpr uint fact_count;           // at least 1
//     static constexpr ulong facts[fact_count];   // opaque; for `reflect`
//     template <uint I> struct Parameter { static constexpr ulong size, alignment; };
//     template <class Thread, class Arguments>
//     static MC_INLINE void run(const Thread& thread, const Arguments& arguments);
//   };
//   }
//
// 3. What the entry point passes to `run`, once per thread
//
//   arguments.template pointer<I>()   void* to the memory of parameter I of Lowered::parameters.
//                                     For a texture or a sampler, to its handle.
//   thread.NAME(axis)                 uint, for thread_position_in_grid, threads_per_grid,
//                                     thread_position_in_threadgroup, threads_per_threadgroup
//                                     (clipped in an edge group), dispatch_threads_per_threadgroup,
//                                     threadgroup_position_in_grid, threadgroups_per_grid and
//                                     grid_origin.
//   thread.thread_index_in_threadgroup()   uint. SIMD groups are runs of 32 of it.
//
// A kernel that uses the other built-in inputs gets them computed from these.
