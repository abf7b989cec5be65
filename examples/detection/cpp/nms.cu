#include <daliforge/operator.h>
using namespace daliforge;

struct Nms {
  Input<float, 2> boxes{"boxes", "A row of left, top, right and bottom for each box."};
  Input<float, 1> scores{"scores", "One for each box."};
  Argument<double> iou{"iou", 0.5, "A box that overlaps a better one by more is dropped."};
  Output<int64_t, 1> kept{"kept", "The numbers of the boxes that remain, the best first."};
  Scratch<int> order;  // of the boxes by score, with -1 for one that is dropped

  void Setup() {
    Require(boxes.shape[1] == 4 && boxes.shape[0] == scores.size, "give 4 sides for each score");
    kept.ResizeAtMost(scores.size);
    order.Resize(scores.size);
  }

  DALIFORGE_HOST_DEVICE float Score(int i) const { return isnan(scores(i)) ? INFINITY : scores(i); }

  DALIFORGE_HOST_DEVICE float Shared(int i, int j) const {
    const float width = Min(boxes(i, 2), boxes(j, 2)) - Max(boxes(i, 0), boxes(j, 0));
    const float height = Min(boxes(i, 3), boxes(j, 3)) - Max(boxes(i, 1), boxes(j, 1));
    return Max(width, 0.f) * Max(height, 0.f);
  }

  DALIFORGE_HOST_DEVICE void Sample(Threads threads) const {
    int count = scores.size, found = 0;
    for (int i = threads.index; i < count; i += threads.count) {
      int rank = 0;
      for (int j = 0; j < count; j++) rank += j < i ? Score(j) >= Score(i) : Score(j) > Score(i);
      order(rank) = i;
    }
    for (int a = 0; threads.Sync(), a < count; a++) {
      const int i = order(a);
      if (i >= 0 && threads.index == 0) kept(found++) = i;
      for (int b = a + 1 + threads.index; i >= 0 && b < count; b += threads.count) {
        int &j = order(b);
        if (j >= 0 && Shared(i, j) / (Shared(i, i) + Shared(j, j) - Shared(i, j)) > iou) j = -1;
      }
    }
    if (threads.index == 0) kept.Keep(found);
  }
};
DALIFORGE_OPERATOR(Nms, "Non-maximum suppression, as in torchvision.");
