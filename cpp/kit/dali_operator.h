// The DALI operator that runs any declared one.
#pragma once

#include <cinttypes>
#include <cstdio>
#include <sstream>

#include "dali_support.h"

namespace daliforge::detail {

// Moves a workspace's inputs, arguments and outputs to and from an Instance.
class Adapter {
 public:
  // What a checkpoint of a random operator holds.
  struct Position {
    int64_t seed, next_key;
  };

  Adapter(const Definition &definition, const dali::OpSpec &spec)
      : definition_(definition), spec_(spec), instance_(definition) {
    for (const int index : definition.arguments) {
      if (spec.HasArgument(definition.field(index).name)) ReadConstant(index);
      if (spec.HasTensorArgument(definition.field(index).name)) per_sample_.push_back(index);
    }
    if (is_random() && spec.HasArgument("key")) Refuse("key must be a node, not a constant");
    if (is_random()) position.seed = spec.GetArgument<int64_t>("seed");
    instance_.Prepare();
  }

  bool is_random() const { return definition_.random >= 0; }

  void Setup(std::vector<dali::OutputDesc> &outputs, const dali::Workspace &ws) {
    count_ = ws.GetInputBatchSize(0);
    std::vector<std::string> types(ws.NumInput());
    ForEachInput(ws, [&](int i, const auto &list) {
      const DType type = FromDali(list.type());
      types[i] = type == DType::kUnknown ? std::string(list.type_info().name()) : NameOf(type);
    });
    instance_.Begin(count_, types);
    ForEachInput(ws, [&](int i, const auto &list) {
      const Layout layout = list.sample_dim() > kMaxRank ? "" : list.GetLayout().c_str();
      const dali::TensorListShape<> &shapes = list.shape();
      const int64_t rank = shapes.sample_dim(), *sides = shapes.shapes.data();
      for (int sample = 0; sample < count_; sample++, sides += rank) {
        instance_.SetInput(definition_.inputs[i], sample,
                           {list.raw_tensor(sample), {sides, rank}, nullptr, layout});
      }
    });
    for (const int index : per_sample_) {
      const auto &list = PerSampleArgument(ws, definition_.field(index).name);
      const DType type = FromDali(list.type());
      const dali::TensorListShape<> &shapes = list.shape();
      for (int sample = 0; sample < count_; sample++) {
        instance_.SetArgument(index, sample,
                              {type, list.raw_tensor(sample), shapes.tensor_size(sample)});
      }
    }
    if (is_random() && count_) SetKeys(ws);
    instance_.Setup();
    outputs.clear();
    for (const int index : definition_.outputs)
      outputs.push_back(Describe(index, ws, instance_.IsBounded(index)));
  }

  template <class Backend, class Device>
  void Run(dali::Workspace &ws, Device &&device) {
    Bind<Backend>(ws, /*bounded=*/false);
    instance_.Run(device);
    Bind<Backend>(ws, /*bounded=*/true);
    instance_.CopyKept(device);
    if (!spec_.HasTensorArgument("key")) position.next_key += count_;
  }

  Position position{};

 private:
  template <class Backend>
  void Bind(dali::Workspace &ws, bool bounded) {
    for (size_t i = 0; count_ && i < definition_.outputs.size(); i++) {
      const int index = definition_.outputs[i];
      if (instance_.IsBounded(index) != bounded) continue;
      auto &list = ws.Output<Backend>(i);
      if (bounded) list.Resize(Describe(index, ws).shape, list.type());
      list.SetLayout(instance_.tensor(index, 0).layout.c_str());
      for (int sample = 0; sample < count_; sample++) {
        instance_.tensor(index, sample).address = list.raw_mutable_tensor(sample);
      }
    }
  }

  void ReadConstant(int index) {
    const Field &field = definition_.field(index);
    const auto set = [&](const auto *values, size_t count) {
      using Value = std::decay_t<decltype(*values)>;
      instance_.SetConstant(index, {kDTypeOf<Value>, values, static_cast<int64_t>(count)});
    };
    const auto one = [&](auto value) { set(&value, 1); };
    const auto several = [&](const auto &values) { set(values.data(), values.size()); };
    const bool single = field.extent == 1 && !(field.traits & kList);
    if (field.role == Role::kText) {
      instance_.SetText(index, spec_.GetArgument<std::string>(field.name));
    } else if (field.traits & kNamesType) {
      instance_.SetText(index, NameOf(FromDali(spec_.GetArgument<DaliType>(field.name))));
    } else if (field.type == DType::kFloat64 && spec_.HasArgument(ExactName(field))) {
      std::istringstream words(spec_.GetArgument<std::string>(ExactName(field)));
      std::vector<double> values;
      for (uint64_t bits; words >> std::hex >> bits;) values.push_back(BitCast<double>(bits));
      several(values);
    } else if (field.type == DType::kBool) {
      one(spec_.GetArgument<bool>(field.name));
    } else if (field.type == DType::kFloat32 || field.type == DType::kFloat64) {
      !single ? several(spec_.GetRepeatedArgument<float>(field.name))
              : one(spec_.GetArgument<float>(field.name));
    } else {
      !single ? several(spec_.GetRepeatedArgument<int>(field.name))
              : one(spec_.GetArgument<int64_t>(field.name));
    }
  }

  // An empty batch has no type or shape worth checking.
  template <class Visit>
  void ForEachInput(const dali::Workspace &ws, const Visit &visit) const {
    for (int i = 0; count_ && i < ws.NumInput(); i++) {
      ws.InputIsType<CPUBackend>(i) ? visit(i, ws.Input<CPUBackend>(i))
                                    : visit(i, ws.Input<GPUBackend>(i));
    }
  }

  const dali::TensorList<CPUBackend> &PerSampleArgument(const dali::Workspace &ws,
                                                        const char *name) const {
    const auto &list = ws.ArgumentInput(name);
    Require(list.num_samples() == count_, "%s needs one entry for each of %d samples, not %d", name,
            count_, list.num_samples());
    return list;
  }

  void SetKeys(const dali::Workspace &ws) {
    Position start = position;
    // Dynamic mode passes a fresh state with each call, in place of a seed.
    if (spec_.HasTensorArgument("_random_state")) {
      const Numbers state = NumbersOf(ws.ArgumentInput("_random_state"), 0);
      start = {};
      for (int64_t i = 0; i < state.count; i++) {
        start.seed = Generator(0, start.seed, IntegerAt("the random state", state, i)).Bits();
      }
    }
    const auto *keys = spec_.HasTensorArgument("key") ? &PerSampleArgument(ws, "key") : nullptr;
    for (int sample = 0; sample < count_; sample++) {
      int64_t key = start.next_key + sample;
      if (keys) {
        const Numbers given = NumbersOf(*keys, sample);
        Require(given.count == 1, "key must hold one value for each sample, not %ld", given.count);
        key = IntegerAt("key", given, 0);
      }
      instance_.SetKey(sample, start.seed, key);
    }
  }

  // With `empty`, it has no rows yet.
  dali::OutputDesc Describe(int index, const dali::Workspace &ws, bool empty = false) {
    const Field &field = instance_.field(index);
    if (count_ == 0) {
      const int rank = field.extent == kAnyRank ? ws.GetInputDim(0) : field.extent;
      return {dali::TensorListShape<>(0, Max(rank, 0)),
              ToDali(field.type == DType::kUnknown ? DType::kUint8 : field.type)};
    }
    const TensorBase &first = instance_.tensor(index, 0);
    dali::TensorListShape<> shapes(count_, first.rank);
    int64_t *sides = shapes.shapes.data();
    for (int sample = 0; sample < count_; sample++) {
      const Span<const int64_t> shape = instance_.shape(index, sample);
      if (shape.size != first.rank)
        Refuse("Setup must not vary the rank of the output %s", field.name);
      for (const int64_t side : shape) *sides++ = side;
      if (empty) sides[-shape.size] = 0;
    }
    return {std::move(shapes), ToDali(first.type)};
  }

  const Definition &definition_;
  const dali::OpSpec &spec_;
  Instance instance_;
  std::vector<int> per_sample_;  // the arguments that are given as nodes
  int count_ = 0;
};

template <class Backend>
class KitOperator final : public dali::Operator<Backend> {
 public:
  KitOperator(const Definition &definition, const dali::OpSpec &spec)
      : dali::Operator<Backend>(spec), adapter_(definition, this->spec_) {}

  DALIFORGE_CAN_INFER_OUTPUTS

  bool SetupImpl(std::vector<dali::OutputDesc> &outputs, const dali::Workspace &ws) override {
    IgnoreOthersCapturesOnce(this->spec_.template GetArgument<int>("device_id"));
    adapter_.Setup(outputs, ws);
    return true;
  }

  // A mixed operator overrides Run in the earlier releases, and RunImpl in the later ones.
  void RunImpl(dali::Workspace &ws) {
    if constexpr (std::is_same_v<Backend, CPUBackend>) {
      adapter_.Run<CPUBackend>(ws, PoolCpu(ws));
    } else {
      adapter_.Run<GPUBackend>(ws, PoolGpu(ws.stream()));
    }
  }
#if DALIFORGE_DALI_VERSION < 15300
  void Run(dali::Workspace &ws) override {
    if constexpr (std::is_same_v<Backend, MixedBackend>) {
      RunImpl(ws);
    } else {
      dali::Operator<Backend>::Run(ws);
    }
  }
#endif

#if DALIFORGE_HAS_CHECKPOINTS
  void SaveState(dali::OpCheckpoint &checkpoint, dali::AccessOrder) override {
    checkpoint.MutableCheckpointState() = adapter_.position;
  }

  void RestoreState(const dali::OpCheckpoint &checkpoint) override {
    adapter_.position = checkpoint.CheckpointState<Position>();
  }

  std::string SerializeCheckpoint(const dali::OpCheckpoint &checkpoint) const override {
    if (!adapter_.is_random()) return {};
    const Position &position = checkpoint.CheckpointState<Position>();
    char text[96];
    std::snprintf(text, sizeof text, kStateFormat, 1, position.seed, position.next_key);
    return text;
  }

  void DeserializeCheckpoint(dali::OpCheckpoint &checkpoint,
                             const std::string &text) const override {
    int format = 0;
    Position position{};
    const int read =
        std::sscanf(text.c_str(), kStateFormat, &format, &position.seed, &position.next_key);
    Require(adapter_.is_random() ? read == 3 && format == 1 : text.empty(),
            "this checkpoint is of another pipeline, or of a later version: '%.80s'", text.c_str());
    checkpoint.MutableCheckpointState() = position;
  }
#endif

 private:
  using Position = Adapter::Position;
  static constexpr char kStateFormat[] =
      "{\"format\": %d, \"seed\": %" PRId64 ", \"next_key\": %" PRId64 "}";

  Adapter adapter_;
};

}  // namespace daliforge::detail
