// Fills an array of an operator's struct from a batch, checks it, and runs it.
#include <daliforge/detail/instance.h>

#include <cstring>

namespace daliforge::detail {
namespace {

template <class T>
T Load(Numbers numbers, int64_t index) {
  return static_cast<const T *>(numbers.values)[index];
}

float RealAt(const char *name, Numbers numbers, int64_t index) {
  if (numbers.type == DType::kFloat16) return Load<Half>(numbers, index);
  if (numbers.type == DType::kFloat32) return Load<float>(numbers, index);
  if (numbers.type == DType::kFloat64) return static_cast<float>(Load<double>(numbers, index));
  return static_cast<float>(IntegerAt(name, numbers, index));
}

// Converts `numbers` into the field's values. A single number stands for all of them.
void StoreArgument(const Field &field, char *sample, Numbers numbers) {
  reinterpret_cast<ArgumentBase *>(sample + field.base)->given = true;
  if (numbers.type == field.type && numbers.count == field.extent) {
    std::memcpy(sample + field.first, numbers.values, field.extent * SizeOf(field.type));
    return;
  }
  for (int i = 0; i < field.extent; i++) {
    const int64_t from = numbers.count == 1 ? 0 : i;
    void *to = sample + field.first + i * SizeOf(field.type);
    if (field.type == DType::kFloat32) {
      *static_cast<float *>(to) = RealAt(field.name, numbers, from);
      continue;
    }
    const int64_t value = IntegerAt(field.name, numbers, from);
    if (field.type == DType::kInt64) *static_cast<int64_t *>(to) = value;
    if (field.type == DType::kBool) *static_cast<bool *>(to) = value;
    if (field.type == DType::kInt32) {
      Require(value == static_cast<int>(value), "%s must fit a signed 32-bit integer, not %ld",
              field.name, value);
      *static_cast<int *>(to) = static_cast<int>(value);
    }
  }
}

// FNV-1a.
uint64_t HashOf(const char *name) {
  uint64_t hash = 0xcbf29ce484222325;
  while (*name) hash = (hash ^ static_cast<uint8_t>(*name++)) * 0x100000001b3;
  return hash;
}

}  // namespace

int64_t IntegerAt(const char *name, Numbers numbers, int64_t index) {
  switch (numbers.type) {
    case DType::kBool:
    case DType::kUint8:
      return Load<uint8_t>(numbers, index);
    case DType::kUint16:
      return Load<uint16_t>(numbers, index);
    case DType::kUint32:
      return Load<uint32_t>(numbers, index);
    case DType::kInt8:
      return Load<int8_t>(numbers, index);
    case DType::kInt16:
      return Load<int16_t>(numbers, index);
    case DType::kInt32:
      return Load<int32_t>(numbers, index);
    case DType::kInt64:
      return Load<int64_t>(numbers, index);
    default:
      throw WrongType(std::string(name) + " must be int32 or int64, not " + NameOf(numbers.type));
  }
}

Instance::Instance(const Definition &definition)
    : definition_(definition),
      variant_(&definition.variants[0]),
      states_(definition.variants.size()),
      stream_(HashOf(definition.name)) {
  for (const Variant &variant : definition.variants) constants_.push_back(variant.defaults);
}

void Instance::SetConstant(int index, Numbers numbers) {
  const Field &first = definition_.field(index);
  Require(numbers.count == first.extent || numbers.count == 1, "%s needs %d values, not %ld",
          first.name, first.extent, numbers.count);
  for (size_t v = 0; v < constants_.size(); v++) {
    char *sample = reinterpret_cast<char *>(constants_[v].data());
    StoreArgument(definition_.variants[v].fields[index], sample, numbers);
  }
}

void Instance::SetText(int index, const std::string &text) {
  Require(text.find('\0') == text.npos, "%s must not contain a NUL character", field(index).name);
  const char *kept = texts_.emplace_back(new std::string(text))->c_str();
  for (size_t v = 0; v < constants_.size(); v++) {
    char *sample = reinterpret_cast<char *>(constants_[v].data());
    const Field &own = definition_.variants[v].fields[index];
    std::memcpy(sample + own.first, &kept, sizeof kept);
    reinterpret_cast<ArgumentBase *>(sample + own.base)->given = true;
  }
}

void *Instance::Prepare() {
  const Functions &functions = variant_->functions;
  std::shared_ptr<void> &state = states_[chosen_];
  if (!state && functions.make_state) {
    state.reset(functions.make_state(constants_[chosen_].data()), functions.free_state);
  }
  return state.get();
}

// Each input narrows the variants down, and the first that leaves none is the one to blame.
void Instance::Choose(const std::vector<std::string> &types) {
  std::vector<bool> excluded(definition_.variants.size());
  for (size_t i = 0; i < types.size(); i++) {
    if (types[i].empty()) continue;
    const DType given = TypeNamed(types[i]);
    std::string allowed;
    bool fits = false;
    for (size_t v = 0; v < excluded.size(); v++) {
      if (excluded[v]) continue;
      const DType wanted = definition_.variants[v].fields[definition_.inputs[i]].type;
      const std::string name = wanted == DType::kUnknown ? "of a numeric type" : NameOf(wanted);
      if ((" " + allowed + " ").find(" " + name + " ") == allowed.npos) {
        allowed += allowed.empty() ? name : " or " + name;
      }
      excluded[v] = given == DType::kUnknown || (wanted != DType::kUnknown && wanted != given);
      fits |= !excluded[v];
    }
    if (!fits) {
      const std::string name = field(definition_.inputs[i]).name;
      throw WrongType(name + " must be " + allowed + ", not " + types[i]);
    }
  }
  chosen_ = 0;
  while (excluded[chosen_]) chosen_++;
  variant_ = &definition_.variants[chosen_];
}

void Instance::Begin(int64_t count, const std::vector<std::string> &types) {
  Choose(types);
  Prepare();
  count_ = count;
  size_ = variant_->functions.size;
  samples_.resize(DivideUp(count * size_, sizeof(Chunk)));
  if (count == 0) return;
  std::memcpy(&At<char>(0, 0), constants_[chosen_].data(), size_);
  for (const Field &one : variant_->fields) {
    if (one.role == Role::kOutput || one.role == Role::kScratch)
      At<TensorBase>(0, one.base).type = one.type;
  }
  for (size_t k = 0; k < types.size(); k++)
    tensor(definition_.inputs[k], 0).type = TypeNamed(types[k]);
  for (int64_t i = 1; i < count; i++) std::memcpy(&At<char>(i, 0), &At<char>(0, 0), size_);
}

void Instance::SetInput(int index, int64_t sample, const View &view) {
  const Field &own = field(index);
  const int rank = static_cast<int>(view.shape.size);
  if (own.extent == kAnyRank ? rank > kMaxRank : rank != own.extent) {
    const bool any = own.extent == kAnyRank;
    Refuse("%s must have %s%d dimension%s, not %d", own.name, any ? "at most " : "",
           any ? kMaxRank : own.extent, own.extent == 1 ? "" : "s", rank);
  }
  TensorBase &input = tensor(index, sample);
  const int shift = __builtin_ctz(SizeOf(input.type));
  int64_t *sides = &At<int64_t>(sample, own.first), *strides = &At<int64_t>(sample, own.second);
  int64_t size = 1, offsets = reinterpret_cast<int64_t>(view.address);
  for (int axis = rank - 1; axis >= 0; axis--) {
    const int64_t side = sides[axis] = view.shape[axis];
    strides[axis] = size;
    if (view.strides && side > 1) {  // A dimension of one may have any stride at all.
      offsets |= view.strides[axis];
      strides[axis] = view.strides[axis] >> shift;
      input.dense &= strides[axis] == size;
    }
    size *= side;
  }
  if (offsets & ((1 << shift) - 1))
    Refuse("%s is not aligned to its element type: pass a copy", own.name);
  input.size = size;
  input.address = const_cast<void *>(view.address);
  input.rank = rank;
  input.given = true;
  input.layout = view.layout;
}

void Instance::SetArgument(int index, int64_t sample, Numbers numbers) {
  const Field &own = field(index);
  if (numbers.count != own.extent) {
    const std::string wanted =
        own.extent == 1 ? "one value" : std::to_string(own.extent) + " values";
    Refuse("%s must hold %s for each sample, not %ld", own.name, wanted.c_str(), numbers.count);
  }
  StoreArgument(own, &At<char>(sample, 0), numbers);
}

void Instance::SetKey(int64_t sample, int64_t seed, int64_t key) {
  Random &random = At<Random>(sample, field(definition_.random).base);
  random.seed = seed;
  random.key = key;
  random.generator = Generator(stream_, seed, key);
}

void Instance::SetupSample(int64_t sample) {
  const int first = definition_.inputs[0];
  const auto setup = variant_->functions.setup;
  if (setup) setup(&At<char>(sample, 0), states_[chosen_].get());
  for (const int index : definition_.outputs) {
    const Field &own = field(index);
    TensorBase &output = tensor(index, sample);
    if (!setup) {
      SetShape(output, own.extent, &At<int64_t>(sample, own.first),
               &At<int64_t>(sample, own.second), shape(first, sample));
    }
    if (!output.given) Refuse("Setup must give the output %s a shape, with Resize", own.name);
    if (output.type == DType::kUnknown) Refuse("Setup must give the output %s a type", own.name);
    if (output.type != (own.type == DType::kUnknown ? tensor(index, 0).type : own.type)) {
      Refuse("Setup must not vary the type of the output %s", own.name);
    }
    if (output.layout.empty() && output.rank == tensor(first, sample).rank) {
      output.layout = tensor(first, sample).layout;
    }
  }
}

void Instance::Setup() {
  for (int64_t sample = 0; sample < count_; sample++) {
    try {
      SetupSample(sample);
    } catch (const std::invalid_argument &error) {
      if (count_ == 1) throw;
      Refuse("%s (sample %ld)", error.what(), sample);
    }
  }
}

// Returns the bytes that are needed. With null, it only measures.
size_t Instance::PlaceScratch(char *memory) {
  size_t bytes = 0;
  for (const Field &one : variant_->fields) {
    if (one.role != Role::kScratch) continue;
    for (int64_t sample = 0; sample < count_; sample++) {
      TensorBase &scratch = At<TensorBase>(sample, one.base);
      if (memory) scratch.address = memory + bytes;
      bytes += RoundUp<size_t>(scratch.size * SizeOf(scratch.type), sizeof(Chunk));
    }
  }
  return bytes;
}

void Instance::Run(Cpu &cpu) {
  if (count_ == 0) return;
  const std::unique_ptr<char[]> scratch(new char[PlaceScratch(nullptr)]);
  PlaceScratch(scratch.get());
  variant_->functions.run_cpu(samples_.data(), count_, cpu, states_[chosen_].get());
}

void Instance::Run(Gpu &gpu) {
  if (count_ == 0) return;
  if (const size_t bytes = PlaceScratch(nullptr)) PlaceScratch(gpu.Scratch<char>(bytes));
  variant_->functions.run_gpu(samples_.data(), count_, gpu, states_[chosen_].get());
  CheckGpu(DALIFORGE_GPU(GetLastError)());
}

}  // namespace daliforge::detail
