// Fills an array of an operator's struct from a batch, and checks it.
#include <daliforge/detail/instance.h>

#include <cstring>

namespace daliforge::detail {
namespace {

template <class T>
T Load(Numbers numbers, int64_t index) {
  return static_cast<const T *>(numbers.values)[index];
}

double RealAt(const char *name, Numbers numbers, int64_t index) {
  if (numbers.type == DType::kFloat16) return Load<Half>(numbers, index);
  if (numbers.type == DType::kFloat32) return Load<float>(numbers, index);
  if (numbers.type == DType::kFloat64) return Load<double>(numbers, index);
  return static_cast<double>(IntegerAt(name, numbers, index));
}

// Converts `numbers` into the field's values. A single number stands for all of them.
void StoreArgument(const Field &field, char *sample, Numbers numbers) {
  reinterpret_cast<ArgumentBase *>(sample + field.base)->given = true;
  const int count = field.traits & kList ? numbers.count : field.extent;
  if (field.traits & kList) *reinterpret_cast<int *>(sample + field.second) = count;
  if (numbers.type == field.type && numbers.count == count && count) {
    std::memcpy(sample + field.first, numbers.values, count * SizeOf(field.type));
    return;
  }
  for (int i = 0; i < count; i++) {
    const int64_t from = numbers.count == 1 ? 0 : i;
    void *to = sample + field.first + i * SizeOf(field.type);
    if (field.type == DType::kFloat32 || field.type == DType::kFloat64) {
      const double real = RealAt(field.name, numbers, from);
      if (field.type == DType::kFloat32) *static_cast<float *>(to) = static_cast<float>(real);
      if (field.type == DType::kFloat64) *static_cast<double *>(to) = real;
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

bool Fits(const std::string &given, DType wanted) {
  return given.empty() ||
         (wanted == DType::kUnknown ? TypeNamed(given) != wanted : given == NameOf(wanted));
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
      throw WrongType(Printed("%s must be int32 or int64, not %s", name, NameOf(numbers.type)));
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
  const bool list = first.traits & kList;
  if (list ? numbers.count > first.extent : numbers.count != first.extent && numbers.count != 1) {
    Refuse("%s %s %d values, not %ld", first.name, list ? "takes at most" : "needs", first.extent,
           numbers.count);
  }
  for (size_t v = 0; v < constants_.size(); v++) {
    char *sample = reinterpret_cast<char *>(constants_[v].data());
    StoreArgument(definition_.variants[v].fields[index], sample, numbers);
  }
}

void Instance::SetText(int index, std::string_view text) {
  Require(text.find('\0') == text.npos, "%s must not contain a NUL character", field(index).name);
  const char *kept = texts_.emplace_front(text).c_str();
  const bool names_type = field(index).traits & kNamesType;
  const DType type = names_type ? TypeNamed(text) : DType::kUnknown;
  if (names_type && type == DType::kUnknown)
    Refuse("%s %s is not supported", field(index).name, kept);
  for (size_t v = 0; v < constants_.size(); v++) {
    char *sample = reinterpret_cast<char *>(constants_[v].data());
    const Field &own = definition_.variants[v].fields[index];
    names_type ? std::memcpy(sample + own.first, &type, sizeof type)
               : std::memcpy(sample + own.first, &kept, sizeof kept);
    reinterpret_cast<ArgumentBase *>(sample + own.base)->given = true;
  }
}

void Instance::SetUnknown(int index) { unknown_.push_back(index); }

void *Instance::Prepare() {
  const Functions &functions = variant_->functions;
  std::shared_ptr<void> &state = states_[chosen_];
  if (!state && functions.make_state) {
    state.reset(functions.make_state(constants_[chosen_].data()), functions.free_state);
  }
  return state.get();
}

bool Instance::Draws() {
  const auto draws = variant_->functions.draws;
  return definition_.random >= 0 && (!draws || draws(Prepare()));
}

// Each input narrows the variants down, and the first that leaves none is the one to blame.
void Instance::Choose(const std::vector<std::string> &types) {
  // The usual case, in which some variant fits, builds no message.
  for (chosen_ = 0; chosen_ < definition_.variants.size(); chosen_++) {
    variant_ = &definition_.variants[chosen_];
    bool fits = true;
    for (size_t i = 0; i < types.size(); i++)
      fits &= Fits(types[i], field(definition_.inputs[i]).type);
    if (fits) return;
  }
  chosen_ = 0;
  std::vector<char> excluded(definition_.variants.size());
  for (size_t i = 0; i < types.size(); i++) {
    std::string allowed;
    unsigned listed = 0;  // a bit for each type
    bool fits = false;
    for (size_t v = 0; v < excluded.size(); v++) {
      if (excluded[v]) continue;
      const DType wanted = definition_.variants[v].fields[definition_.inputs[i]].type;
      const char *name = wanted == DType::kUnknown ? "of a numeric type" : NameOf(wanted);
      if (!(listed >> int(wanted) & 1)) allowed += Printed(listed ? " or %s" : "%s", name);
      listed |= 1 << int(wanted);
      excluded[v] = !Fits(types[i], wanted);
      fits |= !excluded[v];
    }
    if (!fits) {
      throw WrongType(Printed("%s must be %s, not %s", field(definition_.inputs[i]).name,
                              allowed.c_str(), types[i].c_str()));
    }
  }
}

void Instance::Begin(int64_t count, const std::vector<std::string> &types) {
  Choose(types);
  Prepare();
  count_ = count;
  size_ = variant_->functions.size;
  samples_.resize(DivideUp(count * size_, sizeof(Chunk)));
  if (count == 0) return;
  std::memcpy(&At<char>(0, 0), constants_[chosen_].data(), size_);
  for (size_t k = 0; k < types.size(); k++)
    tensor(definition_.inputs[k], 0).type = TypeNamed(types[k]);
  DType chosen = DType::kUnknown;  // for the outputs whose type is void
  for (const Field &one : variant_->fields) {
    if (!(one.traits & kNamesType) || chosen != DType::kUnknown) continue;
    const bool given = At<ArgumentBase>(0, one.base).given;
    chosen = given ? At<DType>(0, one.first) : tensor(definition_.inputs[0], 0).type;
  }
  for (const Field &one : variant_->fields) {
    if (one.role != Role::kOutput && one.role != Role::kScratch) continue;
    At<TensorBase>(0, one.base).type =
        one.role == Role::kOutput && one.type == DType::kUnknown ? chosen : one.type;
  }
  for (const int index : unknown_)
    At<ArgumentBase>(0, field(index).base) = {field(index).name, true, Lock::kData};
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
    const std::string wanted = own.extent == 1 ? "one value" : Printed("%d values", own.extent);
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

void Instance::LockRandom() {
  for (int64_t i = 0; i < count_; i++)
    At<Random>(i, field(definition_.random).base).lock = Lock::kData;
}

void Instance::LockTensors(int64_t sample, Lock elements, Lock host_inputs) {
  for (const Field &one : variant_->fields) {
    if (one.role > Role::kScratch) continue;
    At<TensorBase>(sample, one.base).lock = one.traits & kOnHost ? host_inputs : elements;
  }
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
    if (extras(index, sample).bounded != extras(index, 0).bounded) {
      Refuse("Setup must use ResizeAtMost on the output %s for all samples or for none", own.name);
    }
    if (output.layout.empty() && output.rank == tensor(first, sample).rank) {
      output.layout = tensor(first, sample).layout;
    }
  }
}

void Instance::Setup(bool shapes_only) {
  for (int64_t sample = 0; sample < count_; sample++) {
    try {
      LockTensors(sample, Lock::kElements, shapes_only ? Lock::kData : Lock::kNone);
      SetupSample(sample);
      LockTensors(sample, Lock::kNone, Lock::kNone);
    } catch (const std::invalid_argument &error) {
      if (count_ == 1) throw;
      Refuse("%s (sample %ld)", error.what(), sample);
    }
  }
}

}  // namespace daliforge::detail
