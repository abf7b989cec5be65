#include <sys/syscall.h>
#include <tiffio.h>
#include <unistd.h>
#include <yaml-cpp/yaml.h>

#include <fstream>
#include <iterator>

#include "dali/operators/reader/reader_op.h"

namespace acme {

using dali::CPUBackend;
using Bytes = dali::Tensor<CPUBackend>;

class ListLoader : public dali::Loader<CPUBackend, Bytes> {
 public:
  explicit ListLoader(const dali::OpSpec &spec) : Loader(spec) {
    // A stream and an exception cross between two copies of the C++ runtime here.
    std::ifstream list(spec.GetArgument<std::string>("list"));
    try {
      files_ = YAML::Load(list)["files"].as<std::vector<std::string>>();
    } catch (const YAML::ParserException &error) {
      DALI_FAIL(dali::make_string("Line ", error.mark.line + 1, " of the list is not YAML."));
    }
  }

  void ReadSample(Bytes &sample) override {
    std::ifstream file(files_[next_++], std::ios::binary);
    MoveToNextShard(next_);
    const std::string content{std::istreambuf_iterator<char>(file), {}};
    sample.Resize({static_cast<int64_t>(content.size())}, dali::DALIDataType::DALI_UINT8);
    std::copy(content.begin(), content.end(), sample.mutable_data<uint8_t>());
  }

 protected:
  dali::Index SizeImpl() override { return files_.size(); }
  void PrepareMetadataImpl() override { Reset(true); }
  void Reset(bool to_shard) override {
    next_ = to_shard ? dali::start_index(virtual_shard_id_, num_shards_, SizeImpl()) : 0;
  }

 private:
  std::vector<std::string> files_;
  dali::Index next_ = 0;
};

class ListReader : public dali::DataReader<CPUBackend, Bytes> {
 public:
  explicit ListReader(const dali::OpSpec &spec) : DataReader(spec) {
    loader_ = dali::InitLoader<ListLoader>(spec);
  }

  void RunImpl(dali::SampleWorkspace &ws) override {
    ws.Output<CPUBackend>(0).Copy(GetSample(ws.data_idx()));
  }
};

// Decodes 8-bit gray images.
class DecodeTiff : public dali::Operator<CPUBackend> {
 public:
  using Operator::Operator;

  bool HasContiguousOutputs() const override { return false; }
  bool SetupImpl(std::vector<dali::OutputDesc> &, const dali::Workspace &) override {
    return false;
  }

  void RunImpl(dali::SampleWorkspace &ws) override {
    const Bytes &encoded = ws.Input<CPUBackend>(0);
    const int file = syscall(SYS_memfd_create, "tiff", 0);
    DALI_ENFORCE(pwrite(file, encoded.raw_data(), encoded.size(), 0) == encoded.size());
    const std::unique_ptr<TIFF, void (*)(TIFF *)> tiff(TIFFFdOpen(file, "sample", "r"), TIFFClose);
    DALI_ENFORCE(tiff, "The sample is not a TIFF file.");
    uint32_t height = 0, width = 0;
    TIFFGetField(tiff.get(), TIFFTAG_IMAGELENGTH, &height);
    TIFFGetField(tiff.get(), TIFFTAG_IMAGEWIDTH, &width);
    Bytes &image = ws.Output<CPUBackend>(0);
    image.Resize({height, width}, dali::DALIDataType::DALI_UINT8);
    for (uint32_t row = 0; row < height; row++) {
      TIFFReadScanline(tiff.get(), image.mutable_data<uint8_t>() + row * width, row);
    }
  }
};

}  // namespace acme

DALI_SCHEMA(acme__ListReader)
    .NumInput(0)
    .NumOutput(1)
    .AddArg("list", "A YAML file with the key `files`.", dali::DALIDataType::DALI_STRING)
    .AddParent("LoaderBase");
DALI_REGISTER_OPERATOR(acme__ListReader, acme::ListReader, dali::CPU);

DALI_SCHEMA(acme__DecodeTiff).NumInput(1).NumOutput(1);
DALI_REGISTER_OPERATOR(acme__DecodeTiff, acme::DecodeTiff, dali::CPU);
