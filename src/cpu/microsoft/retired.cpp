// Operators that ONNX has dropped or never had, and that ONNX Runtime keeps in the standard domain. Every plan replaces
// them (passes/lowering/retired.cpp), so a row here only says what the operator takes.

#include "cpu/support/composite.h"

namespace ortolan::impl::cpu {

void add_retired_operators(Registry& registry) {
  const KernelFactory plain = [](NodeInfo& node) { return composite(node, {}); };
  const KernelFactory with_coefficients = [](NodeInfo& node) { return composite(node, {"alpha", "beta"}); };

  // The experimental operators, which left ONNX with opset 10.
  constexpr OpsetRange kExperimental = opsets(1, 9);
  registry.add("Affine", kExperimental, {kFloats}, with_coefficients);
  registry.add("Crop", kExperimental, {kFloats}, [](NodeInfo& node) { return composite(node, {"border", "scale"}); });
  registry.add("DynamicSlice", kExperimental, {kAllTypes, kIndices, like(1), optional(like(1))}, plain);
  registry.add("ImageScaler", kExperimental, {kFloats},
               [](NodeInfo& node) { return composite(node, {"bias", "scale"}); });
  registry.add("MeanVarianceNormalization", opsets(1, 8), {kFloats},
               [](NodeInfo& node) { return composite(node, {"across_channels", "normalize_variance"}); });
  registry.add("ParametricSoftplus", kExperimental, {kFloats}, with_coefficients);
  registry.add("Scale", kExperimental, {kFloats}, [](NodeInfo& node) { return composite(node, {"scale"}); });
  registry.add("ScaledTanh", kExperimental, {kFloats}, with_coefficients);

  registry.add("Reshape", opsets(1, 4), {kAllTypes}, [](NodeInfo& node) { return composite(node, {"shape"}); });

  // A model that was saved with a GPU's provider has these between the devices.
  registry.add("MemcpyFromHost", since(1), {kAnyValue}, plain);
  registry.add("MemcpyToHost", since(1), {kAnyValue}, plain);
}

}  // namespace ortolan::impl::cpu
