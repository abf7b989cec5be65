// The private module behind daliforge_ops._arrays, which finds the addresses and owns the memory.
// It registers no types, so any number of variants and projects can be loaded side by side.
#include "bindings/inputs.h"
// The rest needs the casters of the standard containers.
#include "bindings/dlpack.h"
#include "bindings/draws.h"
#include "kernels/cpu/run.h"
#include "kernels/gpu/runtime.h"

namespace daliforge_ops {
namespace {

void *Pointer(int64_t address) { return reinterpret_cast<void *>(address); }

// Runs on the stream of a daliforge_ops._arrays.places.Gpu, in memory that it hands out.
class CallerContext final : public GpuContext {
 public:
  explicit CallerContext(py::handle gpu)
      : gpu_(gpu), stream_(Pointer(gpu.attr("stream").cast<int64_t>())) {}

  void *stream() const override { return stream_; }

  uint8_t *DeviceMemory(size_t bytes) override {
    py::gil_scoped_acquire gil;
    return static_cast<uint8_t *>(Pointer(gpu_.attr("workspace")(bytes).cast<int64_t>()));
  }

  // The runtime has finished reading pageable memory when a copy from it returns.
  uint8_t *HostMemory(size_t bytes) override {
    host_.reset(new uint8_t[bytes]);
    return host_.get();
  }

 private:
  py::handle gpu_;
  void *stream_;
  std::unique_ptr<uint8_t[]> host_;
};

// `gpu` is None for the CPU.
void Run(const Job &job, py::handle gpu) {
  if (gpu.is_none()) {
    py::gil_scoped_release unlocked;
    for (size_t i = 0; i < job.size(); i++) job.RunOnCpu(i);
    return;
  }
  CallerContext context(gpu);
  const int device = gpu.attr("device").cast<int>();
  py::gil_scoped_release unlocked;
  const gpu::DeviceScope scope(device);
  job.RunOnGpu(context);
}

template <class Recipe>
void RunRecipe(const py::dict &values, const py::list &blocks, int64_t seed, Integers keys,
               py::handle gpu) {
  Run(MakeJob(Recipe(DictArguments(values)), BatchOf(blocks, seed, std::move(keys))), gpu);
}

void Apply(const py::dict &values, const py::list &blocks, const py::list &steps, py::handle gpu) {
  const DictArguments arguments(values);
  const auto filter =
      static_cast<Filter>(arguments.Choice("interpolation", {"bilinear", "bicubic"}));
  const std::vector<Clip> clips = ClipsOf(blocks);
  RequireOneEach("steps", steps.size(), clips.size());
  AugmentJob job(Format{}, arguments.GetFill());
  for (size_t i = 0; i < clips.size(); i++) AddClip(job, clips[i], DrawOf(steps[i], filter));
  Run(job, gpu);
}

void Mix(const py::dict &values, const py::list &blocks, int64_t seed, Integers keys,
         const Integers &classes, int64_t targets, py::handle gpu) {
  const MixRecipe recipe{DictArguments(values)};
  const Batch batch = BatchOf(blocks, seed, std::move(keys));
  RequireOneEach("labels", classes.size(), batch.clips.size());
  Labels labels;
  for (size_t i = 0; i < classes.size(); i++) {
    labels.classes.push_back(recipe.CheckedLabel(classes[i]));
    labels.outputs.push_back(static_cast<float *>(Pointer(targets)) +
                             i * recipe.smoothing().classes);
  }
  Run(MakeJob(recipe, batch, labels, {}), gpu);
}

int64_t Allocate(int device, size_t bytes) {
  const gpu::DeviceScope scope(device);
  void *memory = nullptr;
  gpu::Check(gpu::Allocate(&memory, bytes));
  return reinterpret_cast<int64_t>(memory);
}

void Free(int device, int64_t address) {
  const gpu::DeviceScope scope(device);
  gpu::Check(gpu::Free(Pointer(address)));
}

void CopyAndWait(int device, int64_t to, int64_t from, size_t bytes, bool to_device,
                 int64_t stream) {
  const gpu::DeviceScope scope(device);
  gpu::Check(to_device ? gpu::CopyToDevice(Pointer(to), Pointer(from), bytes, Pointer(stream))
                       : gpu::CopyToHost(Pointer(to), Pointer(from), bytes, Pointer(stream)));
  gpu::Check(gpu::Synchronize(Pointer(stream)));
}

void Await(int device, int64_t waiter, int64_t producer) {
  const gpu::DeviceScope scope(device);
  gpu::Check(gpu::Await(Pointer(waiter), Pointer(producer)));
}

}  // namespace

PYBIND11_MODULE(_native, m) {
  const py::call_guard<py::gil_scoped_release> unlocked;
  m.def("augment", RunRecipe<AugmentRecipe>);
  m.def("resize", RunRecipe<ResizeRecipe>);
  m.def("apply", Apply);
  m.def("mix", Mix);
  m.def("draws", Draws);
  m.def("check_size",
        [](int64_t height, int64_t width) { CheckedImageSize(height, width, kChannels); });
  m.def("allocate", Allocate, unlocked);
  m.def("free", Free, unlocked);
  m.def("copy_and_wait", CopyAndWait, unlocked);
  m.def("await_stream", Await, unlocked);
  m.def("read_dlpack", dlpack::Read);
  m.def("lend_dlpack", dlpack::Lend);
  m.attr("DLPACK_GPU") = dlpack::kGpu;

  m.attr("USES_AVX2") = cpu::UsesAvx2();
}

}  // namespace daliforge_ops
