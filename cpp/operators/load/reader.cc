#include "load/reader.h"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <system_error>
#include <utility>

namespace daliforge_ops::load {
namespace {

using Clock = std::chrono::steady_clock;

// Beyond this, only a batch that is awaited goes on.
constexpr size_t kMostBytesAhead = size_t{1} << 30;
constexpr int kMostWaitingThreads = 256;
constexpr int kBacklog = 3;  // With so many unfinished batches, all threads work.
constexpr int kSpins = 2000;
// A file that costs more microseconds waits until its batch is read, and the costliest goes first.
constexpr int64_t kCostly = 1000;
// A read that is quicker came from memory, and was work for a core.
constexpr double kCachedSeconds = 250e-6, kCachedSecondsPerByte = 1e-9;
constexpr double kLeastWorkSeconds = 20e-6;  // The system calls of a read that waited.
constexpr double kMemory = 1 - 1.0 / 512;    // What a mean keeps at each file.
// An idle thread keeps buffers of this size, or less of it where there are more threads than cores.
constexpr size_t kKeptBytesForCore = 32 << 20;

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Each holds a file open, and most of the process's descriptors are for the program.
int MostWaitingThreads() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::min<rlim_t>(kMostWaitingThreads, limit.rlim_cur / 4);
}

}  // namespace

class Queue {
 public:
  Queue(int cores, int device)
      : pool(std::make_shared<SlabPool>(device)),
        concurrency(cores),
        cores_(cores),
        most_threads_(std::max(cores, MostWaitingThreads())) {}

  // The lock is only ever held briefly, and sleeping for it would take a hundred times as long.
  std::unique_lock<std::mutex> Lock() {
    for (int i = 0; i < kSpins; i++) {
      if (mutex_.try_lock()) return {mutex_, std::adopt_lock};
    }
    return std::unique_lock(mutex_);
  }

  // Gives up the lock, and wakes or starts up to `most` threads if there is work for them. Each
  // rouses two more, so all are soon at work.
  void RouseAndUnlock(std::unique_lock<std::mutex> &lock, int most = 1) {
    size_t waiting = 0;
    const bool full = IsFull();
    for (const auto &one : readings) waiting += full && !one->awaited_ ? 0 : Startable(*one);
    int sleepers = 0;
    for (const int wanted = Wanted();
         most-- && size_t(waking_) < waiting && busy_ + waking_ < wanted; waking_++) {
      if (int(threads_.size()) > busy_ + waking_) {
        sleepers++;
      } else if (!StartThread()) {
        break;
      }
    }
    wakings_ += sleepers;
    lock.unlock();
    while (sleepers--) wake_.notify_one();
  }

  void Stop() {
    {
      const auto lock = Lock();
      while (!readings.empty()) Drop(*readings.front());
      stopping_ = true;
      wake_.notify_all();
    }
    for (std::thread &thread : threads_) thread.join();
  }

  void Drop(Reading &reading) {
    reading.cancelled_ = true;
    reading.next_ = reading.batch.samples.size();
    for (const auto &one : reading.costly_) bytes_unprepared_ -= one.file.size();
    reading.costly_.clear();
    RetireIfDone(reading);
  }

  const std::shared_ptr<SlabPool> pool;
  // Enough threads that `cores_` of them work while the others wait, and that wait in seconds.
  std::atomic<int> concurrency;
  std::atomic<double> latency = 0;
  // The lock is for all below, and for each Reading but its samples.
  std::deque<std::shared_ptr<Reading>> readings;

 private:
  bool StartThread() {
    try {
      threads_.emplace_back([this] { Serve(); });
      return true;
    } catch (const std::system_error &) {  // The process may have no more.
      if (threads_.empty()) throw;
      most_threads_ = threads_.size();
      return false;
    }
  }

  // While it keeps up, a few threads work steadily. If all woke for each batch, they would take
  // the cores from the caller, and waking them would cost as much as their work.
  int Wanted() const {
    const auto is_awaited = [](const auto &one) { return one->awaited_; };
    if (std::any_of(readings.begin(), readings.end(), is_awaited)) return concurrency;
    return DivideUp(concurrency * std::min<int>(readings.size(), kBacklog), kBacklog);
  }

  void Note(bool has_read, size_t bytes, double waited, double worked) {
    const double kept = has_read ? kMemory : 1;
    waited_ = waited_ * kept + waited;
    worked_ = worked_ * kept + std::max(worked, kLeastWorkSeconds);
    reads_ = reads_ * kept + has_read;
    bytes_read_ = bytes_read_ * kept + has_read * bytes;
    latency = waited_ / reads_;
    const bool is_noise = latency < kCachedSeconds / 2;
    concurrency = std::min<double>(cores_ * (is_noise ? 1 : 1 + waited_ / worked_), most_threads_);
  }

  bool IsFull() const {
    const double being_read = reads_ > 0 ? busy_ * bytes_read_ / reads_ : 0;
    return pool->bytes_taken() + bytes_unprepared_ + being_read > kMostBytesAhead;
  }

  // Threads beyond the cores' number read on, so that the storage is not idle meanwhile.
  size_t Startable(const Reading &reading) const {
    return reading.Unread() + (on_costly_ < cores_ ? reading.costly_.size() : 0);
  }

  std::shared_ptr<Reading> Choose() const {
    if (busy_ >= Wanted()) return nullptr;
    const std::shared_ptr<Reading> *earliest = nullptr;
    for (const auto &one : readings) {
      if (Startable(*one) && one->awaited_) return one;
      if (Startable(*one) && !earliest) earliest = &one;
    }
    return earliest && !IsFull() ? *earliest : nullptr;
  }

  void RetireIfDone(Reading &reading) {
    if (!reading.cancelled_ && !reading.IsDone()) return;
    reading.ready_ = !reading.cancelled_ && !reading.error_;
    reading.done_.notify_all();
    const auto is_it = [&](const auto &one) { return one.get() == &reading; };
    readings.erase(std::remove_if(readings.begin(), readings.end(), is_it), readings.end());
  }

  void Serve() {
    pthread_setname_np(pthread_self(), "daliforge-read");
    const sched_param none{};  // On waking, it is not to take the core of the training thread.
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &none);
    Buffer buffer, scratch;
    auto lock = Lock();
    while (!stopping_) {
      waking_--;
      while (const std::shared_ptr<Reading> reading = Choose()) {
        busy_++, reading->running_++;
        TakeTurn(*reading, lock, buffer, scratch);
        busy_--, reading->running_--;
        RetireIfDone(*reading);
      }
      for (Buffer *one : {&buffer, &scratch})
        one->ShrinkTo(kKeptBytesForCore * cores_ / std::max<size_t>(threads_.size(), cores_));
      wake_.wait(lock, [this] { return wakings_ || stopping_; });
      wakings_--;
    }
  }

  // Reads a file, prepares one, or both. It is called with the lock, and works without.
  void TakeTurn(Reading &reading, std::unique_lock<std::mutex> &lock, Buffer &buffer,
                Buffer &scratch) {
    const bool reads = reading.Unread() && (reading.costly_.empty() || !IsFull());
    on_costly_ += !reads;
    Reading::Costly turn{};
    if (reads) {
      turn.index = reading.next_++;
    } else {
      std::pop_heap(reading.costly_.begin(), reading.costly_.end());
      turn = std::move(reading.costly_.back());
      reading.costly_.pop_back();
      bytes_unprepared_ -= turn.file.size();
    }
    RouseAndUnlock(lock, 2);

    Clock::time_point start = Clock::now();
    Sample &sample = reading.batch.samples[turn.index];
    double waited = 0;
    std::exception_ptr error;
    try {
      thread_local bool is_prepared = false;
      if (!is_prepared) pool->PrepareThread(), is_prepared = true;
      start = Clock::now();
      if (reads) {
        turn.file = sample.source.Read(buffer);
        waited = SecondsSince(start);
        if (waited < kCachedSeconds + kCachedSecondsPerByte * turn.file.size()) waited = 0;
        turn.cost = reading.batch.CostOf(turn.file);
      }
      if (!reads || turn.cost < kCostly) reading.batch.Prepare(sample, turn.file, scratch);
    } catch (...) {
      error = std::current_exception();
    }
    const double worked = SecondsSince(start) - waited;
    if (!reads) std::swap(turn.buffer, buffer);

    lock = Lock();
    on_costly_ -= !reads;
    Note(reads, turn.file.size(), waited, worked);
    if (error && !reading.error_) reading.error_ = error;
    if (reads && turn.cost >= kCostly && !reading.cancelled_) {
      turn.buffer = std::exchange(buffer, {});
      bytes_unprepared_ += turn.file.size();
      reading.costly_.push_back(std::move(turn));
      std::push_heap(reading.costly_.begin(), reading.costly_.end());
    }
  }

  std::mutex mutex_;
  const int cores_;
  int most_threads_;
  std::vector<std::thread> threads_;
  std::condition_variable wake_;
  int busy_ = 0, on_costly_ = 0;
  int waking_ = 0, wakings_ = 0;  // threads that are about to work, and those of them that slept
  bool stopping_ = false;
  size_t bytes_unprepared_ = 0;
  double waited_ = 0, worked_ = 0, reads_ = 0, bytes_read_ = 0;  // sums over the recent files
};

Reading::Reading(std::shared_ptr<Queue> queue, std::vector<Sample> samples, Purpose purpose)
    : batch(std::move(samples), std::move(purpose), queue->pool), queue_(std::move(queue)) {}

bool Reading::Await(std::chrono::milliseconds patience) {
  auto lock = queue_->Lock();
  awaited_ = true;
  queue_->RouseAndUnlock(lock);
  lock = queue_->Lock();
  if (!done_.wait_for(lock, patience, [this] { return IsDone(); })) return false;
  if (error_) std::rethrow_exception(error_);
  return true;
}

void Reading::Cancel() {
  if (ready_) return;
  const auto in_memory = [](const Sample &one) { return one.source.path.empty(); };
  const bool borrows = std::any_of(batch.samples.begin(), batch.samples.end(), in_memory);
  auto lock = queue_->Lock();
  queue_->Drop(*this);
  while (borrows && running_) done_.wait_for(lock, std::chrono::seconds(1));
}

Reader::Reader(int cores, int device) : queue_(std::make_shared<Queue>(cores, device)) {}

Reader::~Reader() { queue_->Stop(); }

std::shared_ptr<Reading> Reader::Start(std::vector<Sample> samples, Purpose purpose) {
  daliforge::Require(!samples.empty(), "a batch needs a sample");
  auto reading = std::make_shared<Reading>(queue_, std::move(samples), std::move(purpose));
  auto lock = queue_->Lock();
  queue_->readings.push_back(reading);
  queue_->RouseAndUnlock(lock);
  return reading;
}

int Reader::Concurrency() const { return queue_->concurrency; }

double Reader::Latency() const { return queue_->latency; }

}  // namespace daliforge_ops::load
