#include "replay/job.h"

#include <daliforge/errors.h>

#include <deque>
#include <memory>

#include "augment/job.h"
#include "common/parts.h"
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
jpeg::Crop CropOf(Box box) {
  return {box.top, box.left, box.bottom - box.top, box.right - box.left};
}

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
      if (node.source >= 0) states_[node.source].AddReader(PartOfSource(i), IsStep(node));
    }
    for (int64_t i = 0; i < program.nodes.size; i++) {
      if (program.nodes[i].source < 0) trees_.emplace_back().first = i;
      trees_.back().end = i + 1;
      trees_.back().pixel_bytes += PixelBytes(i);
      if (program.nodes[i].kind == Kind::kFile) ReadHeader(program.nodes[i], trees_.back().header);
    }
  }

  size_t trees() const { return trees_.size(); }

  // About how much device memory each tree needs.
  std::vector<size_t> Needs() const {
    std::vector<size_t> needs;
    for (const Tree &tree : trees_) {
      size_t &bytes = needs.emplace_back(tree.pixel_bytes);
      for (int64_t i = tree.first; i < tree.end; i++) bytes += ScratchBytes(tree, i);
    }
    return needs;
  }

  // Lists the work of some trees, whose images go into take(bytes).
  template <class Take>
  void Bind(size_t first, size_t end, const Take &take) {
    files.clear();
    waves.clear();
    size_t bytes = 0;
    for (size_t t = first; t < end; t++) bytes += trees_[t].pixel_bytes;
    uint8_t *memory = take(bytes);
    for (size_t t = first; t < end; t++) {
      const Tree &tree = trees_[t];
      for (int64_t i = tree.first; i < tree.end; memory += PixelBytes(i++)) Add(tree, i, memory);
    }
  }

  std::vector<jpeg::FileTask> files;
  std::deque<Wave> waves;

 private:
  struct State {
    Box part;     // of the node's image
    Image image;  // that part
    int readers, wave;
    bool read_by_step, merged;  // A step that only another one reads is done along with that.

    void AddReader(Box box, bool is_step) {
      read_by_step = is_step;
      part = readers++ == 0 ? box
                            : Box{Min(part.top, box.top), Min(part.left, box.left),
                                  Max(part.bottom, box.bottom), Max(part.right, box.right)};
    }
  };

  struct Tree {
    int64_t first, end;  // its nodes
    size_t pixel_bytes;
    jpeg::Header header;  // if its root is a file
  };

  static size_t BytesOf(Size size) { return size_t{kChannels} * size.height * size.width; }

  size_t PixelBytes(int64_t i) const {
    const Kind kind = program_.nodes[i].kind;
    const bool has_pixels = kind == Kind::kFile || (kind >= Kind::kResize && kind != Kind::kStore);
    return has_pixels && !states_[i].merged
               ? RoundUp<size_t>(BytesOf(SizeOfBox(states_[i].part)), 16)
               : 0;
  }

  size_t ScratchBytes(const Tree &tree, int64_t i) const {
    constexpr size_t kForTables = 1 << 14;
    const Node &node = program_.nodes[i];
    if (node.kind == Kind::kFile) {
      const jpeg::Crop crop = CropOf(states_[i].part);
      return jpeg::PreparedRoom(tree.header, crop) + jpeg::WorkingBytes(tree.header, crop);
    }
    if (IsStep(node)) return 2 * PixelBytes(i) + kForTables;
    if (node.kind != Kind::kResize) return 0;
    // The image between the two sweeps, whichever comes first, and their weights.
    const Size from = SizeOfBox(PartOfSource(i)), to = SizeOfBox(states_[i].part);
    return Max(BytesOf({from.height, to.width}), BytesOf({to.height, from.width})) +
           32 * size_t(from.height + from.width) + kForTables;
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

  void Add(const Tree &tree, int64_t i, uint8_t *output) {
    const Node &node = program_.nodes[i];
    State &state = states_[i];
    const Size size = SizeOfBox(state.part);
    state.image = DenseImage(output, size.height, size.width);
    if (node.kind == Kind::kFile) {
      files.push_back({FileOf(node), &tree.header, CropOf(state.part), output,
                       program_.damaged + node.whole[2]});
      return;
    }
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

  jpeg::File FileOf(const Node &node) const {
    return {program_.files + node.whole[0], node.whole[1]};
  }

  void ReadHeader(const Node &node, jpeg::Header &header) const {
    daliforge::Require(!jpeg::ReadHeader(FileOf(node), header) && header.width == node.width &&
                           header.height == node.height,
                       "a file is not the one that was recorded");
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
  std::deque<Tree> trees_;
};

}  // namespace

void Run(const Program &program, daliforge::Cpu &cpu) {
  Forest forest(program);
  std::unique_ptr<uint8_t[]> memory;
  forest.Bind(0, forest.trees(), [&](size_t bytes) {
    memory.reset(new uint8_t[bytes]);
    return memory.get();
  });
  cpu.ForEach(forest.files.size(), [&](int64_t i) { jpeg::DecodeOnCpu(forest.files[i]); });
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

static void RunPart(Forest &forest, size_t first, size_t end, daliforge::Gpu &gpu) {
  forest.Bind(first, end, [&](size_t bytes) { return gpu.Scratch(bytes); });
  jpeg::DecodeOnGpu(forest.files, gpu);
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

void Run(const Program &program, daliforge::Gpu &gpu) {
  Forest forest(program);
  Parts(forest.Needs()).Run(gpu, [&](size_t first, size_t end, daliforge::Gpu &reused) {
    RunPart(forest, first, end, reused);
  });
}

bool IsDecodable(jpeg::File file, int width, int height) {
  jpeg::Header header;
  if (jpeg::ReadHeader(file, header) || header.width != width || header.height != height) {
    return false;
  }
  if (header.has_passes) return !header.breaks_off;
  const jpeg::Crop whole{0, 0, height, width};
  const std::unique_ptr<uint8_t[]> prepared(new uint8_t[jpeg::PreparedRoom(header, whole)]);
  return jpeg::Prepare(file, header, whole, prepared.get()).complete;
}

}  // namespace daliforge_ops::replay
