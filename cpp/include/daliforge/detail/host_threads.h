// The threads on which a call on arrays prepares a batch for the GPU.
#pragma once

#include <daliforge/devices.h>
#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

namespace daliforge::detail {

class HostThreads final : public Cpu {
 public:
  // They last as long as the process. A forked child has none of them, and so starts its own.
  static HostThreads &Shared() {
    static std::atomic<HostThreads *> shared{nullptr};
    if (!shared || shared.load()->process_ != getpid()) shared = new HostThreads;
    return *shared;
  }

 private:
  static constexpr int kMostThreads = 16, kTasksForEach = 4;

  void Spread(int64_t count, Task task, const void *work) override {
    cpu_set_t cores;
    const int usable =
        sched_getaffinity(0, sizeof cores, &cores) ? kMostThreads : CPU_COUNT(&cores);
    const int helpers = Min<int64_t>(Min(usable, kMostThreads), count / kTasksForEach) - 1;
    const std::unique_lock<std::mutex> turn(turn_, std::try_to_lock);
    if (helpers < 1 || !turn) {
      for (int64_t i = 0; i < count; i++) task(work, i);
      return;
    }
    std::unique_lock<std::mutex> lock(mutex_);
    for (; started_ < helpers; started_++) std::thread([this] { Serve(); }).detach();
    task_ = task, work_ = work, count_ = count, next_ = 0, wanted_ = helpers;
    woken_.notify_all();
    Work(lock);
    wanted_ = 0;
    finished_.wait(lock, [&] { return working_ == 0; });
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

  void Serve() {
    for (std::unique_lock<std::mutex> lock(mutex_);; finished_.notify_one()) {
      woken_.wait(lock, [&] { return wanted_ > 0; });
      wanted_--;
      Work(lock);
    }
  }

  void Work(std::unique_lock<std::mutex> &lock) {
    std::exception_ptr error;
    working_++;
    lock.unlock();
    try {
      for (int64_t i = next_++; i < count_; i = next_++) task_(work_, i);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    working_--;
    if (error) error_ = error;
  }

  const pid_t process_ = getpid();
  std::mutex turn_, mutex_;
  std::condition_variable woken_, finished_;
  Task task_ = nullptr;
  const void *work_ = nullptr;
  int64_t count_ = 0;
  std::atomic<int64_t> next_{0};
  int started_ = 0, wanted_ = 0, working_ = 0;
  std::exception_ptr error_;
};

}  // namespace daliforge::detail
