#include "compute/fft/fft.h"

#include <complex>
#include <numbers>

#include "support/each_target.h"
#include "support/guarded.h"

namespace ortolan::impl::compute {
namespace {

using testing::Guarded;

constexpr int64_t kLengths[] = {1, 2, 3, 4, 5, 6, 7, 8, 11, 22, 49, 60, 64};
constexpr int64_t kBatches[] = {1, 3, 9};

/// Compares the first `count` bins with the definition. `imaginary` is null for real signals.
void expect_spectrum(const double* real, const double* imaginary, int64_t length, int64_t batch, ComplexSignals bins,
                     int64_t count) {
  for (int64_t at = 0; at < count * batch; ++at) {
    const int64_t bin = at / batch;
    std::complex<double> sum;
    for (int64_t k = 0, i = at % batch; k < length; ++k, i += batch) {
      const double turns = static_cast<double>(k * bin % length) / static_cast<double>(length);
      sum += std::complex(real[i], imaginary != nullptr ? imaginary[i] : 0) *
             std::polar(1.0, -2 * std::numbers::pi * turns);
    }
    ASSERT_LT(std::abs(sum - std::complex(bins.real[at], bins.imaginary[at])), 1e-13) << length << " x " << batch;
  }
}

TEST(Fft, FollowsTheDefinition) {
  testing::for_each_target([] {
    for (const int64_t length : kLengths) {
      for (const int64_t batch : kBatches) {
        const Guarded<double> real(length * batch, 1), imaginary(length * batch, 2);
        const Guarded<double> bins_real(length * batch, 1), bins_imaginary(length * batch, 2);
        const ComplexSignals bins{bins_real.data(), bins_imaginary.data()};
        Fft(length).forward(bins, batch);
        expect_spectrum(real.data(), imaginary.data(), length, batch, bins, length);
      }
    }
  });
}

TEST(RealFft, FollowsTheDefinitionAndReturns) {
  testing::for_each_target([] {
    for (const int64_t length : kLengths) {
      for (const int64_t batch : kBatches) {
        const int64_t count = length / 2 + 1;
        const Guarded<double> samples(length * batch, 1), restored(length * batch);
        const Guarded<double> real(count * batch), imaginary(count * batch);
        const ComplexSignals bins{real.data(), imaginary.data()};
        const RealFft fft(length);
        fft.forward(samples.data(), bins, batch);
        expect_spectrum(samples.data(), nullptr, length, batch, bins, count);
        fft.inverse(bins, restored.data(), batch);
        for (int64_t i = 0; i < length * batch; ++i) {
          ASSERT_NEAR(restored[i] / static_cast<double>(length), samples[i], 1e-14) << length << " x " << batch;
        }
      }
    }
  });
}

}  // namespace
}  // namespace ortolan::impl::compute
