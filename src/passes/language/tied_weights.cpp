// A language model often uses one matrix to embed tokens and to score them. It is held once, packed for the product.
// A table that serves only to embed is held in 16 bits, if it was trained in those.

#include <algorithm>
#include <array>
#include <cstring>

#include "compute/matrix/float/pack.h"
#include "ops/layers.h"
#include "ops/panel_packer.h"
#include "passes/query.h"
#include "passes/rewrite.h"
#include "weights/packer.h"

namespace ortolan::impl::passes {
namespace {

/// Reads the start of a matrix's diagonal, which transposing leaves alone, without touching the rest.
class Diagonal final : public Packer {
 public:
  static constexpr int64_t kLength = 16;

  explicit Diagonal(int64_t width) : width_(width) {}

  std::string format() const override { return "diagonal"; }
  Buffer pack(const PackInput& input) const override {
    Buffer diagonal(kLength * sizeof(float), input.allocator);
    for (int64_t i = 0; i < kLength; ++i) {
      std::memcpy(diagonal.as<float>() + i, input.stored + (i * (width_ + 1) * sizeof(float)), sizeof(float));
    }
    return diagonal;
  }

 private:
  int64_t width_;
};

std::shared_ptr<const Buffer> diagonal(const Constant& matrix) {
  return matrix.pack(std::make_shared<Diagonal>(matrix.shape()[1]));
}

bool is_weight_matrix(const ir::Value* value) {
  return is_float32(value) && value->constant() && value->fact.value == nullptr && value->fact.rank() == 2 &&
         std::ranges::min(value->constant()->shape()) >= Diagonal::kLength;
}

bool looks_up_rows(const ir::Node& node) {
  return node.attribute<int64_t>("axis", 0) == 0 && is_weight_matrix(node.input(0));
}

/// Compares the two in their packed forms, of which the table's is needed anyway if they are equal.
bool is_transpose_of(const Constant& weight, const Constant& table, const Threads& threads) {
  const Shape& shape = weight.shape();
  if (table.shape() != Shape{shape[1], shape[0]}) return false;
  if (std::memcmp(diagonal(weight)->data(), diagonal(table)->data(), diagonal(table)->size()) != 0) return false;

  const std::array constants{&weight, &table};
  std::array<std::shared_ptr<const Buffer>, 2> packed;
  threads.run(2, [&](int64_t i) {
    const compute::StoredMatrix matrix{ElementType::Float32, shape[0], shape[1], i == 1};
    packed[i] = constants[i]->pack(std::make_shared<ops::PanelPacker>(matrix));
  });
  const std::array panels{compute::Panels::of(*packed[0]), compute::Panels::of(*packed[1])};
  const int64_t bytes = compute::packed_size({ElementType::Float32, shape[0], shape[1]}) * element_size(panels[0].type);
  return panels[0].type == panels[1].type && std::memcmp(panels[0].data, panels[1].data, bytes) == 0;
}

/// Undoes an exporter's folding of the Transpose between the two uses.
bool tie_weights(Patch& patch, ir::Node& node) {
  if (!looks_up_rows(node)) return false;
  for (const ir::Node* product = node.next(); product != nullptr; product = product->next()) {
    ir::Value* weight = product->is("MatMul") ? product->input(1) : nullptr;
    if (!is_weight_matrix(weight) || weight == node.input(0) || weight->users().size() != 1) continue;
    if (!weight->is_graph_output() &&
        is_transpose_of(*weight->constant(), *node.input(0)->constant(), patch.compilation().threads())) {
      return patch.replace(weight, patch.transpose(node.input(0), {1, 0}));
    }
  }
  return false;
}

bool look_up_in_packed_weights(Patch& patch, ir::Node& node) {
  const auto packs_it = [&](const ir::Node* user) {
    if (!user->is(ops::Linear::kName) || user->input(ops::layer::Weight) != node.input(0)) return false;
    const auto linear = ops::read<ops::Linear>(*user);
    return linear.format == ops::Linear::kFloat && linear.transposed;
  };
  if (!looks_up_rows(node)) return false;
  for (const ir::Node* user : node.input(0)->users()) {
    if (!packs_it(user)) continue;
    ir::Operator gather = ops::named(ops::kPanelGather);
    if (const auto* bits = user->attribute<int64_t>(ops::kIntegerBits))
      gather.attributes.emplace_back(ops::kIntegerBits, *bits);
    return patch.replace(patch.add(std::move(gather), node.inputs()));
  }
  return false;
}

bool look_up_in_narrow_table(Patch& patch, ir::Node& node) {
  constexpr int64_t kLeastSize = int64_t{1} << 18;
  if (!looks_up_rows(node) || sole_user(node.input(0)) != &node) return false;
  const Constant& table = *node.input(0)->constant();
  if (table.size() < kLeastSize || table.size() % compute::kPanelColumns != 0) return false;
  const auto seems_to_fit = [sample = diagonal(table)](ElementType type) {
    std::array<uint16_t, Diagonal::kLength> halves{};
    return compute::narrow_exactly(sample->as<float>(), Diagonal::kLength, type, halves.data());
  };
  return (seems_to_fit(ElementType::BFloat16) || seems_to_fit(ElementType::Float16)) &&
         patch.replace(patch.add(ops::named(ops::kNarrowGather), node.inputs()));
}

}  // namespace

void add_tying_rules(Rules& rules) { rules.push_back({"Gather", tie_weights}); }

void add_tied_embedding_rules(Rules& rules) {
  rules.push_back({"Gather", look_up_in_packed_weights});
  rules.push_back({"Gather", look_up_in_narrow_table});
}

}  // namespace ortolan::impl::passes
