// What an operator gets from its caller when it runs a batch or a sample itself.
#pragma once

#include <daliforge/gpu_api.h>
#include <daliforge/threads.h>

#include <type_traits>

namespace daliforge {

// DALI's thread pool in a pipeline, and the calling thread on arrays.
class Cpu {
 public:
  // Calls work(i) for each i in [0, count), in any order, and returns when all calls have.
  template <class Work>
  void ForEach(int64_t count, const Work &work) {
    Spread(count, [](const void *w, int64_t i) { (*static_cast<const Work *>(w))(i); }, &work);
  }

 protected:
  using Task = void (*)(const void *work, int64_t index);
  virtual void Spread(int64_t count, Task task, const void *work) = 0;
  ~Cpu() = default;
};

namespace detail {
class CallingThread final : public Cpu {
  void Spread(int64_t count, Task task, const void *work) override {
    for (int64_t i = 0; i < count; i++) task(work, i);
  }
};
}  // namespace detail

// A stream of the current device, and memory that stays valid until the work queued on it is done.
class Gpu {
 public:
  virtual GpuStream stream() const = 0;

  // Threads for preparing a batch on the host. In a pipeline, that is only the calling one.
  virtual Cpu &host() = 0;

  // Device memory with no set content, aligned to 256 bytes.
  template <class T = uint8_t>
  T *Scratch(size_t count) {
    return static_cast<T *>(DeviceBytes(count * sizeof(T)));
  }

  // Host memory to fill and then copy to the device, aligned to 16 bytes. It is pinned where
  // that pays. A kernel must not read it.
  template <class T = uint8_t>
  T *Staging(size_t count) {
    return static_cast<T *>(HostBytes(count * sizeof(T)));
  }

  // Queues a copy from memory that Staging returned.
  void Copy(void *device, const void *staged, size_t bytes);
  void Zero(void *device, size_t bytes);
  // Waits for the queued work, and copies to the host. A CUDA graph cannot capture that.
  void Download(void *host, const void *device, size_t bytes);

  // A copy of `values` in device memory. The originals may be freed as soon as this returns.
  template <class T>
  T *Upload(Span<T> values) {
    static_assert(std::is_trivially_copyable_v<T>, "daliforge: Upload copies plain bytes");
    return static_cast<T *>(UploadBytes(values.data, values.size * sizeof(T)));
  }

 protected:
  virtual void *DeviceBytes(size_t bytes) = 0;
  virtual void *HostBytes(size_t bytes) = 0;
  ~Gpu() = default;

 private:
  void *UploadBytes(const void *values, size_t bytes);
};

}  // namespace daliforge
