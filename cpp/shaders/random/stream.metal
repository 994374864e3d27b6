// Steps and restarts a stream, whose state is its next draw. The state lives on the device so that
// every replay of a graph draws afresh. One thread.
#include <metalcore/random/stream.h>

kernel void random_claim(device Draw* state, device Draw* claimed) {
  *claimed = *state;
  state->number += 1;
}

kernel void random_restart(device Draw* state, constant Draw& next) { *state = next; }
