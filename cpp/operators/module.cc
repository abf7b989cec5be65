// The Python module: the kit's functions, the loaders' reader, the DataLoader's replay, and a
// recipe's draws as plain Python values, for comparing them with timm's.
#include <daliforge/module.h>

#include "augment/recipe.h"
#include "common/calls.h"
#include "common/clips.h"
#include "common/image_header.h"
#include "common/vectors.h"
#include "decode/header.h"
#include "load/bindings.h"
#include "mix/recipe.h"
#include "replay/job.h"
#include "resize/recipe.h"

namespace daliforge_ops {
namespace {

namespace py = pybind11;

struct Batch {
  int64_t seed;
  std::vector<int64_t> keys;
};

py::tuple Described(Box box) { return py::make_tuple(box.top, box.left, box.bottom, box.right); }

const char *Described(Filter filter) {
  constexpr const char *kNames[] = {"bilinear", "bicubic", "nearest"};
  return kNames[static_cast<int>(filter)];
}

// (hflip, vflip, [(name, value, filter)], [erased box]) for each key.
void ListDraws(const AugmentRecipe &recipe, const Batch &batch, Size size, py::list &out) {
  AugmentDraw draw;
  for (const int64_t key : batch.keys) {
    recipe.Draw(batch.seed, key, size, draw);
    py::list steps, boxes;
    for (const Step &step : draw.steps) {
      const py::object value = TakesValue(step.op) ? py::cast(step.value) : py::none();
      steps.append(py::make_tuple(NameOf(step.op), value, Described(step.filter)));
    }
    for (const Erasure &erasure : draw.erasures) boxes.append(Described(erasure.box));
    out.append(py::make_tuple(draw.hflip, draw.vflip, steps, boxes));
  }
}

// (crop box, filter) for each key.
void ListDraws(const ResizeRecipe &recipe, const Batch &batch, Size size, py::list &out) {
  for (const int64_t key : batch.keys) {
    const ResizeDraw draw = recipe.Draw(batch.seed, key, size);
    out.append(py::make_tuple(Described(draw.crop), Described(draw.x.filter)));
  }
}

// (lambda, cut box or None) for each key.
void ListDraws(const MixRecipe &recipe, const Batch &batch, Size size, py::list &out) {
  for (const MixDraw &draw : recipe.Draw(batch.seed, batch.keys, {}, size)) {
    out.append(
        py::make_tuple(draw.lambda, draw.cut ? py::object(Described(draw.box)) : py::none()));
  }
}

template <class Recipe>
void ListDraws(const std::string &name, const py::dict &constants, const Batch &batch, Size size,
               py::list &out) {
  daliforge::WithState<Recipe>(name, constants,
                               [&](const Recipe &recipe) { ListDraws(recipe, batch, size, out); });
}

py::list Draws(const std::string &name, const py::dict &constants, int64_t seed,
               std::vector<int64_t> keys, int64_t height, int64_t width) {
  const Batch batch{seed, std::move(keys)};
  const Size size = CheckedImageSize(height, width, kChannels);
  py::list out;
  const int which = OneOf("operator", name.c_str(), {"Augment", "Resize", "Mix"});
  if (which == 0) ListDraws<AugmentRecipe>(name, constants, batch, size, out);
  if (which == 1) ListDraws<ResizeRecipe>(name, constants, batch, size, out);
  if (which == 2) ListDraws<MixRecipe>(name, constants, batch, size, out);
  return out;
}

// On a GPU, the work is only queued. The caller keeps the result, and all else, until it is done.
std::vector<py::object> Replay(py::handle place, py::handle nodes, int64_t count, int64_t files,
                               int64_t tables, int64_t damaged, std::vector<int64_t> addresses) {
  auto *listed = reinterpret_cast<replay::Node *>(daliforge::detail::AddressOf(nodes));
  const replay::Program program{
      {listed, count}, BytesAt(files), BytesAt(tables), BytesAt(damaged), std::move(addresses)};
  return RunAt(place, [&](auto &device) { replay::Run(program, device); });
}

}  // namespace

PYBIND11_MODULE(_native, m) {
  daliforge::BindOperators(m);
  load::BindReader(m);
  m.def("draws", Draws);
  m.def("replay", Replay);
  m.def("is_decodable", [](std::string_view file, int width, int height) {
    return replay::IsDecodable(jpeg::FileOf(file), width, height);
  });
  m.def("reason_to_refuse",
        [](std::string_view file) { return jpeg::ReasonToRefuse(jpeg::FileOf(file)); });
  m.def("claimed_size", [](std::string_view file) {
    const ImageHeader header = ReadImageHeader(file);
    return py::make_tuple(header.height, header.width);
  });
  m.def("jpeg_header_length",
        [](std::string_view file) { return ReadImageHeader(file).pixels_at; });
  m.attr("MAX_BYTES") = load::kMaxEncodedBytes;
  m.attr("MAX_PIXELS") = jpeg::kDefaultMaxPixels;
  m.attr("MAX_SIDE") = kMaxSide;
  m.attr("USES_AVX2") = cpu::UsesAvx2();
}

}  // namespace daliforge_ops
