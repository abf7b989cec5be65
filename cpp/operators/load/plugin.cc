// Hands the files that the loaders' reader has read to DALI's decoders.
//
// DALI's own readers choose their samples themselves, read on one thread, and end the pipeline on a
// missing file. Feeding the files from Python would hold the GIL while they are copied.
#include <daliforge/compat.h>
#include <daliforge/gpu_api.h>

#include <algorithm>
#include <atomic>

#include "load/reader.h"

namespace daliforge_ops::load {
namespace {

using namespace std::string_view_literals;

// Stands in for a doubtful file, so that the rest of its batch decodes: one gray pixel as a PPM.
constexpr auto kPlaceholder = "P6\n1 1\n255\n\x80\x80\x80"sv;

class TakeFiles : public dali::Operator<dali::CPUBackend> {
 public:
  explicit TakeFiles(const dali::OpSpec &spec) : dali::Operator<dali::CPUBackend>(spec) {}

 protected:
  // The sizes are known only once the files are read, so RunImpl allocates.
  bool SetupImpl(std::vector<dali::OutputDesc> &, const dali::Workspace &) override {
    daliforge::detail::IgnoreOthersCapturesOnce(spec_.GetArgument<int>("device_id"));
    return false;
  }

  void RunImpl(dali::Workspace &ws) override {
    const auto &tickets = ws.Input<dali::CPUBackend>(0);
    const std::unique_ptr<std::weak_ptr<Reading>> ticket(
        reinterpret_cast<std::weak_ptr<Reading> *>(*tickets.tensor<int64_t>(0)));
    const std::shared_ptr<Reading> reading = ticket->lock();
    while (reading && !reading->Await(std::chrono::seconds(1))) continue;

    const int count = tickets.num_samples();
    std::vector<std::string_view> files(count, kPlaceholder);
    dali::TensorListShape<> shape(count, 1);
    for (int i = 0; i < count; i++) {
      if (reading && reading->batch.samples.at(i).verdict != Verdict::kDoubtful) {
        const auto bytes = reading->batch.samples[i].bytes;
        files[i] = {reinterpret_cast<const char *>(bytes.data), size_t(bytes.size)};
      }
      shape.tensor_shape_span(i)[0] = files[i].size();
    }
    auto &output = ws.Output<dali::CPUBackend>(0);
    output.Resize(shape, dali::type2id<uint8_t>::value, dali::BatchContiguity::Contiguous);

    // Each thread gets one task, because handing a task over costs as much as copying a file.
    auto &pool = ws.GetThreadPool();
    std::atomic<int> next = 0;
    for (int thread = 0; thread < std::min<int>(count, pool.NumThreads()); thread++) {
      pool.AddWork([&](int) {
        for (int i = next++; i < count; i = next++) {
          std::copy(files[i].begin(), files[i].end(), output.mutable_tensor<uint8_t>(i));
        }
      });
    }
    pool.RunAll();
  }
};

}  // namespace
}  // namespace daliforge_ops::load

namespace dali {

DALI_REGISTER_OPERATOR(daliforge_ops__TakeFiles, ::daliforge_ops::load::TakeFiles, CPU);

DALI_SCHEMA(daliforge_ops__TakeFiles)
    .DocStr(
        R"(Gives the encoded images that the daliforge_ops loaders have read. Not a public interface.

Each sample of the input is the same ticket, which is an address that can be used only once. A
placeholder replaces a file that is unreadable, changed, cut short, too large or unusual.)")
    .NumInput(1)
    .NumOutput(1);

}  // namespace dali
