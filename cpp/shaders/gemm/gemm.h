// The matrix product under matmul, linear layers and convolution. A kernel makes two operands and
// an epilogue (operands.h) and ends with GEMM_MULTIPLY. The host's plan (array/linalg/tiling.py)
// picks the engine and its sizes through these macros, and gives the grid.
#pragma once

#pragma METAL fp contract(fast)

#define GEMM_DOT_TILES -1
#define GEMM_PLAIN 0
#define GEMM_DOTS 1
#define GEMM_PANELS 2
#define GEMM_REGISTERS 3
#define GEMM_TILES 4
#define GEMM_EMULATED 5

// A bound above the real number of threads leaves each of them fewer registers.
#ifdef THREAD_BOUND
#define GEMM_KERNEL [[max_total_threads_per_threadgroup(THREAD_BOUND)]] kernel
#else
#define GEMM_KERNEL kernel
#endif

// A kernel's last parameters. With GEMM_POSITION, a driver may run a long product in pieces.
#ifdef THREAD_BOUND
// From the threadgroup's own position, a compiler can tell that all its threads loop alike.
#define GEMM_POSITION_PARAMETERS                                                 \
  uint3 in_piece [[threadgroup_position_in_grid]], uint3 origin [[grid_origin]], \
      uint rank [[thread_index_in_threadgroup]]
#define GEMM_POSITION \
  ((in_piece + origin) * uint3(THREAD_BOUND, 1, 1) + uint3(rank % THREAD_BOUND, 0, 0))
#else
#define GEMM_POSITION_PARAMETERS                                            \
  uint3 in_piece [[thread_position_in_grid]], uint3 origin [[grid_origin]], \
      uint3 group_size [[dispatch_threads_per_threadgroup]]
#define GEMM_POSITION (in_piece + origin * group_size)
#endif

#if ENGINE == GEMM_TILES
#include <metalcore/gemm/tiles.h>
#define GEMM_ENGINE(Left, Right) \
  gemm::Tiles<Left, Right, ROWS, COLUMNS, DEPTH, PART_ROWS, PART_COLUMNS>
#elif ENGINE == GEMM_REGISTERS
#include <metalcore/gemm/registers.h>
#define GEMM_ENGINE(Left, Right) \
  gemm::Registers<Left, Right, SUM, ROWS, COLUMNS, DEPTH, PART_ROWS, PART_COLUMNS>
#elif ENGINE == GEMM_EMULATED
#include <metalcore/gemm/emulated.h>
#define GEMM_ENGINE(Left, Right) gemm::Emulated<Left, Right, ROWS>
#elif ENGINE == GEMM_PANELS
#include <metalcore/gemm/panels.h>
#define GEMM_ENGINE(Left, Right) gemm::Panels<Left, Right, SUM, ROWS, COLUMNS, DEPTH>
#elif ENGINE == GEMM_DOT_TILES
#include <metalcore/gemm/dot_tiles.h>
#define GEMM_ENGINE(Left, Right) gemm::DotTiles<Left, Right, ROWS, COLUMNS>
#elif ENGINE == GEMM_DOTS
#include <metalcore/gemm/skinny.h>
#define GEMM_ENGINE(Left, Right) gemm::Dots<Left, Right, SUM, THREADS>
#else
#include <metalcore/gemm/skinny.h>
#define GEMM_ENGINE(Left, Right) gemm::Plain<Left, Right, SUM, COLUMNS>
#endif

// `Left` and `Right` name the operands' types; `position` is the thread's in the grid.
#if ENGINE >= GEMM_REGISTERS
#define GEMM_MULTIPLY(Left, Right, left, right, epilogue, product, position) \
  using Engine = GEMM_ENGINE(Left, Right);                                   \
  threadgroup uint4 scratch[Engine::scratch_bytes / 16];                     \
  Engine::multiply(left, right, epilogue, product, position, scratch)
#else
#define GEMM_MULTIPLY(Left, Right, left, right, epilogue, product, position) \
  GEMM_ENGINE(Left, Right)::multiply(left, right, epilogue, product, position)
#endif
