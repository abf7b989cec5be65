// Reads and prepares the files of several batches at once, on threads of its own.
//
// No thread waits for another at the end of a batch, so a slow file holds up only itself. While
// reads wait for the storage, more threads start, until the cores have work again.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <thread>

#include "load/batch.h"

namespace daliforge_ops::load {

class Queue;

// A batch that the reader has been given.
class Reading {
 public:
  // Waits that long at most, and says whether all samples are prepared. From the first wait on, the
  // batch goes before all others. It throws what preparing a sample has thrown.
  bool Await(std::chrono::milliseconds patience);
  bool IsReady() const { return ready_; }
  // No further sample is started. Those in memory are no longer used when this returns.
  void Cancel();

  Batch batch;

  Reading(std::shared_ptr<Queue> queue, std::vector<Sample> samples, Purpose purpose);

 private:
  friend class Queue;

  // A file that has been read, and takes long to prepare.
  struct Costly {
    int64_t cost;
    size_t index;
    std::string_view file;
    Buffer buffer;

    bool operator<(const Costly &other) const { return cost < other.cost; }
  };

  size_t Unread() const { return batch.samples.size() - next_; }
  bool IsDone() const { return !running_ && !Unread() && costly_.empty(); }

  const std::shared_ptr<Queue> queue_;
  std::condition_variable done_;
  std::vector<Costly> costly_;  // a heap
  size_t next_ = 0;
  int running_ = 0;
  bool awaited_ = false, cancelled_ = false;
  std::exception_ptr error_;
  std::atomic<bool> ready_ = false;
};

class Reader {
 public:
  // It keeps `cores` threads busy. The memory is pinned for `device`, unless that is negative.
  Reader(int cores, int device);
  ~Reader();

  std::shared_ptr<Reading> Start(std::vector<Sample> samples, Purpose purpose);
  // How many files it wants to have under way at once.
  int Concurrency() const;
  // The mean seconds that a recent file waited for the storage.
  double Latency() const;

 private:
  const std::shared_ptr<Queue> queue_;
};

}  // namespace daliforge_ops::load
