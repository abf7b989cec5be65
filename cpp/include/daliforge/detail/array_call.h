// One call of an operator on arrays. The Python side, `_runtime.kit`, finds their addresses and
// owns all memory.
#pragma once

#include <daliforge/detail/instance.h>
#include <daliforge/detail/memory.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>

namespace daliforge::detail {

namespace py = pybind11;

using Integers = std::vector<int64_t>;

inline std::vector<const Definition *> &Published() {
  static std::vector<const Definition *> definitions;
  return definitions;
}

inline const Definition &Named(const std::string &name) {
  for (const Definition *definition : Published()) {
    if (name == definition->name) return *definition;
  }
  Refuse("this build has no operator %s: name its file in daliforge_add_operators()", name.c_str());
}

class CallingThread final : public Cpu {
  void Spread(int64_t count, Task task, const void *work) override {
    for (int64_t i = 0; i < count; i++) task(work, i);
  }
};

// Runs on the stream of a `places.Gpu`, in memory that it hands out.
class CallersGpu final : public Gpu {
 public:
  explicit CallersGpu(py::handle place)
      : place_(place), stream_(AsStream(place.attr("stream").cast<int64_t>())) {}

  GpuStream stream() const override { return stream_; }

 private:
  void *DeviceBytes(size_t bytes) override {
    py::gil_scoped_acquire gil;
    return Pointer(place_.attr("workspace")(bytes).cast<int64_t>());
  }

  // The runtime has finished reading pageable memory when a copy from it returns.
  void *HostBytes(size_t bytes) override { return host_.emplace_back(new char[bytes]).get(); }

  py::handle place_;
  GpuStream stream_;
  std::vector<std::unique_ptr<char[]>> host_;
};

// Calls use(numbers) with a Python list of numbers, in the kind that `field` holds.
template <class Use>
void WithNumbers(const Field &field, py::handle list, const Use &use) {
  if (field.type == DType::kFloat32) {
    const auto values = list.cast<std::vector<double>>();
    use(Numbers{DType::kFloat64, values.data(), static_cast<int64_t>(values.size())});
  } else {
    const auto values = list.cast<Integers>();
    use(Numbers{DType::kInt64, values.data(), static_cast<int64_t>(values.size())});
  }
}

class ArrayCall {
 public:
  // `constants` holds a string or a list of numbers for each argument that is given.
  ArrayCall(const std::string &name, const py::dict &constants)
      : definition_(Named(name)), instance_(definition_) {
    for (const int index : definition_.arguments) {
      const Field &field = definition_.field(index);
      if (!constants.contains(field.name)) continue;
      if (field.role == Role::kText) {
        instance_.SetText(index, constants[field.name].cast<std::string>());
      } else {
        WithNumbers(field, constants[field.name],
                    [&](Numbers n) { instance_.SetConstant(index, n); });
      }
    }
  }

  void *Prepare() { return instance_.Prepare(); }

  // `batch` is an `arrays.Batch`. Returns an array, or a list of arrays, for each output.
  py::list Run(py::handle batch, py::handle place) {
    count_ = batch.attr("size").cast<int64_t>();
    // An empty array still has a sample shape, from which that of the result follows.
    described_ = batch.attr("stacked").cast<bool>() ? Max<int64_t>(count_, 1) : count_;
    instance_.Begin(described_, batch.attr("types").cast<std::vector<std::string>>());
    size_t position = 0;
    for (const py::handle blocks : batch.attr("blocks"))
      SetInput(definition_.inputs.at(position++), blocks);
    SetArguments(batch.attr("per_sample"));
    if (definition_.random >= 0) {
      const int64_t seed = batch.attr("seed").cast<int64_t>();
      const Integers keys = batch.attr("keys").cast<Integers>();
      for (int64_t i = 0; i < count_; i++) instance_.SetKey(i, seed, keys.at(i));
    }
    {
      py::gil_scoped_release unlocked;
      instance_.Setup();
    }
    py::list outputs;
    for (const py::handle stack : batch.attr("stack_outputs")) {
      outputs.append(Allocate(definition_.outputs.at(outputs.size()), stack.cast<bool>(), place));
    }
    if (count_) Execute(place);
    return outputs;
  }

 private:
  // A block is samples of one shape: address, count, distance, then the shape and the strides.
  void SetInput(int index, py::handle blocks) {
    int64_t sample = 0;
    for (const py::handle item : blocks) {
      Integers block = item.cast<Integers>();
      const int64_t rank = (block.size() - 3) / 2, *shape = block.data() + 3;
      if (count_ == 0 && (instance_.field(index).traits & kOnHost)) {
        std::fill(block.begin() + 3, block.end(), 0);  // Setup may read it, and nothing is there.
      }
      for (int64_t i = 0; i < Max<int64_t>(block[1], 1) && sample < described_; i++) {
        instance_.SetInput(index, sample++,
                           {Pointer(block[0] + i * block[2]), {shape, rank}, shape + rank});
      }
    }
  }

  // `values` holds a flat list for each argument that differs between samples.
  void SetArguments(const py::dict &values) {
    for (const int index : definition_.arguments) {
      const Field &field = definition_.field(index);
      if (!values.contains(field.name)) continue;
      if (count_ == 0 && described_) {
        const Integers zeros(field.extent);
        instance_.SetArgument(index, 0, {DType::kInt64, zeros.data(), field.extent});
      }
      WithNumbers(field, values[field.name], [&](Numbers all) {
        Require(all.count == count_ * field.extent, "%s has the wrong length", field.name);
        for (int64_t i = 0; i < count_; i++) {
          const char *own =
              static_cast<const char *>(all.values) + i * field.extent * SizeOf(all.type);
          instance_.SetArgument(index, i, {all.type, own, field.extent});
        }
      });
    }
  }

  py::object Allocate(int index, bool stack, py::handle place) {
    bool uniform = stack && described_ > 0;
    for (int64_t i = 1; uniform && i < count_; i++) {
      const auto first = instance_.shape(index, 0), own = instance_.shape(index, i);
      uniform = std::equal(first.begin(), first.end(), own.begin(), own.end());
    }
    py::list arrays;
    for (int64_t i = 0; i < (uniform ? 1 : count_); i++) {
      const TensorBase &tensor = instance_.tensor(index, i);
      py::list shape;
      if (uniform) shape.append(count_);
      for (const int64_t side : instance_.shape(index, i)) shape.append(side);
      const py::tuple made = place.attr("empty")(py::tuple(shape), NameOf(tensor.type));
      const int64_t address = made[1].cast<int64_t>(), bytes = tensor.size * SizeOf(tensor.type);
      for (int64_t k = 0; k < (uniform ? count_ : 1); k++) {
        instance_.tensor(index, i + k).address = Pointer(address + k * bytes);
      }
      if (uniform) return made[0];
      arrays.append(made[0]);
    }
    return arrays;
  }

  void Execute(py::handle place) {
    const py::object device = place.attr("device");
    if (device.is_none()) {
      py::gil_scoped_release unlocked;
      CallingThread cpu;
      return instance_.Run(cpu);
    }
    Require(definition_.runs_on_gpu(), "%s runs only on the CPU", definition_.name);
    CallersGpu gpu(place);
    const int number = device.cast<int>();
    py::gil_scoped_release unlocked;
    const DeviceScope scope(number);
    instance_.Run(gpu);
  }

  const Definition &definition_;
  Instance instance_;
  int64_t count_ = 0, described_ = 0;
};

}  // namespace daliforge::detail
