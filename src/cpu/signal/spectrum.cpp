#include "cpu/signal/spectrum.h"

#include <algorithm>
#include <array>
#include <bit>
#include <variant>

#include "compute/fft/fft.h"
#include "memory/scratch.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

using compute::ComplexSignals;
using Job = SpectrumMaker::Job;

// Signals that are transformed side by side: enough to fill any vector, unless they would then crowd the cache.
constexpr int64_t kMostBatch = 8;
constexpr int64_t kMostBatchElements = 65536;

/// Some consecutive signals of a job.
class Batch {
 public:
  Batch(const Job& job, int64_t first, int64_t size) : job_(&job), first_(first), size_(size) {}

  int64_t size() const { return size_; }

  /// Reads `count` elements of one part of the inputs.
  void load(int64_t part, int64_t count, double* to) const {
    const Tensor& inputs = job_->inputs;
    const int64_t present = part < inputs.dim(3) ? std::min(count, inputs.dim(2)) : 0;
    const int64_t stride = inputs.stride(2);
    const std::array<int64_t, kMostBatch> starts = starts_in(inputs, part);
    dispatch<kNativeFloats>(inputs.type(), [&]<class T>() {
      const T* window = job_->window != nullptr ? job_->window->data<T>() : nullptr;
      for (int64_t k = 0; k < present; ++k) {
        const double factor = window != nullptr ? window[k] : 1;
        const T* from = inputs.data<T>() + k * stride;
        for (int64_t b = 0; b < size_; ++b) to[k * size_ + b] = from[starts[b]] * factor;
      }
    });
    std::fill(to + present * size_, to + count * size_, 0.0);
  }

  /// Writes one part of the outputs.
  void store(int64_t part, const double* from) const {
    const Tensor& outputs = job_->outputs;
    const double scale = job_->inverse ? 1 / static_cast<double>(job_->length) : 1;
    const int64_t count = outputs.dim(2);
    const int64_t stride = outputs.stride(2);
    const std::array<int64_t, kMostBatch> starts = starts_in(outputs, part);
    dispatch<kNativeFloats>(outputs.type(), [&]<class T>() {
      for (int64_t k = 0; k < count; ++k) {
        T* to = outputs.mutable_data<T>() + k * stride;
        for (int64_t b = 0; b < size_; ++b) to[starts[b]] = static_cast<T>(from[k * size_ + b] * scale);
      }
    });
  }

 private:
  std::array<int64_t, kMostBatch> starts_in(const Tensor& signals, int64_t part) const {
    std::array<int64_t, kMostBatch> starts{};
    for (int64_t b = 0; b < size_; ++b) {
      const int64_t outer = (first_ + b) / signals.dim(1);
      const int64_t inner = (first_ + b) % signals.dim(1);
      starts[b] = outer * signals.stride(0) + inner * signals.stride(1) + part * signals.stride(3);
    }
    return starts;
  }

  const Job* job_;
  int64_t first_;
  int64_t size_;
};

void transform(const Job& job, const compute::Fft& fft, const Batch& batch, ComplexSignals scratch) {
  batch.load(0, job.length, scratch.real);
  batch.load(1, job.length, scratch.imaginary);
  job.inverse ? fft.inverse(scratch, batch.size()) : fft.forward(scratch, batch.size());
  batch.store(0, scratch.real);
  batch.store(1, scratch.imaginary);
}

void transform(const Job& job, const compute::RealFft& fft, const Batch& batch, ComplexSignals bins) {
  const int64_t size = batch.size();
  const int64_t bin_count = job.length / 2 + 1;
  const Scratch<double> samples(job.length * size);
  if (job.inverse) {
    batch.load(0, bin_count, bins.real);
    batch.load(1, bin_count, bins.imaginary);
    fft.inverse(bins, samples.data(), size);
    batch.store(0, samples.data());
    return;
  }
  batch.load(0, job.length, samples.data());
  fft.forward(samples.data(), bins, size);
  for (int64_t k = bin_count; k < job.outputs.dim(2); ++k) {
    for (int64_t b = 0; b < size; ++b) {
      bins.real[k * size + b] = bins.real[(job.length - k) * size + b];
      bins.imaginary[k * size + b] = -bins.imaginary[(job.length - k) * size + b];
    }
  }
  batch.store(0, bins.real);
  batch.store(1, bins.imaginary);
}

}  // namespace

struct SpectrumMaker::Plan {
  int64_t length;
  std::variant<compute::Fft, compute::RealFft> fft;
};

void SpectrumMaker::run(const Job& job, const Threads& threads) const {
  const std::shared_ptr<const Plan> plan = plan_for(job.length, (job.inverse ? job.outputs : job.inputs).dim(3) == 1);
  const int64_t count = job.outputs.dim(0) * job.outputs.dim(1);
  const auto fitting = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(kMostBatchElements / job.length)));
  const int64_t size = std::clamp<int64_t>(fitting, 1, std::min(kMostBatch, count));
  constexpr int64_t kElementCost = 32;
  parallel_for(threads, ceil_div(count, size), size * job.length * kElementCost, [&](int64_t begin, int64_t end) {
    const Scratch<double> real(job.length * size);
    const Scratch<double> imaginary(job.length * size);
    for (int64_t first = begin * size; first < end * size; first += size) {
      const Batch batch(job, first, std::min(size, count - first));
      std::visit([&](const auto& fft) { transform(job, fft, batch, {real.data(), imaginary.data()}); }, plan->fft);
    }
  });
}

std::shared_ptr<const SpectrumMaker::Plan> SpectrumMaker::plan_for(int64_t length, bool is_real) const {
  // Nobody waits for the lock, since in a forked child its holder may not exist.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock && last_plan_ && last_plan_->length == length &&
      std::holds_alternative<compute::RealFft>(last_plan_->fft) == is_real) {
    return last_plan_;
  }
  auto plan = std::make_shared<const Plan>(is_real ? Plan{length, compute::RealFft(length)}
                                                   : Plan{length, compute::Fft(length)});
  if (lock) last_plan_ = plan;
  return plan;
}

}  // namespace ortolan::impl::cpu
