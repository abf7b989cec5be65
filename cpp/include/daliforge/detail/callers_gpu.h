// The GPU of one call on arrays: the stream of a `places.Gpu`, and the memory that it hands out.
#pragma once

#include <daliforge/detail/host_threads.h>
#include <daliforge/detail/memory.h>
#include <daliforge/detail/python_values.h>

#include <map>
#include <memory>
#include <vector>

namespace daliforge::detail {

// It is made and destroyed with the GIL, and used without.
class CallersGpu final : public Gpu {
 public:
  CallersGpu(py::handle place, int device)
      : place_(place),
        scope_(device),
        stream_(AsStream(py::getattr(place, DALIFORGE_NAME("stream")).cast<int64_t>())),
        capturing_(IsCapturing(stream_)) {
    const bool native = !py::getattr(place, DALIFORGE_NAME("tensor_type")).is_none();
    Require(native || !capturing_,
            "a CUDA graph can capture a call only on PyTorch's tensors and its current stream");
    if (!native || capturing_) return;
    // Work on one stream runs in order, so the next call there may reuse this memory at once.
    static auto &spares = *new std::map<std::pair<int, GpuStream>, std::vector<char *>>;
    if (spares.size() >= kMostStreams && !spares.count({device, stream_})) return;
    spares_ = &spares[{device, stream_}];
    if (spares_->empty())
      spares_->push_back(static_cast<char *>(Pointer(Allocate(device, kSpareBytes))));
    spare_ = spares_->back();
    spares_->pop_back();
  }

  ~CallersGpu() {
    if (spare_) spares_->push_back(spare_);
  }

  GpuStream stream() const override { return stream_; }
  Cpu &host() override { return HostThreads::Shared(); }
  bool capturing() const { return capturing_; }

  // What no library keeps for the queued work, and so must outlive it.
  std::vector<py::object> in_use;

 private:
  static constexpr size_t kSpareBytes = 1 << 16, kMostStreams = 256, kWorthPinning = 1 << 20;

  void *DeviceBytes(size_t bytes) override {
    if (spare_ && spare_used_ + bytes <= kSpareBytes) {
      return spare_ + std::exchange(spare_used_, spare_used_ + RoundUp<size_t>(bytes, 256));
    }
    py::gil_scoped_acquire gil;
    return Take(place_.attr("empty")(py::make_tuple(bytes), "uint8"),
                place_.attr("pooled").cast<bool>() ? pooled_ : in_use);
  }

  // The runtime has finished reading pageable memory when a copy from it returns, but a graph
  // reads it again at each replay.
  void *HostBytes(size_t bytes) override {
    if (capturing_) return OwnedByGraph(new char[bytes]);
    if (bytes >= kWorthPinning) {
      py::gil_scoped_acquire gil;
      if (const py::object made = place_.attr("pinned")(bytes); !made.is_none())
        return Take(made, in_use);
    }
    return host_.emplace_back(new char[bytes]).get();
  }

  static void *Take(const py::tuple &made, std::vector<py::object> &owners) {
    owners.push_back(made[0]);
    return Pointer(made[1].cast<int64_t>());
  }

  void *OwnedByGraph(char *bytes) const {
    DALIFORGE_GPU(StreamCaptureStatus) status;
    DALIFORGE_GPU(Graph_t) graph;
    DALIFORGE_GPU(UserObject_t) owner;
#if DALIFORGE_HIP || CUDART_VERSION < 12000
    CheckGpu(DALIFORGE_GPU(StreamGetCaptureInfo_v2)(stream_, &status, nullptr, &graph));
#else
    CheckGpu(cudaStreamGetCaptureInfo(stream_, &status, nullptr, &graph));
#endif
    const auto release = [](void *memory) { delete[] static_cast<char *>(memory); };
    CheckGpu(DALIFORGE_GPU(UserObjectCreate)(&owner, bytes, +release, 1,
                                             DALIFORGE_GPU(UserObjectNoDestructorSync)));
    CheckGpu(
        DALIFORGE_GPU(GraphRetainUserObject)(graph, owner, 1, DALIFORGE_GPU(GraphUserObjectMove)));
    return bytes;
  }

  py::handle place_;
  const DeviceScope scope_;
  const GpuStream stream_;
  const bool capturing_;
  std::vector<char *> *spares_ = nullptr;
  char *spare_ = nullptr;
  size_t spare_used_ = 0;
  std::vector<py::object> pooled_;
  std::vector<std::unique_ptr<char[]>> host_;
};

}  // namespace daliforge::detail
