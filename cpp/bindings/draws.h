// A recipe's draws as plain Python values, for comparing them with timm's.
#pragma once

#include "bindings/inputs.h"

namespace daliforge_ops {

inline py::tuple Described(Box box) {
  return py::make_tuple(box.top, box.left, box.bottom, box.right);
}

inline const char *Described(Filter filter) {
  return filter == Filter::kBicubic ? "bicubic" : "bilinear";
}

// (hflip, vflip, [(name, value, filter)], [erased box]) for each key.
inline void ListDraws(const AugmentRecipe &recipe, const Batch &batch, Size size, py::list &out) {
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
inline void ListDraws(const ResizeRecipe &recipe, const Batch &batch, Size size, py::list &out) {
  for (const int64_t key : batch.keys) {
    const ResizeDraw draw = recipe.Draw(batch.seed, key, size);
    out.append(py::make_tuple(Described(draw.crop), Described(draw.x.filter)));
  }
}

// (lambda, cut box or None) for each key.
inline void ListDraws(const MixRecipe &recipe, const Batch &batch, Size size, py::list &out) {
  for (const MixDraw &draw : recipe.Draw(batch.seed, batch.keys, {}, size)) {
    out.append(
        py::make_tuple(draw.lambda, draw.cut ? py::object(Described(draw.box)) : py::none()));
  }
}

// With no keys, this only checks the arguments.
inline py::list Draws(const std::string &name, const py::dict &values, int64_t seed, Integers keys,
                      int64_t height, int64_t width) {
  const DictArguments arguments(values);
  const Batch batch{{}, seed, std::move(keys)};
  const Size size = CheckedImageSize(height, width, kChannels);
  py::list out;
  const int which = OneOf("operator", name, {"augment", "resize", "mix"});
  if (which == 0) ListDraws(AugmentRecipe(arguments), batch, size, out);
  if (which == 1) ListDraws(ResizeRecipe(arguments), batch, size, out);
  if (which == 2) ListDraws(MixRecipe(arguments), batch, size, out);
  return out;
}

}  // namespace daliforge_ops
