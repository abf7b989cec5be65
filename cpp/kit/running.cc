// Gives a batch that has been set up its working memory, and runs it on either device.
#include <daliforge/detail/instance.h>

#include <cstring>

namespace daliforge::detail {
namespace {

size_t BytesOf(const TensorBase &tensor) { return tensor.size * SizeOf(tensor.type); }
size_t RoomFor(const TensorBase &tensor) { return RoundUp(BytesOf(tensor), sizeof(Chunk)); }

char *FillOnHost(void *memory, const TensorBase &tensor, uint64_t fill) {
  char *const bytes = static_cast<char *>(memory);
  const size_t size = SizeOf(tensor.type);
  for (int64_t i = 0; i < tensor.size; i++) std::memcpy(bytes + i * size, &fill, size);
  return bytes;
}

void CopyOnDevice(void *to, const void *from, size_t bytes, Gpu &gpu) {
  CheckGpu(DALIFORGE_GPU(MemcpyAsync)(to, from, bytes, DALIFORGE_GPU(MemcpyDeviceToDevice),
                                      gpu.stream()));
}

// In row-major order. Returns the end of what it wrote.
char *Gather(char *to, const char *from, Span<const int64_t> shape, const int64_t *stride,
             int size) {
  if (shape.size == 0) return static_cast<char *>(std::memcpy(to, from, size)) + size;
  for (int64_t i = 0; i < shape[0]; i++) {
    to =
        Gather(to, from + i * stride[0] * size, {shape.data + 1, shape.size - 1}, stride + 1, size);
  }
  return to;
}

}  // namespace

// Calls visit(field, sample) for each output and each piece of scratch memory.
template <class Visit>
void Instance::ForEachWritable(const Visit &visit) {
  for (size_t index = 0; index < variant_->fields.size(); index++) {
    if (field(index).role != Role::kOutput && field(index).role != Role::kScratch) continue;
    for (int64_t sample = 0; sample < count_; sample++) visit(index, sample);
  }
}

// Bounded outputs start there too. Returns the bytes that are needed. With null, it only measures.
size_t Instance::PlaceScratch(char *memory) {
  size_t bytes = 0;
  ForEachWritable([&](int index, int64_t sample) {
    if (field(index).role == Role::kOutput && !IsBounded(index)) return;
    if (memory) tensor(index, sample).address = memory + bytes;
    bytes += RoomFor(tensor(index, sample));
  });
  return bytes;
}

// Has each bounded output's Keep write to `lengths`. Returns their upper bounds.
std::vector<int64_t> Instance::PointToLengths(int64_t *lengths) {
  std::vector<int64_t> bounds;
  for (const int index : definition_.outputs) {
    for (int64_t sample = 0; IsBounded(index) && sample < count_; sample++) {
      if (lengths) extras(index, sample).kept = lengths + bounds.size();
      bounds.push_back(shape(index, sample)[0]);
    }
  }
  return bounds;
}

void Instance::Shorten(const std::vector<int64_t> &lengths) {
  kept_.clear();
  for (const int index : definition_.outputs) {
    for (int64_t sample = 0; IsBounded(index) && sample < count_; sample++) {
      TensorBase &output = tensor(index, sample);
      int64_t &rows = At<int64_t>(sample, field(index).first);
      const int64_t kept = lengths[kept_.size()];
      Require(kept >= 0 && kept <= rows,
              "Keep gave the output %s %ld rows, of at most %ld (sample %ld)", field(index).name,
              kept, rows, sample);
      output.size = rows ? output.size / rows * kept : 0;
      rows = kept;
      kept_.emplace_back(&output, output.address);
    }
  }
}

void Instance::UploadHostInputs(Gpu &gpu) {
  for (const int index : definition_.inputs) {
    if (!(field(index).traits & kOnHost)) continue;
    size_t bytes = 0, at = 0;
    for (int64_t sample = 0; sample < count_; sample++) bytes += RoomFor(tensor(index, sample));
    if (bytes == 0) continue;
    char *const staged = gpu.Staging<char>(bytes), *const uploaded = gpu.Scratch<char>(bytes);
    for (int64_t sample = 0; sample < count_; sample++) {
      TensorBase &input = tensor(index, sample);
      int64_t *sides = &At<int64_t>(sample, field(index).first),
              *strides = &At<int64_t>(sample, field(index).second);
      if (input.dense && input.size) std::memcpy(staged + at, input.address, BytesOf(input));
      if (!input.dense)
        Gather(staged + at, static_cast<char *>(input.address), shape(index, sample), strides,
               SizeOf(input.type));
      if (input.given) SetShape(input, kAnyRank, sides, strides, shape(index, sample));
      std::memset(staged + at + BytesOf(input), 0, RoomFor(input) - BytesOf(input));
      input.dense = true;
      input.address = uploaded + at;
      at += RoomFor(input);
    }
    gpu.Copy(uploaded, staged, bytes);
  }
}

Batch Instance::batch() {
  return {samples_.data(), count_, states_[chosen_].get(), field(definition_.inputs[0]).base};
}

void Instance::Run(Cpu &cpu) {
  kept_.clear();
  if (count_ == 0) return;
  host_scratch_.reset(new char[PlaceScratch(nullptr)]);
  PlaceScratch(host_scratch_.get());
  ForEachWritable([&](int index, int64_t sample) {
    const TensorBase &one = tensor(index, sample);
    if (extras(index, sample).filled) FillOnHost(one.address, one, extras(index, sample).fill);
  });
  std::vector<int64_t> lengths = PointToLengths(nullptr);
  PointToLengths(lengths.data());
  variant_->functions.run_cpu(batch(), cpu);
  Shorten(lengths);
}

void Instance::Run(Gpu &gpu) {
  kept_.clear();
  if (count_ == 0) return;
  std::vector<int64_t> lengths = PointToLengths(nullptr);
  if (!lengths.empty() && IsCapturing(gpu.stream())) {
    Refuse("the size of %s's output depends on the data, so a CUDA graph cannot capture it",
           definition_.name);
  }
  if (const size_t bytes = PlaceScratch(nullptr)) PlaceScratch(gpu.Scratch<char>(bytes));
  ForEachWritable([&](int index, int64_t sample) {
    const TensorBase &one = tensor(index, sample);
    const Extras &asked = extras(index, sample);
    if (!asked.filled || one.size == 0) return;
    if (asked.fill == 0) return gpu.Zero(one.address, BytesOf(one));
    gpu.Copy(one.address, FillOnHost(gpu.Staging(BytesOf(one)), one, asked.fill), BytesOf(one));
  });
  if (variant_->functions.uploads_host_inputs) UploadHostInputs(gpu);
  int64_t *const on_gpu = gpu.Upload(Span<int64_t>{lengths.data(), int64_t(lengths.size())});
  if (on_gpu) PointToLengths(on_gpu);
  variant_->functions.run_gpu(batch(), gpu);
  CheckGpu(DALIFORGE_GPU(GetLastError)());
  if (on_gpu) gpu.Download(lengths.data(), on_gpu, lengths.size() * sizeof(int64_t));
  Shorten(lengths);
}

void Instance::CopyKept(Cpu &) {
  for (const auto &[output, rows] : kept_) {
    if (output->size) std::memcpy(output->address, rows, BytesOf(*output));
  }
  host_scratch_.reset();
}

void Instance::CopyKept(Gpu &gpu) {
  for (const auto &[output, rows] : kept_) {
    if (output->size) CopyOnDevice(output->address, rows, BytesOf(*output), gpu);
  }
}

}  // namespace daliforge::detail
