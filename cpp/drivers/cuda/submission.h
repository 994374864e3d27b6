// Batches on the device's stream. It runs commands in order, so a barrier needs nothing more.
#pragma once

#include <mutex>

#include "drivers/cuda/blas.h"
#include "drivers/cuda/launcher.h"

namespace metalcore::driver::cuda {

class Queue {
 public:
  explicit Queue(Context& context) : context_(context), log_(context), launcher_(context, log_) {}
  ~Queue();

  std::unique_ptr<Submission> submit(const CommandList& list, SubmitOptions options);
  std::unique_ptr<driver::Graph> make_graph(const CommandList& list);
  void order(Stream other, bool leads);

 private:
  class Batch;

  /// The end of a batch. Brief ones share it, as an event costs nearly as much as a launch.
  struct Finish {
    Event event = nullptr;  ///< Recorded when enough share it, or when one is asked about.
    int batches = 0;        ///< That have it and are not destroyed.
    bool reached = false;
  };

  /// Joins the batch that was just queued to an end.
  std::shared_ptr<Finish> finish(bool brief);
  /// Records the end that brief batches are joining, if there is one.
  void close_finish();
  /// Records a pooled event, by default on our stream.
  Event record(bool timed, Stream stream = nullptr);
  /// The message for a failure that the device reported. With `mutex_` held.
  std::string blame(Result result);

  Context& context_;
  Log log_;
  Launcher launcher_;
  Blas blas_{context_};
  std::unique_ptr<Allocation>
      groups_;  ///< Where the counts of an indirect dispatch reach the host.

  std::recursive_mutex mutex_;
  std::shared_ptr<Finish> open_finish_;
  std::vector<Event> spare_events_[2];  ///< Untimed, and timed.
  std::vector<const CommandList*> unfinished_;
  std::string lost_;  ///< Why the context is lost; empty while it is not.

  // CUDA gives only differences between events, as floats. So the clock is carried forward in a
  // double, from the last event of one timed batch to the next.
  Event clock_event_ = nullptr;
  double clock_ = 0;
};

}  // namespace metalcore::driver::cuda
