// The reader as Python sees it. loading/pipeline/feeder.py is the only caller.
#pragma once

#include <unistd.h>

#include "common/calls.h"
#include "common/parts.h"
#include "load/reader.h"

namespace daliforge_ops::load {

// As an offset, it says that the image itself stands in place of a path.
constexpr int64_t kInMemory = -1;

// The Python class whose instances each keep a T, in a capsule.
template <class T>
class Class {
 public:
  static py::handle Define(py::handle module, const char *name) {
    const py::handle type(reinterpret_cast<PyObject *>(&PyType_Type));
    type_ = type(name, py::make_tuple(), py::object::Own(PyDict_New())).release();
    py::setattr(type_, "__module__", module.attr("__name__"));
    return py::setattr(module, name, type_), type_;
  }

  template <class... Arguments>
  static py::object Fill(py::object self, Arguments... arguments) {
    auto *held = new Held{{std::move(arguments)...}};
    py::setattr(self, "_held", py::object::Own(PyCapsule_New(held, nullptr, Free)));
    return self;
  }

  static py::object New() { return type_(); }

  static T &Of(py::handle self) {
    py::Expect(PyObject_IsInstance(self.ptr(), type_.ptr()) > 0, "its own class", self.ptr());
    return HeldBy(self.attr("_held").ptr())->value;
  }

 private:
  struct Held {
    T value;
    pid_t pid = getpid();
  };

  static Held *HeldBy(PyObject *capsule) {
    return static_cast<Held *>(PyCapsule_GetPointer(capsule, nullptr));
  }

  // A forked child has its parent's objects, but not the threads that use them and hold their
  // locks.
  static void Free(PyObject *capsule) {
    if (HeldBy(capsule)->pid == getpid()) delete HeldBy(capsule);
  }

  static inline py::handle type_;
};

struct OwnedReading {
  ~OwnedReading() { reading->Cancel(); }

  const std::shared_ptr<Reading> reading;
  const py::object places;  // The samples in memory point into these.
};

template <class T>
daliforge::Span<const T> NumbersIn(std::string_view view, size_t count) {
  daliforge::Require(view.size() == count * sizeof(T), "each sample needs its numbers");
  return {reinterpret_cast<const T *>(view.data()), int64_t(count)};
}

// `rows` has an offset, a size, a stamp, a key and whether to inspect the file, as int64.
inline py::object Start(py::handle reader, py::handle listed, std::string_view rows, bool decodes,
                        py::handle resize, int64_t seed) {
  const py::object places = py::Frozen(listed);
  std::vector<Sample> samples(Py_SIZE(places.ptr()));
  const int64_t *row = NumbersIn<int64_t>(rows, 5 * samples.size()).data;
  for (size_t i = 0; i < samples.size(); i++, row += 5) {
    py::Expect(PyBytes_Check(places[i].ptr()), "bytes", places[i].ptr());
    const auto place = places[i].cast<std::string_view>();
    const bool in_memory = row[0] == kInMemory;
    samples[i].source = {in_memory ? "" : std::string(place), in_memory ? place : "", row[0],
                         row[1], row[2]};
    if (place.find('\0') != place.npos) samples[i].source.path.clear();  // No file has that name.
    samples[i].key = row[3];
    samples[i].inspect = row[4];
  }
  Purpose purpose{decodes, {}, seed};
  if (!resize.is_none()) {
    daliforge::detail::UseState<ResizeRecipe>("Resize", resize.cast<py::dict>(),
                                              [&](auto &one) { purpose.resize = one; });
  }
  const auto reading = Class<Reader>::Of(reader).Start(std::move(samples), purpose);
  return Class<OwnedReading>::Fill(Class<OwnedReading>::New(), reading, places);
}

inline Reading &ReadingOf(py::handle self) { return *Class<OwnedReading>::Of(self).reading; }

inline void AwaitOrInterrupt(py::handle self) {
  Reading &reading = ReadingOf(self);
  if (reading.IsReady()) return;  // Getting the GIL back can take long.
  while (!PyErr_CheckSignals()) {
    const py::gil_scoped_release unlocked;
    if (reading.Await(std::chrono::milliseconds(100))) return;
  }
  throw py::error_already_set();
}

// For each sample its verdict, its result's height and width, and its working bytes, as int64.
inline py::object Outcomes(py::handle self) {
  AwaitOrInterrupt(self);
  std::vector<int64_t> rows;
  for (const Sample &one : ReadingOf(self).batch.samples) {
    rows.insert(rows.end(), {int64_t(one.verdict), one.draw.y.count, one.draw.x.count,
                             int64_t(one.working_bytes)});
  }
  return py::object::Own(PyBytes_FromStringAndSize(reinterpret_cast<const char *>(rows.data()),
                                                   rows.size() * sizeof(int64_t)));
}

// On a GPU, the work is only queued. The caller keeps the result and the batch until it is done.
inline std::vector<py::object> Decode(py::handle self, py::handle place, size_t first, size_t end,
                                      int64_t pixels, int64_t damaged) {
  Batch &batch = ReadingOf(self).batch;
  daliforge::Require(ReadingOf(self).IsReady() && first < end && end <= batch.samples.size(),
                     "these samples are not prepared");
  return RunAt(place, [&](auto &device) {
    batch.Decode(first, end, BytesAt(pixels), BytesAt(damaged), device);
  });
}

// For TakeFiles, which deletes it. A pipeline may outlive the batches that it was fed.
inline int64_t Ticket(py::handle self) {
  return reinterpret_cast<int64_t>(
      new std::weak_ptr<Reading>(Class<OwnedReading>::Of(self).reading));
}

inline bool IsReady(py::handle self) { return ReadingOf(self).IsReady(); }
inline void Open(py::handle self, int cores, int device) {
  Class<Reader>::Fill(self, cores, device);
}
inline int Concurrency(py::handle self) { return Class<Reader>::Of(self).Concurrency(); }
inline double Latency(py::handle self) { return Class<Reader>::Of(self).Latency(); }

inline void DefineReader(py::handle m) {
  const py::handle reading = Class<OwnedReading>::Define(m, "Reading");
  py::Define<IsReady>(reading, "is_ready");
  py::Define<Outcomes>(reading, "outcomes");
  py::Define<Decode>(reading, "decode");
  py::Define<Ticket>(reading, "ticket");
  const py::handle reader = Class<Reader>::Define(m, "Reader");
  py::Define<Open>(reader, "__init__");
  py::Define<Start>(reader, "start");
  py::Define<Concurrency>(reader, "concurrency");
  py::Define<Latency>(reader, "latency");
  py::setattr(m, "PART_BYTES", py::cast(kPartBytes));
}

}  // namespace daliforge_ops::load
