// The reader as Python sees it. loading/pipeline/feeder.py is the only caller.
#pragma once

#include <unistd.h>

#include "common/calls.h"
#include "common/parts.h"
#include "load/reader.h"

namespace daliforge_ops::load {

namespace py = pybind11;

// As an offset, it says that the image itself stands in place of a path.
constexpr int64_t kInMemory = -1;

// A forked child has its parent's objects, but not the threads that use them and hold their locks.
template <class T>
struct LeakInChild {
  void operator()(T *object) const {
    if (getpid() == pid) delete object;
  }
  pid_t pid = getpid();
};
template <class T>
using Held = std::unique_ptr<T, LeakInChild<T>>;

struct OwnedReading {
  ~OwnedReading() { reading->Cancel(); }

  const std::shared_ptr<Reading> reading;
  const py::tuple places;  // The samples in memory point into these.
};

template <class T>
daliforge::Span<const T> NumbersIn(const py::bytes &bytes, size_t count) {
  const std::string_view view = bytes;
  daliforge::Require(view.size() == count * sizeof(T), "each sample needs its numbers");
  return {reinterpret_cast<const T *>(view.data()), int64_t(count)};
}

// `rows` has an offset, a size, a stamp, a key and whether to inspect the file, as int64.
inline Held<OwnedReading> Start(Reader &reader, const py::tuple &places, const py::bytes &rows,
                                bool decodes, const std::optional<py::dict> &resize, int64_t seed) {
  std::vector<Sample> samples(places.size());
  const int64_t *row = NumbersIn<int64_t>(rows, 5 * samples.size()).data;
  for (size_t i = 0; i < samples.size(); i++, row += 5) {
    const std::string_view place = places[i].cast<py::bytes>();
    const bool in_memory = row[0] == kInMemory;
    samples[i].source = {in_memory ? "" : std::string(place), in_memory ? place : "", row[0],
                         row[1], row[2]};
    if (place.find('\0') != place.npos) samples[i].source.path.clear();  // No file has that name.
    samples[i].key = row[3];
    samples[i].inspect = row[4];
  }
  Purpose purpose{decodes, {}, seed};
  if (resize) {
    daliforge::WithState<ResizeRecipe>("Resize", *resize, [&](auto &one) { purpose.resize = one; });
  }
  return Held<OwnedReading>(new OwnedReading{reader.Start(std::move(samples), purpose), places});
}

inline void AwaitOrInterrupt(OwnedReading &self) {
  if (self.reading->IsReady()) return;  // Getting the GIL back can take long.
  while (!PyErr_CheckSignals()) {
    const py::gil_scoped_release unlocked;
    if (self.reading->Await(std::chrono::milliseconds(100))) return;
  }
  throw py::error_already_set();
}

// For each sample its verdict, its result's height and width, and its working bytes, as int64.
inline py::bytes Outcomes(OwnedReading &self) {
  AwaitOrInterrupt(self);
  std::vector<int64_t> rows;
  for (const Sample &one : self.reading->batch.samples) {
    rows.insert(rows.end(), {int64_t(one.verdict), one.draw.y.count, one.draw.x.count,
                             int64_t(one.working_bytes)});
  }
  return {reinterpret_cast<const char *>(rows.data()), rows.size() * sizeof(int64_t)};
}

// On a GPU, the work is only queued. The caller keeps the result and the batch until it is done.
inline std::vector<py::object> Decode(OwnedReading &self, py::handle place, size_t first,
                                      size_t end, int64_t pixels, int64_t damaged) {
  Batch &batch = self.reading->batch;
  daliforge::Require(self.reading->IsReady() && first < end && end <= batch.samples.size(),
                     "these samples are not prepared");
  return RunAt(place, [&](auto &device) {
    batch.Decode(first, end, BytesAt(pixels), BytesAt(damaged), device);
  });
}

inline void BindReader(py::module_ &m) {
  py::class_<OwnedReading, Held<OwnedReading>>(m, "Reading", py::module_local())
      .def("is_ready", [](OwnedReading &self) { return self.reading->IsReady(); })
      .def("outcomes", Outcomes)
      .def("decode", Decode)
      // For TakeFiles, which deletes it. A pipeline may outlive the batches that it was fed.
      .def("ticket", [](OwnedReading &self) {
        return reinterpret_cast<int64_t>(new std::weak_ptr<Reading>(self.reading));
      });
  py::class_<Reader, Held<Reader>>(m, "Reader", py::module_local())
      .def(py::init<int, int>())
      .def("start", Start)
      .def("concurrency", &Reader::Concurrency)
      .def("latency", &Reader::Latency);
  m.attr("PART_BYTES") = kPartBytes;
}

}  // namespace daliforge_ops::load
