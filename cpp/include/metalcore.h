/* The C API: devices, buffers, kernels and programs. <metalcore/metalcore.h> is the C++ one, whose
 * comments say more of each function.
 *
 * A function that can fail returns NULL, or an error that the caller releases. It then has changed
 * nothing. Each handle is released once, in any order, and any thread may use it. Releasing NULL
 * does nothing. Strings are UTF-8, and those that are returned live as long as their handle. */
#ifndef METALCORE_H
#define METALCORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MC_CHECKED __attribute__((warn_unused_result))

typedef struct mc_error mc_error;
typedef struct mc_device mc_device;
typedef struct mc_buffer mc_buffer;
typedef struct mc_kernel mc_kernel;
typedef struct mc_program mc_program;

/* Errors */

typedef enum mc_error_kind {
  MC_ERROR_OTHER = 1,
  MC_ERROR_COMPILE,
  MC_ERROR_KERNEL,
  MC_ERROR_INDEX,
  MC_ERROR_OUT_OF_MEMORY,
  MC_ERROR_TYPE,
  MC_ERROR_VALUE,
  MC_ERROR_FORMAT
} mc_error_kind;

mc_error_kind mc_error_code(const mc_error* error);
const char* mc_error_message(const mc_error* error);
void mc_error_release(mc_error* error);

/* Devices */

/* `spec` is "metal", "cuda", "cpu" or an id. NULL means $METALCORE_DEVICE, else the best. */
MC_CHECKED mc_error* mc_device_open(const char* spec, mc_device** device);
const char* mc_device_name(const mc_device* device);
bool mc_device_has(const mc_device* device, const char* feature);
/* Commits queued work without waiting for it. */
MC_CHECKED mc_error* mc_device_flush(const mc_device* device);
MC_CHECKED mc_error* mc_device_synchronize(const mc_device* device);
void mc_device_release(mc_device* device);
/* Finishes queued work, and closes each device with its last handle. Call it before exit. */
MC_CHECKED mc_error* mc_shutdown(void);

/* Buffers */

/* Kernels and programs refuse a buffer of another type than they expect, unless it is untyped. */
typedef enum mc_element {
  MC_UNTYPED,
  MC_STRUCT,
  MC_BOOL,
  MC_INT8,
  MC_UINT8,
  MC_INT16,
  MC_UINT16,
  MC_INT32,
  MC_UINT32,
  MC_INT64,
  MC_UINT64,
  MC_FLOAT16,
  MC_BFLOAT16,
  MC_FLOAT32,
  MC_FLOAT64
} mc_element;

/* It starts as zeros. */
MC_CHECKED mc_error* mc_buffer_create(const mc_device* device, uint64_t nbytes, mc_element element,
                                      mc_buffer** buffer);
/* Adopts the caller's memory without a copy. Unless this fails or `done` is NULL, `done(context)`
 * is called, on any thread, once nothing uses the memory. */
MC_CHECKED mc_error* mc_buffer_wrap(const mc_device* device, void* memory, uint64_t nbytes,
                                    mc_element element, bool writable, void (*done)(void*),
                                    void* context, mc_buffer** buffer);
/* Shares the memory. */
MC_CHECKED mc_error* mc_buffer_slice(const mc_buffer* buffer, uint64_t offset, uint64_t nbytes,
                                     mc_buffer** part);
uint64_t mc_buffer_size(const mc_buffer* buffer);
/* Waits for queued work on the memory, and gives its address. Needs `unified_memory`. */
MC_CHECKED mc_error* mc_buffer_contents(const mc_buffer* buffer, void** memory);
/* Both take effect in queue order, and are finished with the caller's memory when they return. */
MC_CHECKED mc_error* mc_buffer_read(const mc_buffer* buffer, uint64_t offset, void* to,
                                    uint64_t nbytes);
MC_CHECKED mc_error* mc_buffer_write(const mc_buffer* buffer, uint64_t offset, const void* from,
                                     uint64_t nbytes);
/* Queued. Fills the start of `to`. */
MC_CHECKED mc_error* mc_buffer_copy(const mc_buffer* from, const mc_buffer* to);
void mc_buffer_release(mc_buffer* buffer);

/* Kernels */

/* A buffer; else `nbytes` that are passed by value, laid out as the parameter is; else, with
 * neither, a null pointer. */
typedef struct mc_argument {
  const mc_buffer* buffer;
  const void* bytes;
  size_t nbytes;
} mc_argument;

/* A size of all zeros is not given. Otherwise a 0 on its later axes counts as 1, so {n} is one. */
typedef struct mc_launch {
  uint64_t grid[3];                   /* In threads. Give this or `groups`. */
  uint64_t groups[3];                 /* In threadgroups. */
  uint64_t threadgroup[3];            /* Needed with `groups`; chosen for you with `grid`. */
  const uint64_t* threadgroup_memory; /* Bytes for each [[threadgroup(n)]] parameter, by n. */
  size_t threadgroup_memory_count;
} mc_launch;

/* The kernel `name` of some MSL. Results are cached, in memory and on disk. */
MC_CHECKED mc_error* mc_kernel_compile(const mc_device* device, const char* source,
                                       const char* name, mc_kernel** kernel);
/* Queues a dispatch, with one argument for each buffer parameter in the order declared. */
MC_CHECKED mc_error* mc_kernel_dispatch(const mc_kernel* kernel, const mc_argument* arguments,
                                        size_t count, const mc_launch* launch);
void mc_kernel_release(mc_kernel* kernel);

/* Programs. Where `sizes` is asked for, it has a value for each dynamic size, or is NULL if there
 * are none. */

typedef enum mc_role { MC_INPUT, MC_OUTPUT, MC_STATE } mc_role;

typedef struct mc_array_info {
  const char* name;
  const char* dtype; /* NumPy's name for it. */
  mc_element element;
  const uint64_t* shape;
  size_t rank;
  uint64_t nbytes;
} mc_array_info;

typedef struct mc_size_info {
  const char* name;
  const uint64_t* values; /* Those that it may have, rising. The last is its bound. */
  size_t count;
} mc_size_info;

/* A program is code: load only a file that you would trust as a library. */
MC_CHECKED mc_error* mc_program_load(const mc_device* device, const char* path,
                                     mc_program** program);
size_t mc_program_size_count(const mc_program* program);
MC_CHECKED mc_error* mc_program_size(const mc_program* program, size_t index, mc_size_info* info);
size_t mc_program_array_count(const mc_program* program, mc_role role);
/* With NULL for `sizes`, each is at its bound. */
MC_CHECKED mc_error* mc_program_array(const mc_program* program, mc_role role, size_t index,
                                      const uint64_t* sizes, mc_array_info* info);
/* Builds the kernels for these sizes, which their first run would otherwise do. */
MC_CHECKED mc_error* mc_program_prepare(const mc_program* program, const uint64_t* sizes);
/* Queues a run on these buffers themselves. */
MC_CHECKED mc_error* mc_program_run(const mc_program* program, mc_buffer* const* inputs,
                                    size_t input_count, mc_buffer* const* outputs,
                                    size_t output_count, const uint64_t* sizes);
MC_CHECKED mc_error* mc_program_state(const mc_program* program, const char* name,
                                      mc_buffer** buffer);
/* Later runs update `buffer` instead, starting from what it holds. */
MC_CHECKED mc_error* mc_program_set_state(const mc_program* program, const char* name,
                                          const mc_buffer* buffer);
/* Gives each piece of state the value that it had when it was exported. */
MC_CHECKED mc_error* mc_program_reset(const mc_program* program);
void mc_program_release(mc_program* program);

#undef MC_CHECKED

#ifdef __cplusplus
}
#endif

#endif
