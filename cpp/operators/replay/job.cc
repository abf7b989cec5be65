#include "replay/job.h"

#include <daliforge/errors.h>

#include <deque>
#include <memory>

#include "augment/job.h"
#include "common/arena.h"
#include "decode/job.h"
#include "replay/remap.h"
#include "resize/job.h"

namespace daliforge_ops::replay {
namespace {

constexpr Op kSteps[] = {Op::kColor, Op::kContrast,     Op::kBrightness, Op::kSharpness,
                         Op::kHue,   Op::kGaussianBlur, Op::kEqualize,   Op::kAutoContrast};

bool IsStep(const Node &node) { return node.kind >= Kind::kColor; }
Box Whole(const Node &node) { return {0, 0, node.height, node.width}; }
Size SizeOfBox(Box box) { return {box.bottom - box.top, box.right - box.left}; }

Box Moved(Box box, int down, int right) {
  return {box.top + down, box.left + right, box.bottom + down, box.right + right};
}

// The work of all images that lies equally many operations after the decoding.
struct Wave {
  ResizeJob resizes;
  AugmentJob steps{Format{}, 0};
  std::vector<Remap> remaps;
};

class Forest {
 public:
  // Works out, from the leaves to the roots, which part of each image is needed.
  explicit Forest(const Program &program) : program_(program), states_(program.nodes.size) {
    for (int64_t i = program.nodes.size - 1; i >= 0; i--) {
      const Node &node = program.nodes[i];
      State &state = states_[i];
      if (node.kind == Kind::kStore || node.kind == Kind::kWarp || IsStep(node)) {
        state.part = Whole(node);
      }
      state.merged = IsStep(node) && state.readers == 1 && state.read_by_step;
      if (HasPixels(node) && !state.merged) {
        const Size size = SizeOfBox(state.part);
        state.offset = arena_.Reserve(size_t{kChannels} * size.height * size.width);
      }
      if (node.source >= 0) states_[node.source].AddReader(PartOfSource(i), IsStep(node));
    }
  }

  size_t bytes() const { return arena_.size(); }

  void Bind(uint8_t *memory) {
    for (int64_t i = 0; i < program_.nodes.size; i++) Add(i, memory + states_[i].offset);
  }

  std::vector<jpeg::File> files;
  std::vector<jpeg::Task> tasks;
  std::deque<Wave> waves;

 private:
  struct State {
    Box part;     // of the node's image
    Image image;  // that part
    size_t offset;
    int readers, wave;
    bool read_by_step, merged;  // A step that only another one reads is done along with that.

    void AddReader(Box box, bool is_step) {
      read_by_step = is_step;
      part = readers++ == 0 ? box
                            : Box{Min(part.top, box.top), Min(part.left, box.left),
                                  Max(part.bottom, box.bottom), Max(part.right, box.right)};
    }
  };

  static bool HasPixels(const Node &node) {
    return node.kind == Kind::kFile || (node.kind >= Kind::kResize && node.kind != Kind::kStore);
  }

  ResizeDraw DrawOf(int64_t i) const {
    const Node &node = program_.nodes[i], &source = program_.nodes[node.source];
    const Box part = states_[i].part;
    const auto filter = static_cast<Filter>(node.whole[0]);
    return {Whole(source),
            {source.width, node.width, part.left, part.right - part.left, filter},
            {source.height, node.height, part.top, part.bottom - part.top, filter},
            node.whole[1] != 0};
  }

  Box PartOfSource(int64_t i) const {
    const Node &node = program_.nodes[i];
    const Box part = states_[i].part;
    if (node.kind == Kind::kCrop) return Moved(part, node.whole[1], node.whole[0]);
    if (node.kind == Kind::kTable) return part;
    if (node.kind == Kind::kResize) return PartRead(DrawOf(i));
    if (node.kind != Kind::kTurn) return Whole(program_.nodes[node.source]);
    Box box = part;
    if (node.whole[1]) box.left = node.width - part.right, box.right = node.width - part.left;
    if (node.whole[2]) box.top = node.height - part.bottom, box.bottom = node.height - part.top;
    return node.whole[0] ? Box{box.left, box.top, box.right, box.bottom} : box;
  }

  uint8_t *At(int64_t address, int64_t offset) const {
    return reinterpret_cast<uint8_t *>(program_.addresses.at(address)) + offset;
  }

  void Add(int64_t i, uint8_t *output) {
    const Node &node = program_.nodes[i];
    State &state = states_[i];
    const Size size = SizeOfBox(state.part);
    state.image = DenseImage(output, size.height, size.width);
    if (node.kind == Kind::kFile) return AddFile(node, state.part, output);
    if (node.kind == Kind::kGiven) {
      const int channels = node.whole[2];
      const Image all{At(node.whole[0], node.whole[1]),
                      node.height,
                      node.width,
                      node.width * channels,
                      channels,
                      channels > 1};
      state.image = Cropped(all, state.part);
      return;
    }
    const State &source = states_[node.source];
    Image input = source.image;
    if (node.kind != Kind::kResize) {
      input = Cropped(input, Moved(PartOfSource(i), -source.part.top, -source.part.left));
    }
    state.wave = source.wave;
    if (node.kind == Kind::kCrop || node.kind == Kind::kTurn || state.merged) {
      state.image = node.kind == Kind::kTurn ? Turned(input, node) : input;
      return;
    }
    if (state.wave++ == static_cast<int>(waves.size())) waves.emplace_back();
    Wave &wave = waves[source.wave];
    if (node.kind == Kind::kResize) {
      ResizeDraw draw = DrawOf(i);
      draw.crop = Moved(draw.crop, -source.part.top, -source.part.left);
      wave.resizes.Add(input, output, draw);
    } else if (IsStep(node)) {
      AugmentDraw draw;
      AddSteps(i, draw.steps);
      wave.steps.Add(input, output, draw);
    } else {
      wave.remaps.push_back(RemapOf(node, input, state.part, output));
    }
  }

  void AddFile(const Node &node, Box part, uint8_t *output) {
    const jpeg::File file =
        files.emplace_back(jpeg::File{program_.files + node.whole[0], node.whole[1]});
    jpeg::Header &header = headers_.emplace_back();
    daliforge::Require(!jpeg::ReadHeader(file, header) && header.width == node.width &&
                           header.height == node.height,
                       "a file is not the one that was recorded");
    const Size size = SizeOfBox(part);
    tasks.push_back({&header,
                     {part.top, part.left, size.height, size.width},
                     output,
                     program_.damaged + node.whole[2]});
  }

  static Image Turned(Image image, const Node &node) {
    if (node.whole[0]) {
      std::swap(image.height, image.width);
      std::swap(image.row_stride, image.pixel_stride);
    }
    return Flipped(image, node.whole[1], node.whole[2]);
  }

  void AddSteps(int64_t i, std::vector<Step> &steps) const {
    const Node &node = program_.nodes[i];
    if (states_[node.source].merged) AddSteps(node.source, steps);
    const int step = static_cast<int>(node.kind) - static_cast<int>(Kind::kColor);
    steps.push_back({kSteps[step], node.real[0]});
  }

  Remap RemapOf(const Node &node, Image input, Box part, uint8_t *output) const {
    Remap remap{};
    remap.source = input;
    remap.target = output;
    remap.size = SizeOfBox(part);
    remap.fill = static_cast<uint32_t>(node.whole[1]);
    if (node.kind == Kind::kWarp) {
      const double *m = node.real;
      const Affine affine{m[0], m[1], m[2], m[3], m[4], m[5]};
      remap.from = Remap::From::kAffine;
      remap.filter = static_cast<Filter>(node.whole[0]);
      remap.affine = remap.filter == Filter::kNearest ? InFixedPoint(affine) : affine;
    } else if (node.kind == Kind::kMap) {
      const int *indices = reinterpret_cast<const int *>(program_.tables + node.whole[0]);
      remap.from = Remap::From::kIndices;
      remap.columns = indices + part.left;
      remap.rows = indices + node.width + part.top;
    } else {
      remap.table = program_.tables + node.whole[0];
    }
    if (node.kind == Kind::kStore) {
      remap.target = At(node.whole[1], node.whole[2]);
      remap.channels = node.whole[3];
      remap.value_bytes = node.whole[4];
      remap.planar = node.whole[5];
    }
    return remap;
  }

  const Program &program_;
  std::vector<State> states_;
  std::deque<jpeg::Header> headers_;
  Arena arena_;
};

}  // namespace

void Run(const Program &program, daliforge::Cpu &cpu) {
  Forest forest(program);
  const std::unique_ptr<uint8_t[]> memory(new uint8_t[forest.bytes()]);
  forest.Bind(memory.get());
  cpu.ForEach(forest.files.size(),
              [&](int64_t i) { jpeg::DecodeOnCpu(forest.files[i], forest.tasks[i]); });
  for (const Wave &wave : forest.waves) {
    wave.resizes.Run(cpu);
    wave.steps.Run(cpu);
    cpu.ForEach(wave.remaps.size(), [&](int64_t i) {
      const Remap remap = wave.remaps[i];
      for (int y = 0; y < remap.size.height; y++) {
        for (int x = 0; x < remap.size.width; x++) remap.Write(x, y);
      }
    });
  }
}

void Run(const Program &program, daliforge::Gpu &gpu) {
  Forest forest(program);
  forest.Bind(gpu.Scratch(forest.bytes()));
  if (!forest.files.empty()) jpeg::DecodeOnGpu(forest.files, forest.tasks, gpu);
  for (const Wave &wave : forest.waves) {
    wave.resizes.Run(gpu);
    wave.steps.Run(gpu);
    if (wave.remaps.empty()) continue;
    int most = 0;
    for (const Remap &one : wave.remaps) most = Max(most, one.size.height * one.size.width);
    const daliforge::Span<const Remap> all{wave.remaps.data(), int64_t(wave.remaps.size())};
    gpu::LaunchRemaps(gpu.Upload(all), all.size, most, gpu.stream());
  }
}

bool IsDecodable(jpeg::File file, int width, int height) {
  jpeg::Header header;
  if (jpeg::ReadHeader(file, header) || header.width != width || header.height != height) {
    return false;
  }
  const std::unique_ptr<uint8_t[]> scan(
      new uint8_t[jpeg::UnstuffedRoom(file.size - header.scan_offset)]);
  return jpeg::Unstuff(file, header, scan.get()).complete;
}

}  // namespace daliforge_ops::replay
