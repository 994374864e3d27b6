// Draws one token from each row of logits [rows, width], with no sort. One team for each row: see
// team.h.
//
// The draw is a race: a token of weight w arrives at E / w, where E is exponential noise that
// depends only on the seed, the place in the text and the token. So a draw does not depend on the
// device or on the other rows, and rounding changes it only when two tokens all but tie.
// check: SERIAL=0
// check: SERIAL=1
#include <metalcore/llm/team.h>
#include <metalcore/random/philox.h>

enum : uint { kAlternatives = 20, kStrands = SERIAL ? 256 : 1 };

struct Draw {
  uint2 seed;
  uint place;         ///< How many tokens were drawn before this one.
  float temperature;  ///< 0 takes the likeliest token.
  uint top_k;         ///< 0 keeps all.
  float top_p, min_p;
  float repetition, presence, frequency;
  uint first_note, notes;
  int unnoted;       ///< The row of `earlier` with a token that the notes do not count yet, or -1.
  int alternatives;  ///< How many of the likeliest tokens to list; -1 for no log-probabilities.
  int given;         ///< A token to score instead of drawing one, or -1.
};

/// What a row's text says about one token.
struct Note {
  uint id;
  uint in_prompt, in_reply;
  float bias;
};

/// With an `id` of -1, `log_probability` is the logit that is not finite.
struct Outcome {
  int id;
  float log_probability;
  int ids[kAlternatives];
  float log_probabilities[kAlternatives];
};

struct Scored {
  float score;
  uint id;
};

/// The highest score in the team, with the lowest id among equals.
METAL_FUNC Scored best_of(llm::Team team, Scored own) {
  const float most = team.largest(own.score);
  return {most, team.least(own.score == most ? own.id : ~0u)};
}

/// The best of this thread's tokens that rank after `last`. NaN ranks first, as infinity.
METAL_FUNC Scored best_after(llm::Team team, device const float* x, uint width, Scored last) {
  Scored best = {-INFINITY, ~0u};
#pragma unroll 8
  for (uint i = team.rank; i < width; i += team.size) {
    const float score = isnan(x[i]) ? INFINITY : x[i];
    if (score > best.score && (score < last.score || (score == last.score && i >= last.id + 1))) {
      best = {score, i};
    }
  }
  return best;
}

METAL_FUNC Scored best_in(llm::Team team, device const float* x, uint width) {
  return best_after(team, x, width, {INFINITY, ~0u});
}

/// Compensated, since one thread may add up a whole vocabulary.
struct Sum {
  float total, lost;

  void add(float value) thread {
    const float term = value - lost, next = total + term;
    lost = (next - total) - term;
    total = next;
  }
};

METAL_FUNC float penalised(float logit, Note note, thread const Draw& draw) {
  if (note.in_prompt + note.in_reply > 0) {
    logit = logit > 0 ? logit / draw.repetition : logit * draw.repetition;
  }
  if (note.in_reply > 0) logit -= draw.presence + draw.frequency * float(note.in_reply);
  return logit + note.bias;
}

METAL_FUNC void publish() {
#if !SERIAL
  threadgroup_barrier(mem_flags::mem_device);
#endif
}

METAL_FUNC void penalise(llm::Team team, device const float* logits, device float* scores,
                         uint width, device const Note* notes, thread const Draw& draw,
                         int unnoted) {
  for (uint i = team.rank; i < width; i += team.size) scores[i] = logits[i];
  publish();
  if (team.rank == 0 && unnoted >= 0) {
    scores[unnoted] = penalised(logits[unnoted], {uint(unnoted), 0, 1, 0}, draw);
  }
  publish();
  for (uint i = team.rank; i < draw.notes; i += team.size) {
    Note note = notes[draw.first_note + i];
    note.in_reply += int(note.id) == unnoted;
    scores[note.id] = penalised(logits[note.id], note, draw);
  }
  publish();
}

/// Whole numbers in the order of the floats.
METAL_FUNC uint key_of(float score) {
  const uint bits = as_type<uint>(score + 0.0f);
  return bits >> 31 ? ~bits : bits | 0x80000000u;
}

/// The tokens that one thread still considers: those at `rank`, `rank + size`... below `end`, of
/// the vocabulary or of a list of ids.
struct Candidates {
  device const float* scores;
  device const uint* list;
  bool listed;
  uint end;

  Scored at(uint i) const thread {
    const uint id = listed ? list[i] : i;
    return {scores[id], id};
  }

  uint reaching(llm::Team team, uint key) const thread {
    uint count = 0;
    for (uint i = team.rank; i < end; i += team.size) count += key_of(at(i).score) >= key;
    return count;
  }
};

/// The highest keys in a thread's disjoint shares of the vocabulary.
struct Strands {
  uint keys[kStrands];

  uint reaching(llm::Team, uint key) const thread {
    uint count = 0;
    for (uint j = 0; j < kStrands; ++j) count += keys[j] >= key;
    return count;
  }
};

/// A key from `low` to `high` that `least` to `most` of the team's `items` reach; more only where
/// they tie, and fewer only if fewer reach `low`.
template <typename Items>
METAL_FUNC uint bisect(llm::Team team, thread const Items& items, uint low, uint high, uint least,
                       uint most) {
  while (low < high) {
    const uint middle = high - (high - low) / 2;
    const uint count = uint(team.sum(float(items.reaching(team, middle))));
    if (count < least) {
      high = middle - 1;
    } else {
      low = middle;
      if (count <= most) break;
    }
  }
  return low;
}

/// Each thread lists its tokens whose keys reach `key`, in places that no other thread reads.
METAL_FUNC void narrow(llm::Team team, thread Candidates& candidates, device uint* list, uint key) {
  uint end = team.rank;
#pragma unroll 8
  for (uint i = team.rank; i < candidates.end; i += team.size) {
    const Scored token = candidates.at(i);
    if (key_of(token.score) >= key) list[end] = token.id, end += team.size;
  }
  candidates = {candidates.scores, list, true, end};
}

/// The `k` best strands hold `k` tokens, so one pass rules out nearly all the others.
METAL_FUNC void keep_top(llm::Team team, thread Candidates& candidates, device uint* list, uint k,
                         float own_best, float best) {
  Strands strands = {{key_of(own_best)}};
#if SERIAL
  strands.keys[0] = 0;
  for (uint first = 0; first < candidates.end; first += kStrands) {
    const uint count = min(uint(kStrands), candidates.end - first);
    for (uint j = 0; j < count; ++j) {
      strands.keys[j] = max(strands.keys[j], key_of((candidates.scores + first)[j]));
    }
  }
#endif
  const uint bound = bisect(team, strands, key_of(-INFINITY), key_of(best), k, 2 * k);
  narrow(team, candidates, list, bound);
  narrow(team, candidates, list, bisect(team, candidates, bound, key_of(best), k, k));
}

METAL_FUNC uint scrambled(uint x) {
  x = (x ^ x >> 16) * 0x85ebca6bu;
  x = (x ^ x >> 13) * 0xc2b2ae35u;
  return x ^ x >> 16;
}

/// The first to arrive of the candidates that score above `floor`.
METAL_FUNC uint race(llm::Team team, Candidates candidates, thread const Draw& draw, float best,
                     float floor) {
  const uint4 key = metalcore::philox(uint4(draw.place, 0, 0, 0), draw.seed);
  Scored fastest = {-1, ~0u};
  for (uint i = team.rank; i < candidates.end; i += team.size) {
    const Scored token = candidates.at(i);
    if (!(token.score > floor)) continue;
    const float weight = exp((token.score - best) / draw.temperature);
    const float u = (float(scrambled(scrambled(token.id ^ key.x) + key.y)) + 0.5f) * 0x1p-32f;
    // The noise is at least u, so most tokens need no logarithm.
    if (weight < draw.min_p || weight <= fastest.score * u) continue;
    const float speed = weight / (u < 1e-3f ? u + u * u / 2 : -log(1 - u));
    if (speed > fastest.score) fastest = {speed, token.id};
  }
  return best_of(team, fastest).id;
}

METAL_FUNC float weight_above(llm::Team team, Candidates candidates, float temperature, float best,
                              float floor) {
  Sum sum = {};
  for (uint i = team.rank; i < candidates.end; i += team.size) {
    const float score = candidates.at(i).score;
    if (score > floor) sum.add(exp((score - best) / temperature));
  }
  return team.sum(sum.total);
}

/// A winner outside the nucleus rules out all that are no likelier, and the race is run again.
METAL_FUNC uint drawn(llm::Team team, Candidates candidates, thread const Draw& draw, float best) {
  uint winner = race(team, candidates, draw, best, -INFINITY);
  if (draw.top_p >= 1) return winner;
  const float nucleus =
      draw.top_p * weight_above(team, candidates, draw.temperature, best, -INFINITY);
  for (;;) {
    const float score = candidates.scores[winner];
    if (score == best || weight_above(team, candidates, draw.temperature, best, score) < nucleus) {
      return winner;
    }
    winner = race(team, candidates, draw, best, score);
  }
}

/// Log-probabilities are the model's own, before any penalty, temperature or filter.
METAL_FUNC void describe(llm::Team team, device const float* logits, uint width, uint id,
                         uint alternatives, device Outcome& outcome) {
  Scored own = best_in(team, logits, width);
  const float best = team.largest(own.score);
  const float shift = log(weight_above(team, {logits, nullptr, false, width}, 1, best, -INFINITY));
  if (team.rank == 0) outcome.log_probability = logits[id] - best - shift;
  for (uint rank = 0; rank < alternatives; ++rank) {
    const Scored next = best_of(team, own);
    if (team.rank == 0) {
      outcome.ids[rank] = int(next.id);
      outcome.log_probabilities[rank] = next.score - best - shift;
    }
    if (own.id == next.id) own = best_after(team, logits, width, next);
  }
}

/// `scores` and `lists` are scratch, [rows, width]. `chosen` always gets an id of the vocabulary.
kernel void sample(device const float* logits, device const Draw* draws, device const Note* notes,
                   device const Outcome* earlier, device float* scores, device uint* lists,
                   device int* chosen, device Outcome* outcomes, constant uint& width,
                   uint2 position [[thread_position_in_grid]], uint2 grid [[threads_per_grid]]) {
  LLM_TEAM(team, position, grid);
  const uint row = position.y;
  const ulong start = ulong(row) * width;
  const Draw draw = draws[row];
  Candidates candidates = {logits + start, nullptr, false, width};
  if (draw.notes > 0 || draw.unnoted >= 0) {
    const int unnoted = draw.unnoted < 0 ? -1 : earlier[draw.unnoted].id;
    penalise(team, logits + start, scores + start, width, notes, draw, unnoted);
    candidates.scores = scores + start;
  }

  const Scored own = best_in(team, candidates.scores, width), best = best_of(team, own);
  if (!isfinite(best.score)) {
    if (team.rank == 0) {
      chosen[row] = 0;
      outcomes[row].id = -1;
      outcomes[row].log_probability = best.id < width ? candidates.scores[best.id] : best.score;
    }
    return;
  }

  uint id = draw.given < 0 ? best.id : uint(draw.given);
  if (draw.given < 0 && draw.temperature > 0) {
    if (draw.top_k > 0)
      keep_top(team, candidates, lists + start, draw.top_k, own.score, best.score);
    id = drawn(team, candidates, draw, best.score);
  }
  if (team.rank == 0) chosen[row] = outcomes[row].id = int(id);
  if (draw.alternatives >= 0) {
    describe(team, logits + start, width, id, uint(draw.alternatives), outcomes[row]);
  }
}
