// What becomes of one sample's outputs: they are stored, or replaced by the gradient of a mean loss by them.

#include <algorithm>
#include <cmath>

#include "interface.h"

class Loss {
 public:
  // `room` holds `size` floats.
  Loss(const Objective& objective, int size, Index batch, float* room) : o_(objective), size_(size), precision_(room) {
    share_ = 1.f / (o_.goal == kSurrogate ? batch : batch * size);
    for (int j = 0; j < size && o_.goal == kSurrogate; ++j) {
      const double change = double{o_.old_log_std[j]} - o_.log_std[j];
      precision_[j] = std::exp(-o_.log_std[j]);
      log_scale_ += o_.log_std[j] + 0.9189385332046727;  // log(2 pi) / 2
      divergence_ += 0.5 * std::expm1(2 * change) - change;
    }
  }

  // Returns whether `values` now holds a gradient that needs the backward pass.
  bool Apply(Index row, float* __restrict values, float* __restrict gradient) const {
    const Index at = row * size_;
    if (o_.goal == kSurrogate) return Surrogate(row, values, gradient);
    if (o_.goal == kInfer) {
      for (int j = 0; j < size_; ++j) o_.outputs[at + j] = values[j];
      for (int j = 0; j < size_ && o_.actions; ++j) o_.actions[at + j] = values[j] + o_.noise[at + j];
      return false;
    }
    for (int j = 0; j < size_; ++j) {
      const float error = values[j] - o_.targets[at + j];
      const float slope = o_.goal == kSquaredError ? 2 * error : std::clamp(error, -1.f, 1.f);
      gradient[kLossSlot] += share_ * (o_.goal == kSquaredError ? error * error : slope * (error - 0.5f * slope));
      values[j] = share_ * slope;
    }
    return true;
  }

 private:
  // -min(A ratio, A clip(ratio)) - entropy, of a Gaussian with means `values`; and its KL divergence from the old one.
  bool Surrogate(Index row, float* __restrict values, float* __restrict gradient) const {
    const float *actions = o_.targets + row * size_, *old_means = o_.old_means + row * size_;
    float squares = 0, shifts = 0;
    for (int j = 0; j < size_; ++j) {
      const float shift = (old_means[j] - values[j]) * precision_[j];
      values[j] = (actions[j] - values[j]) * precision_[j];
      squares += values[j] * values[j];
      shifts += shift * shift;
    }
    const float ratio = std::exp(static_cast<float>(-0.5 * squares - log_scale_ - o_.old_log_probs[row]));
    const float gain = o_.advantages[row] * ratio;
    const float clipped = o_.advantages[row] * std::clamp(ratio, 1 - o_.clip, 1 + o_.clip);
    const float by_log_prob = -share_ * gain * (gain <= clipped);  // a product, so that a NaN gets through
    gradient[kLossSlot] -= share_ * std::min(gain, clipped);
    gradient[kClippedSlot] += share_ * (std::abs(ratio - 1) > o_.clip);
    gradient[kDivergenceSlot] += share_ * (divergence_ + 0.5 * shifts);
    for (int j = 0; j < size_; ++j) {
      gradient[kLogStdSlot + j] += by_log_prob * (values[j] * values[j] - 1) - share_ * o_.entropy;
      values[j] *= precision_[j] * by_log_prob;
    }
    return by_log_prob != 0;
  }

  const Objective o_;
  const int size_;
  float* const precision_;
  float share_;
  double log_scale_ = 0, divergence_ = 0;
};
