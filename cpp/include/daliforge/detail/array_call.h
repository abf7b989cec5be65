// One call of an operator on arrays. A `places.Place` of `_runtime.kit` says where it runs, and
// owns all memory.
#pragma once

#include <daliforge/detail/callers_gpu.h>
#include <daliforge/detail/python_values.h>
#include <pybind11/stl.h>

#include <optional>

namespace daliforge::detail {

inline std::vector<const Definition *> &Published() {
  static std::vector<const Definition *> definitions;
  return definitions;
}

inline const Definition &Named(std::string_view name) {
  for (const Definition *definition : Published()) {
    if (name == definition->name) return *definition;
  }
  Refuse("this build has no operator %s: name its file in daliforge_add_operators()",
         std::string(name).c_str());
}

class ArrayCall {
 public:
  explicit ArrayCall(std::string_view name) : definition_(Named(name)), instance_(definition_) {}

  // `constants` holds a string or a list of numbers for each argument that is given.
  Instance &Prepare(const py::dict &constants) {
    for (const int index : definition_.arguments) {
      const char *name = definition_.field(index).name;
      if (constants.contains(name)) SetPlain(index, py::object(constants[name]), false);
    }
    instance_.Prepare();
    return instance_;
  }

  // Returns the result, or None if a tensor has to go through PyTorch's dispatcher.
  py::object Run(const py::dict &values, py::handle place, py::handle seed, py::handle key,
                 bool stacked) {
    place_ = place;
    device_ = py::getattr(place, DALIFORGE_NAME("device")).cast<int>();
    shapes_only_ = py::getattr(place, DALIFORGE_NAME("shapes_only")).ptr() == Py_True;
    Require(device_ < 0 || definition_.runs_on_gpu(),
            "%s runs only on the CPU: declare it in a .cu file for the GPU", definition_.name);
    if (!ReadInputs(values)) return py::none();
    CountSamples(stacked);
    ReadArguments(values);
    if (device_ >= 0 && !shapes_only_) gpu_.emplace(place, device_);
    Begin();
    if (definition_.random >= 0) SetKeys(seed, key);
    try {
      const Unlocked unlocked(described_ > kFewSamples || definition_.is_mixed());
      instance_.Setup(shapes_only_);
    } catch (const DependsOnData &) {
      unknown_shapes_ = true;
    }
    py::tuple outputs(definition_.outputs.size());
    AllocateOutputs(outputs, /*bounded=*/false);
    if (!shapes_only_) Execute([&](auto &device) { instance_.Run(device); });
    if (AllocateOutputs(outputs, /*bounded=*/true) && !shapes_only_) {
      Execute([&](auto &device) { instance_.CopyKept(device); });
    }
    return outputs.size() == 1 ? py::object(outputs[0]) : outputs;
  }

  // Hands what the queued work still needs to the place, even if the call has failed.
  void Finish() {
    if (!gpu_) return;
    py::list kept;
    for (const py::object &one : gpu_->in_use) kept.append(one);
    for (const py::object &one : lent_) kept.append(one);
    if (!kept.empty() && !gpu_->capturing()) place_.attr("keep_until_done")(kept);
  }

 private:
  static constexpr int kFewSamples = 16;

  struct Unlocked : std::optional<py::gil_scoped_release> {
    explicit Unlocked(bool worth_it) {
      if (worth_it) emplace();
    }
  };

  struct Given {
    const Field *field;
    bool listed;
    std::vector<Array> arrays;
  };

  bool ReadInputs(const py::dict &values) {
    const py::object tensor_type = py::getattr(place_, DALIFORGE_NAME("tensor_type"));
    const py::object types = py::getattr(place_, DALIFORGE_NAME("types"));
    const bool dispatches = py::getattr(place_, DALIFORGE_NAME("dispatches")).ptr() == Py_True;
    size_t given = 0;
    for (size_t i = 0; i < definition_.inputs.size(); i++) {
      const Field &field = definition_.field(definition_.inputs[i]);
      if (field.traits & kRequired || !InputOf(values, i).is_none()) given = i + 1;
    }
    for (size_t i = 0; i < given; i++) {
      const Field &field = definition_.field(definition_.inputs[i]);
      const py::handle value = InputOf(values, i);
      Given &input = inputs_.emplace_back(Given{&field, IsList(value), {}});
      if (input.listed) input.arrays.reserve(ItemsOf(value).size);
      // Another thread may change a list while the GIL is released.
      for (const py::handle item : input.listed
                                       ? py::tuple(py::reinterpret_borrow<py::object>(value))
                                       : py::make_tuple(value)) {
        Array &array = input.arrays.emplace_back();
        array.owner = py::reinterpret_borrow<py::object>(item);
        const bool is_tensor =
            !tensor_type.is_none() &&
            PyObject_TypeCheck(item.ptr(), reinterpret_cast<PyTypeObject *>(tensor_type.ptr()));
        if (is_tensor && dispatches &&
            (!py::type::handle_of(item).is(tensor_type) ||
             py::getattr(item, DALIFORGE_NAME("requires_grad")).ptr() == Py_True)) {
          return false;
        }
        if (!(is_tensor ? array.ReadTensor(field.name, item, types)
                        : array.ReadBuffer(field.name, item))) {
          array.ReadView(field.name, place_.attr("view_of")(field.name, item));
          if (array.gpu >= 0) lent_.push_back(array.owner);
        }
        CheckLast(input);
      }
    }
    return true;
  }

  // Null if `values` lacks it. The names are made once, because hashing each would take as long
  // as all else that is done for an argument.
  PyObject *ValueOf(const py::dict &values, int index) const {
    static auto &names = *new std::map<const Definition *, std::vector<PyObject *>>;
    std::vector<PyObject *> &own = names[&definition_];
    for (size_t i = own.size(); i < definition_.variants[0].fields.size(); i++) {
      own.push_back(PyUnicode_InternFromString(definition_.field(i).name));
    }
    return PyDict_GetItem(values.ptr(), own[index]);
  }

  py::handle InputOf(const py::dict &values, size_t position) const {
    PyObject *value = ValueOf(values, definition_.inputs[position]);
    return value ? value : Py_None;
  }

  void CheckLast(const Given &input) const {
    const Array &first = input.arrays.front(), &last = input.arrays.back();
    const char *name = input.field->name;
    Require(last.gpu == first.gpu, "the %s of one call must all be on one device", name);
    if (last.type != first.type) {
      throw WrongType(std::string(name) + " must have one type, not " + first.type + " and " +
                      last.type);
    }
    if (input.field->traits & kOnHost) return Require(last.gpu < 0, "%s must be on the CPU", name);
    for (const Given &lead : inputs_) {
      if (lead.field->traits & kOnHost || lead.arrays.empty()) continue;
      return Require(last.gpu == device_, "%s must be on the device of %s", name, lead.field->name);
    }
  }

  void CountSamples(bool stacked) {
    const Given &first = inputs_[0];
    const int extent = first.field->extent;
    batched_ = !first.listed && (extent == kAnyRank ? stacked || first.field->traits & kStacks
                                                    : first.arrays[0].rank == extent + 1);
    single_ = !first.listed && !batched_;
    must_stack_ = first.listed && stacked;
    for (const Given &input : inputs_) {
      const bool whole = !single_ && !input.listed;
      for (const Array &array : input.arrays) RequireRank(*input.field, array, array.rank - whole);
      const int64_t count = whole ? input.arrays[0].shape[0] : input.arrays.size();
      if (&input == &first) count_ = count;
      RequireOneEach(input.field->name, count);
    }
    // An empty array still has a sample shape, from which that of the result follows.
    described_ = batched_ ? Max<int64_t>(count_, 1) : count_;
  }

  static void RequireRank(const Field &field, const Array &array, int rank) {
    if (rank >= 0 && (field.extent == kAnyRank || field.extent == rank)) return;
    const py::tuple shape(py::cast(std::vector<int64_t>(array.shape, array.shape + array.rank)));
    Refuse(
        "%s must have %s dimensions for a sample, and one more for a batch in one array, not shape "
        "%s",
        field.name,
        field.extent == kAnyRank ? "any number of" : std::to_string(field.extent).c_str(),
        std::string(py::str(shape)).c_str());
  }

  void RequireOneEach(const char *name, int64_t given) const {
    const std::string_view first = inputs_[0].field->name;
    Require(given == count_, "%s needs one entry for each of %ld %s, not %ld", name, count_,
            first.back() == 's' ? first.data() : "samples", given);
  }

  void ReadArguments(const py::dict &values) {
    size_t known = 0;
    for (const int index : definition_.inputs) known += ValueOf(values, index) != nullptr;
    for (const int index : definition_.arguments) {
      const Field &field = definition_.field(index);
      PyObject *value = ValueOf(values, index);
      known += value != nullptr;
      if (value == Py_Ellipsis && shapes_only_) {
        instance_.SetUnknown(index);
      } else if (value && value != Py_None) {
        if (SetUsual(index, value)) continue;
        const py::tuple plain =
            place_.attr("plain")(definition_.name, field.name, py::handle(value), count_);
        SetPlain(index, py::object(plain[0]), plain[1].cast<bool>());
      } else if (field.traits & kRequired) {
        throw WrongType("the argument " + std::string(field.name) + " is required");
      }
    }
    if (known != values.size()) place_.attr("refuse_unknown")(definition_.name, values);
  }

  // False if the value is not one of Python's own strings, numbers or lists, or does not fit.
  bool SetUsual(int index, py::handle value) {
    const Field &field = definition_.field(index);
    if (field.role == Role::kText || field.traits & kNamesType) {
      if (!PyUnicode_CheckExact(value.ptr())) return false;
      const auto text = value.cast<std::string_view>();
      if (field.traits & kNamesType && TypeNamed(text) == DType::kUnknown) return false;
      return instance_.SetText(index, text), true;
    }
    const bool several = field.extent > 1 || field.traits & kList,
               per_sample = field.traits & kPerSample;
    NumberList numbers(field.type);
    if (!IsList(value)) {
      if (numbers.Add(value.ptr())) return instance_.SetConstant(index, numbers.All()), true;
      return per_sample && py::hasattr(value, DALIFORGE_NAME("tolist")) &&
             SetUsual(index, CallMethod(value, DALIFORGE_NAME("tolist")));
    }
    const Span<PyObject *> items = ItemsOf(value);
    if (!per_sample || (several && items.size && !IsList(items[0]))) {
      return several && numbers.AddAll(value) &&
             (instance_.SetConstant(index, numbers.All()), true);
    }
    for (PyObject *item : items) {
      if (!(several ? numbers.AddAll(item, field.extent) : numbers.Add(item))) return false;
    }
    RequireOneEach(field.name, items.size);
    per_sample_.emplace_back(index, std::move(numbers));
    return true;
  }

  // A string or a flat list, as `arguments.plain` makes them.
  void SetPlain(int index, py::handle value, bool per_sample) {
    if (PyUnicode_Check(value.ptr()))
      return instance_.SetText(index, value.cast<std::string_view>());
    const Field &field = definition_.field(index);
    NumberList numbers(field.type);
    Require(numbers.AddAll(value, per_sample ? count_ * field.extent : -1), "%s is malformed",
            field.name);
    if (per_sample) return void(per_sample_.emplace_back(index, std::move(numbers)));
    instance_.SetConstant(index, numbers.All());
  }

  void Begin() {
    std::vector<std::string> types;
    for (const Given &input : inputs_)
      types.push_back(input.arrays.empty() ? "" : input.arrays[0].type);
    instance_.Begin(described_, types);
    for (size_t i = 0; i < inputs_.size(); i++) {
      Given &input = inputs_[i];
      const int whole = !single_ && !input.listed;
      const bool on_host = input.field->traits & kOnHost;
      for (int64_t sample = 0; sample < (whole ? described_ : count_); sample++) {
        Array &array = input.arrays[whole ? 0 : sample];
        if (count_ == 0 && on_host) std::fill_n(array.shape, array.rank, 0);  // Setup may read it.
        if (on_host && gpu_ && gpu_->capturing() && !PyBytes_Check(array.owner.ptr())) {
          Refuse(
              "%s is read on the host, so a CUDA graph would not see it change: pass bytes, or "
              "call this outside the graph",
              input.field->name);
        }
        instance_.SetInput(definition_.inputs[i], sample,
                           {array.address + (whole ? sample * array.strides[0] : 0),
                            {array.shape + whole, array.rank - whole},
                            array.strides + whole});
      }
    }
    for (const auto &[index, numbers] : per_sample_) {
      const int extent = definition_.field(index).extent;
      const std::vector<int64_t> zeros(count_ ? 0 : extent);
      for (int64_t i = 0; i < described_; i++) {
        instance_.SetArgument(index, i,
                              count_ ? numbers.Part(i * extent, extent)
                                     : Numbers{DType::kInt64, zeros.data(), extent});
      }
    }
  }

  void SetKeys(py::handle seed, py::handle key) {
    if (shapes_only_ && (seed.is_none() || !(key.is_none() || IsList(key))))
      return instance_.LockRandom();
    NumberList keys(DType::kInt64);
    if (!key.is_none()) {
      if (!keys.AddAll(key)) (keys = NumberList(DType::kInt64)).AddAll(place_.attr("keys_of")(key));
      RequireOneEach("key", keys.All().count);
    }
    int64_t number = seed.is_none() ? 0 : seed.cast<int64_t>();
    if (seed.is_none() && instance_.Draws()) {
      Require(!gpu_ || !gpu_->capturing(),
              "%s draws random numbers on the host, so each replay of a CUDA graph would repeat "
              "them: give a seed, or call it outside the graph",
              definition_.name);
      number = CallMethod(place_, DALIFORGE_NAME("draw_seed")).cast<int64_t>();
    }
    for (int64_t i = 0; i < count_; i++) {
      instance_.SetKey(i, number, key.is_none() ? i : IntegerAt("key", keys.All(), i));
    }
  }

  // Returns whether there were any of that kind.
  bool AllocateOutputs(py::tuple &outputs, bool bounded) {
    bool any = false;
    for (size_t i = 0; i < definition_.outputs.size(); i++) {
      const int index = definition_.outputs[i];
      if (instance_.IsBounded(index) != bounded) continue;
      any = true;
      const bool asked = must_stack_ || (!single_ && definition_.field(index).traits & kStacks);
      if ((asked || (batched_ && !bounded)) && described_ &&
          (unknown_shapes_ || IsUniform(index))) {
        outputs[i] = Allocate(index, 0, true);
        continue;
      }
      Require(!asked || !count_, "the samples of %s differ in shape, so they cannot be stacked",
              definition_.field(index).name);
      py::list arrays;
      for (int64_t sample = 0; sample < count_; sample++)
        arrays.append(Allocate(index, sample, false));
      outputs[i] = single_ ? py::object(arrays[0]) : arrays;
    }
    return any;
  }

  bool IsUniform(int index) {
    for (int64_t i = 1; i < count_; i++) {
      const auto first = instance_.shape(index, 0), own = instance_.shape(index, i);
      if (!std::equal(first.begin(), first.end(), own.begin(), own.end())) return false;
    }
    return true;
  }

  // A side that depends on data which is not there is None.
  py::object Allocate(int index, int64_t sample, bool stacked) {
    const TensorBase &tensor = instance_.tensor(index, sample);
    const Field &field = instance_.field(index);
    const int rank = unknown_shapes_ ? field.extent : tensor.rank;
    Require(rank >= 0 && tensor.type != DType::kUnknown,
            "the shape of %s depends on the data, so declare its rank and type to trace %s",
            field.name, definition_.name);
    py::tuple shape(stacked + rank);
    if (stacked) shape[0] = count_;
    for (int axis = 0; axis < rank; axis++) {
      const bool unknown =
          unknown_shapes_ || (shapes_only_ && axis == 0 && instance_.IsBounded(index));
      shape[stacked + axis] =
          unknown ? py::object(py::none()) : py::int_(instance_.shape(index, sample)[axis]);
    }
    const auto [array, address] = Empty(shape, tensor.type);
    for (int64_t k = 0; k < (stacked ? count_ : 1); k++) {
      instance_.tensor(index, sample + k).address =
          Pointer(address + k * tensor.size * SizeOf(tensor.type));
    }
    return array;
  }

  std::pair<py::object, int64_t> Empty(const py::tuple &shape, DType type) const {
    const py::object quick = py::getattr(place_, DALIFORGE_NAME("empty_strided"));
    if (quick.is_none()) {
      const py::tuple made = py::getattr(place_, DALIFORGE_NAME("empty"))(shape, NameOf(type));
      return {made[0], made[1].cast<int64_t>()};
    }
    py::tuple strides(shape.size());
    for (int64_t axis = shape.size() - 1, stride = 1; axis >= 0; axis--) {
      strides[axis] = stride;
      stride *= Max<int64_t>(PyLong_AsLongLong(ItemsOf(shape)[axis]), 1);
    }
    const py::object array =
        quick(shape, strides, py::getattr(place_, DALIFORGE_NAME("dtypes"))[NameOf(type)]);
    return {array, CallMethod(array, DALIFORGE_NAME("data_ptr")).cast<int64_t>()};
  }

  template <class Work>
  void Execute(const Work &work) {
    if (count_ == 0) return;
    py::gil_scoped_release unlocked;
    CallingThread cpu;
    gpu_ ? work(static_cast<Gpu &>(*gpu_)) : work(static_cast<Cpu &>(cpu));
  }

  const Definition &definition_;
  Instance instance_;
  py::handle place_;
  std::optional<CallersGpu> gpu_;
  std::vector<Given> inputs_;
  std::vector<py::object> lent_;  // other libraries' memory on the GPU
  std::vector<std::pair<int, NumberList>> per_sample_;
  int device_ = -1;
  int64_t count_ = 0, described_ = 0;
  bool shapes_only_ = false, unknown_shapes_ = false;
  bool single_ = false, batched_ = false, must_stack_ = false;
};

}  // namespace daliforge::detail
