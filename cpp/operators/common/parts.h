// Runs a large batch in parts, one after another, which use the same device memory.
#pragma once

#include <daliforge/devices.h>

#include <vector>

namespace daliforge_ops {

// It holds 512 whole images of ImageNet's size, or eight of 12 megapixels.
constexpr size_t kPartBytes = size_t{384} << 20;

class Parts {
 public:
  // Takes the scratch memory that each item needs, which may be an estimate. An item that needs
  // more than `most` is a part by itself.
  explicit Parts(const std::vector<size_t> &bytes, size_t most = kPartBytes) {
    size_t sum = 0;
    for (size_t i = 0; i < bytes.size(); i++) {
      if (i > 0 && sum + bytes[i] > most) ends_.push_back(i), sum = 0;
      sum += bytes[i];
      largest_ = daliforge::Max(largest_, sum);
    }
    if (!bytes.empty()) ends_.push_back(bytes.size());
  }

  // Calls work(first, end, gpu) for each part. Its scratch memory is valid only for that part.
  template <class Work>
  void Run(daliforge::Gpu &gpu, const Work &work) const {
    if (ends_.size() == 1) return work(size_t{0}, ends_[0], gpu);
    Reusing reusing(gpu, largest_);
    for (size_t part = 0; part < ends_.size(); part++, reusing.Rewind()) {
      work(part ? ends_[part - 1] : 0, ends_[part], static_cast<daliforge::Gpu &>(reusing));
    }
  }

 private:
  // The work on a stream runs in order, so a part need not wait for the one before it.
  class Reusing final : public daliforge::Gpu {
   public:
    Reusing(daliforge::Gpu &owner, size_t expected) : owner_(owner), expected_(expected) {}

    daliforge::GpuStream stream() const override { return owner_.stream(); }
    daliforge::Cpu &host() override { return owner_.host(); }

    void Rewind() {
      for (Piece &piece : pieces_) piece.used = 0;
    }

   private:
    struct Piece {
      uint8_t *memory;
      size_t size, used;
    };

    void *DeviceBytes(size_t bytes) override {
      bytes = daliforge::RoundUp<size_t>(bytes, 256);
      for (Piece &piece : pieces_) {
        if (bytes <= piece.size - piece.used) return piece.memory + (piece.used += bytes) - bytes;
      }
      const size_t size = daliforge::Max(bytes, pieces_.empty() ? expected_ : 0);
      return pieces_.emplace_back(Piece{owner_.Scratch(size), size, bytes}).memory;
    }
    void *HostBytes(size_t bytes) override { return owner_.Staging(bytes); }

    daliforge::Gpu &owner_;
    size_t expected_;
    std::vector<Piece> pieces_;
  };

  std::vector<size_t> ends_;
  size_t largest_ = 0;
};

}  // namespace daliforge_ops
