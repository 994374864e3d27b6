/* Steps the solver that export_heat.py wrote, through the C API.
 *
 *   heat heat.mcx
 */
#include <metalcore.h>
#include <stdio.h>
#include <stdlib.h>

static void check(mc_error* error) {
  if (!error) return;
  fprintf(stderr, "heat: %s\n", mc_error_message(error));
  mc_error_release(error);
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 2) return fputs("usage: heat PROGRAM\n", stderr), 1;
  mc_device* device;
  mc_program* step;
  check(mc_device_open(NULL, &device));
  check(mc_program_load(device, argv[1], &step));

  mc_buffer *rate, *hottest;
  float value = 0.25f;
  check(mc_buffer_create(device, sizeof value, MC_FLOAT32, &rate));
  check(mc_buffer_create(device, sizeof value, MC_FLOAT32, &hottest));
  check(mc_buffer_write(rate, 0, &value, sizeof value));

  for (int number = 1; number <= 500; ++number) {
    check(mc_program_run(step, &rate, 1, &hottest, 1, NULL));
    if (number % 100) continue;
    check(mc_buffer_read(hottest, 0, &value, sizeof value)); /* Only this waits. */
    printf("step %d: at most %.3f degrees\n", number, value);
  }

  mc_buffer_release(hottest);
  mc_buffer_release(rate);
  mc_program_release(step);
  mc_device_release(device);
  check(mc_shutdown());
  return 0;
}
