/* The C API, as an app calls it. It takes the path of the "apple" sample. */
#include <metalcore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(holds) \
  if (!(holds)) fprintf(stderr, "line %d: %s\n", __LINE__, #holds), exit(1)
#define OK(call) CHECK(ended(call, 0, ""))
#define FAILS(call, kind, text) CHECK(ended(call, kind, text))

static bool ended(mc_error* error, int kind, const char* text) {
  const bool expected = (int)mc_error_code(error) == kind && strstr(mc_error_message(error), text);
  if (!expected) fprintf(stderr, "got: %s\n", mc_error_message(error));
  mc_error_release(error);
  return expected;
}

static void count(void* calls) { ++*(int*)calls; }

static void kernels(const mc_device* device) {
  const char* source =
      "kernel void scale(device float* x, constant float& by, uint i [[thread_position_in_grid]])"
      "{ x[i] *= by; }";
  mc_kernel* scale = NULL;
  FAILS(mc_kernel_compile(device, source, "other", &scale), MC_ERROR_VALUE, "got 'other'");
  FAILS(mc_kernel_compile(device, "#error no", "k", &scale), MC_ERROR_COMPILE, "no");
  FAILS(mc_kernel_compile(device, NULL, "k", &scale), MC_ERROR_VALUE, "got NULL");
  CHECK(scale == NULL);
  OK(mc_kernel_compile(device, source, "scale", &scale));

  float values[4] = {1, 2, 3, 4}, by = 2;
  mc_buffer *x, *half;
  FAILS(mc_buffer_create(device, 16, (mc_element)99, &x), MC_ERROR_VALUE, "mc_element");
  FAILS(mc_buffer_create(device, 1ull << 60, MC_UNTYPED, &x), MC_ERROR_OUT_OF_MEMORY, "");
  OK(mc_buffer_create(device, sizeof values, MC_FLOAT32, &x));
  OK(mc_buffer_write(x, 0, values, sizeof values));
  OK(mc_buffer_slice(x, 8, 8, &half));
  const mc_argument arguments[] = {{.buffer = half}, {.bytes = &by, .nbytes = sizeof by}};
  FAILS(mc_kernel_dispatch(scale, arguments, 1, &(mc_launch){.grid = {2}}), MC_ERROR_TYPE, "got 1");
  OK(mc_kernel_dispatch(scale, arguments, 2, &(mc_launch){.grid = {2}}));
  OK(mc_buffer_read(x, 0, values, sizeof values));
  CHECK(values[1] == 2 && values[2] == 6 && values[3] == 8);
  FAILS(mc_buffer_read(half, 4, values, 8), MC_ERROR_VALUE, "");
  mc_buffer_release(x), mc_buffer_release(half), mc_kernel_release(scale);
}

static _Alignas(16) int32_t ids[2] = {0, 0};
static int given_back = 0;

static void programs(const mc_device* device, const char* path) {
  mc_program* program;
  FAILS(mc_program_load(device, "no such file", &program), MC_ERROR_FORMAT, "no such file: ");
  OK(mc_program_load(device, path, &program));
  mc_size_info batch;
  mc_array_info y;
  OK(mc_program_size(program, 0, &batch));
  CHECK(mc_program_size_count(program) == 1 && !strcmp(batch.name, "batch") && batch.count == 2);
  CHECK(mc_program_array_count(program, MC_OUTPUT) == 2);
  FAILS(mc_program_array(program, MC_STATE, 1, NULL, &y), MC_ERROR_VALUE, "an index below 1");
  OK(mc_program_array(program, MC_OUTPUT, 0, NULL, &y));
  CHECK(y.rank == 2 && y.shape[0] == 2 && y.nbytes == 40 && y.element == MC_FLOAT32);

  mc_buffer *input, *outputs[2], *total, *shifted;
  OK(mc_buffer_wrap(device, ids, sizeof ids, MC_INT32, false, count, &given_back, &input));
  OK(mc_buffer_create(device, y.nbytes, y.element, &outputs[0]));
  OK(mc_buffer_create(device, 64, MC_UNTYPED, &outputs[1]));
  OK(mc_buffer_slice(outputs[1], 4, 8, &shifted));
  OK(mc_buffer_create(device, 20, MC_FLOAT32, &total));
  OK(mc_program_set_state(program, "total", total));
  const uint64_t two = 2, three = 3;
  FAILS(mc_program_run(program, &input, 1, outputs, 2, &three), MC_ERROR_VALUE,
        "bound of 2, got 3");
  FAILS(mc_program_run(program, &input, 1, outputs, 2, NULL), MC_ERROR_VALUE, "('batch')");
  FAILS(mc_program_run(program, &input, 1, outputs, 1, &two), MC_ERROR_TYPE, "each output");
  FAILS(mc_program_run(program, &total, 1, outputs, 2, &two), MC_ERROR_TYPE, "int32, got float32");
  FAILS(mc_program_run(program, &shifted, 1, outputs, 2, &two), MC_ERROR_VALUE, "multiple of 16");
  FAILS(mc_program_run(program, &outputs[1], 1, outputs, 2, &two), MC_ERROR_VALUE, "overlap");
  FAILS(mc_program_run(program, &input, 1, (mc_buffer*[]){total, input}, 2, &two), MC_ERROR_VALUE,
        "40 bytes for float32[2, 5], got 20");
  FAILS(mc_program_run(program, &input, 1, (mc_buffer*[]){outputs[0], input}, 2, &two),
        MC_ERROR_VALUE, "writable");
  OK(mc_program_run(program, &input, 1, outputs, 2, &two));

  /* Twice tanh((0 + 1 + 4 + ... + 49) / 1600), added to the caller's zeros. */
  float first;
  OK(mc_buffer_read(total, 0, &first, sizeof first));
  CHECK(first > 0.17455 && first < 0.17456);
  OK(mc_program_reset(program));
  OK(mc_buffer_read(total, 0, &first, sizeof first));
  CHECK(first == 1 && given_back == 0);
  mc_buffer_release(input), mc_buffer_release(total), mc_buffer_release(shifted);
  mc_buffer_release(outputs[0]), mc_buffer_release(outputs[1]), mc_program_release(program);
}

int main(int argc, char** argv) {
  mc_device* device;
  CHECK(argc == 2);
  FAILS(mc_device_open("abacus", &device), MC_ERROR_VALUE, "got 'abacus'");
  OK(mc_device_open(NULL, &device));
  CHECK(mc_device_has(device, "simdgroup") && *mc_device_name(device));
  kernels(device);
  programs(device, argv[1]);
  OK(mc_device_synchronize(device));
  mc_device_release(device);
  OK(mc_shutdown());
  CHECK(given_back == 1);
  return 0;
}
