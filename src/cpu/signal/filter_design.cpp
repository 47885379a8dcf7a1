#include <cmath>
#include <numbers>

#include "base/check_cancelled.h"
#include "compute/convert/convert.h"
#include "memory/scratch.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

ElementType read_output_type(NodeInfo& node) {
  const ElementType type = node.element_type("output_datatype", ElementType::Float32);
  if (!kNumbers.contains(type))
    invalid_graph("attribute 'output_datatype' is {}. It must be one of: {}.", type, kNumbers);
  return type;
}

Dim at_least(const Inference& op, size_t input, int64_t least, const char* name) {
  const Dim value = op.integer(input);
  if (known_less(value, least)) invalid_argument("{} is {}. It must be at least {}.", name, value, least);
  return value;
}

void write_output(const Execution& op, const Scratch<double>& values) {
  compute::convert(Tensor(ElementType::Float64, op.output().shape(), values.data()), op.output(), op.threads());
}

enum class WindowKind : uint8_t { Hann, Hamming, Blackman };

/// a0 - a1 cos(x) + a2 cos(2x), over one turn of x.
class CosineWindow final : public Kernel {
 public:
  CosineWindow(NodeInfo& node, WindowKind kind)
      : type_(read_output_type(node)), is_periodic_(node.flag("periodic", true)), terms_(terms_of(kind, node)) {}

  void infer(Inference& op) const override { op.set_output(0, type_, {at_least(op, 0, 0, "the window's size")}); }

  void execute(Execution& op) const override {
    const Scratch<double> window(op.output().size());
    const int64_t period = is_periodic_ ? window.size() : window.size() - 1;
    for_each_cancellably(window.size(), 16, [&](int64_t i) {
      // A symmetric window of one sample is its own peak.
      const double turns = period == 0 ? 0.5 : static_cast<double>(i) / static_cast<double>(period);
      const double cosine = std::cos(2 * std::numbers::pi * turns);
      window[i] = terms_.a0 + terms_.a2 * (2 * cosine * cosine - 1) - terms_.a1 * cosine;
    });
    write_output(op, window);
  }

 private:
  struct Terms {
    double a0, a1, a2;
  };

  static Terms terms_of(WindowKind kind, NodeInfo& node) {
    if (kind == WindowKind::Hann) return {0.5, 0.5, 0};
    if (kind == WindowKind::Blackman) return {0.42, 0.5, 0.08};
    if (node.opset() < 29) return {25.0 / 46, 21.0 / 46, 0};
    return {node.number("alpha", 0.54F), node.number("beta", 0.46F), 0};
  }

  ElementType type_;
  bool is_periodic_;
  Terms terms_;
};

/// Triangles whose corners are whole bins, evenly spaced on the mel scale.
class MelWeightMatrix final : public Kernel {
 public:
  explicit MelWeightMatrix(NodeInfo& node) : type_(read_output_type(node)) {}

  void infer(Inference& op) const override {
    const Dim bands = at_least(op, 0, 0, "num_mel_bins");
    const Dim length = at_least(op, 1, 0, "dft_length");
    at_least(op, 2, 1, "sample_rate");
    op.expect_one_element(3);
    op.expect_one_element(4);
    if (op.contents(3) != nullptr && op.contents(4) != nullptr) {
      const double lower = op.contents(3)->number_at(0);
      const double upper = op.contents(4)->number_at(0);
      if (!(lower >= 0 && lower <= upper && std::isfinite(upper))) {
        invalid_argument("the bands run from {} to {} Hz. Give finite edges with 0 <= lower <= upper.", lower, upper);
      }
    }
    op.set_output(0, type_, {floor_div(length, 2) + 1, bands});
  }

  void execute(Execution& op) const override {
    const int64_t bins = op.output().dim(0);
    const int64_t bands = op.output().dim(1);
    const double lowest = std::log1p(op.input(3).number_at(0) / kBreakHertz);
    const double highest = std::log1p(op.input(4).number_at(0) / kBreakHertz);
    const auto corner = [&](int64_t index) {
      const double mel = lowest + (highest - lowest) * static_cast<double>(index) / static_cast<double>(bands + 2);
      return std::floor((op.input(1).number_at(0) + 1) * kBreakHertz * std::expm1(mel) / op.input(2).number_at(0));
    };

    const Scratch<double> weights(op.output().size());
    Progress progress;
    for (int64_t band = 0; band < bands; ++band) {
      progress.add(256);
      const double left = corner(band);
      const double peak = corner(band + 1);
      const double right = corner(band + 2);
      for (int64_t bin = 0; bin < bins; ++bin) {
        progress.add(8);
        weights[bin * bands + band] = triangle(static_cast<double>(bin), left, peak, right);
      }
    }
    write_output(op, weights);
  }

 private:
  static constexpr double kBreakHertz = 700;

  static double triangle(double x, double left, double peak, double right) {
    if (x == peak) return 1;
    if (x <= left || x >= right) return 0;
    return x < peak ? (x - left) / (peak - left) : (right - x) / (right - peak);
  }

  ElementType type_;
};

}  // namespace

void add_filter_design_operators(Registry& registry) {
  registry.add("HannWindow", since(17), {kIndices}, make<CosineWindow, WindowKind::Hann>);
  registry.add("HammingWindow", since(17), {kIndices}, make<CosineWindow, WindowKind::Hamming>);
  registry.add("BlackmanWindow", since(17), {kIndices}, make<CosineWindow, WindowKind::Blackman>);
  registry.add("MelWeightMatrix", since(17), {kIndices, like(0), like(0), kFloats, like(3)}, make<MelWeightMatrix>);
}

}  // namespace ortolan::impl::cpu
