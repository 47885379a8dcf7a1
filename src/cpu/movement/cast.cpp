#include "compute/convert/convert.h"
#include "compute/copy/copy.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

constexpr TypeSet kCastable = kAllTypes - kComplex;

/// One symbolic element after a cast among the types that shapes are computed in.
Dim cast_element(Dim element, ElementType to) {
  if (to == ElementType::Int64) return element;
  if (to == ElementType::Bool) {
    if (known_different(element, 0)) return 1;
    return element.is(0) ? element : Dim::unknown();
  }
  if (element.is_constant()) return static_cast<int32_t>(element.value());
  return assume_at_most(element, INT32_MAX) && assume_at_most(INT32_MIN, element) ? element : Dim::unknown();
}

enum class CastTarget : uint8_t { Attribute, SecondInput };

class Cast final : public Kernel {
 public:
  Cast(NodeInfo& node, CastTarget target)
      : Kernel({.strided = {0, 1}, .shape_only = {1}, .elementwise = target == CastTarget::Attribute}),
        to_(target == CastTarget::Attribute ? node.element_type("to") : ElementType::Undefined),
        options_{node.flag("saturate", true),
                 node.choice("round_mode", {"up", "down", "nearest"}, compute::ScaleRounding::Up)} {
    if (kComplex.contains(to_)) {
      invalid_graph("attribute 'to' is {}, to which ONNX defines no cast. Choose a real type.", to_);
    }
  }

  void infer(Inference& op) const override {
    const Fact& input = op.input(0);
    const ElementType to = op.has_input(1) ? op.input(1).type : to_;
    op.set_output(0, to, input.dims);
    if (!op.is_compiling() || !input.elements || !(kIndices | kBool).contains(to)) return;
    Dims elements = *input.elements;
    for (Dim& element : elements) element = cast_element(element, to);
    op.set_elements(0, elements);
  }

  void execute(Execution& op) const override { compute::convert(op.input(0), op.output(), options_, op.threads()); }

 private:
  ElementType to_;
  compute::ConvertOptions options_;
};

class BitCast final : public Kernel {
 public:
  explicit BitCast(NodeInfo& node) : Kernel({.strided = {0}}), to_(node.element_type("to")) {
    if (to_ == ElementType::String) invalid_graph("attribute 'to' is string, which has no fixed bits. Use Cast.");
  }

  void infer(Inference& op) const override {
    const ElementType from = op.input(0).type;
    if (element_bits(from) != element_bits(to_)) {
      invalid_graph("cannot read {} ({} bits) as {} ({} bits). Choose a type of the same width, or use Cast.", from,
                    element_bits(from), to_, element_bits(to_));
    }
    op.set_output(0, to_, op.input(0).dims);
  }

  void execute(Execution& op) const override {
    const Tensor& input = op.input(0);
    if (to_ != ElementType::Bool) return compute::copy(input, op.output(), op.threads());
    // Other kernels rely on a bool being 0 or 1.
    compute::convert(Tensor(ElementType::UInt8, input.shape(), input.strides(), input.data()), op.output(),
                     op.threads());
  }

 private:
  ElementType to_;
};

}  // namespace

void add_cast_operators(Registry& registry) {
  registry.add("Cast", since(6), {kCastable}, make<Cast, CastTarget::Attribute>).is(DependsOnType);
  registry.add("CastLike", since(15), {kCastable, kCastable}, make<Cast, CastTarget::SecondInput>).is(DependsOnType);
  registry.add("BitCast", since(26), {kAllTypes - kString}, make<BitCast>).is(DependsOnType);
}

}  // namespace ortolan::impl::cpu
