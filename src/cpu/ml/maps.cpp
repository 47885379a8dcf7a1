#include <algorithm>
#include <numeric>

#include "compute/convert/convert.h"
#include "compute/copy/copy.h"
#include "cpu/support/key_index.h"
#include "cpu/support/sort.h"
#include "memory/buffer.h"
#include "memory/scratch.h"
#include "provider/attribute_checks.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"
#include "tensor/element_writer.h"

namespace ortolan::impl::cpu {
namespace {

/// An empty map suits any type of key.
void expect_keys(const Execution& op, ElementType type) {
  const Tensor& keys = op.value(0).keys();
  if (keys.type() == type || keys.size() == 0) return;
  invalid_argument("map '{}' has keys of type {}. Give it keys of type {}.", op.input_name(0), keys.type(), type);
}

/// Copies element i of `values` to `positions[i]` of `to`, unless that is negative.
void scatter(const Tensor& values, std::span<const int64_t> positions, const Tensor& to) {
  dispatch_by_size(values.type(), [&]<class T>() {
    ElementWriter<T> writer(to);
    for (size_t i = 0; i < positions.size(); ++i) {
      if (positions[i] >= 0) writer.set(to.mutable_data<T>()[positions[i]], values.data<T>()[i]);
    }
  });
}

class ZipMap final : public Kernel {
 public:
  explicit ZipMap(NodeInfo& node) : keys_(read_one_list(node, {"classlabels_int64s", "classlabels_strings"})) {}

  void infer(Inference& op) const override {
    const Fact& scores = op.input(0);
    if (scores.rank() != 1) op.expect_rank(0, 2, "[rows, classes]");
    if (known_different(scores.dim(-1), keys_.size())) {
      invalid_argument("input '{}' has shape {}, but there are {} labels. Give one column for each label.",
                       op.input_name(0), scores.dims, keys_.size());
    }
    op.set_output(0, ValueKind::Sequence, ElementType::Float32);
  }

  void execute(Execution& op) const override {
    const int64_t rows = op.input(0).rank() == 1 ? 1 : op.input(0).dim(0);
    op.set_output(0, Value::maps(keys_, compute::clone(op.input(0), op.threads()).reshaped({rows, keys_.size()})));
  }

 private:
  Tensor keys_;
};

/// Keys outside the vocabulary are dropped, as scikit-learn drops them.
class DictVectorizer final : public Kernel {
 public:
  explicit DictVectorizer(NodeInfo& node)
      : vocabulary_(read_one_list(node, {"int64_vocabulary", "string_vocabulary"})) {}

  void infer(Inference& op) const override { op.set_output(0, op.input(0).type, {1, vocabulary_.keys().size()}); }

  void execute(Execution& op) const override {
    expect_keys(op, vocabulary_.keys().type());
    const Value& map = op.value(0);
    const Scratch<int64_t> positions(map.keys().size());
    vocabulary_.find(map.keys(), 0, positions.size(), positions.data());
    compute::fill_zero(op.output(), op.threads());
    scatter(map.values(), positions.span(), op.output());
  }

 private:
  KeyIndex vocabulary_;
};

class CastMap final : public Kernel {
 public:
  explicit CastMap(NodeInfo& node)
      : type_(kTargets[node.choice("cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"}, 0)]),
        is_sparse_(node.choice("map_form", {"DENSE", "SPARSE"}, false)),
        sparse_size_(read_at_least(node, "max_map", is_sparse_ ? 1 : INT64_MIN, 1)) {}

  void infer(Inference& op) const override { op.set_output(0, type_, {1, is_sparse_ ? sparse_size_ : Dim::unknown()}); }

  void execute(Execution& op) const override {
    expect_keys(op, ElementType::Int64);
    const std::span<const int64_t> keys = op.value(0).keys().span<int64_t>();
    const Tensor values = compute::converted(op.value(0).values(), type_, op.threads());
    if (is_sparse_) {
      check_range(keys, op);
      fill_padding(op);
      scatter(values, keys, op.output());
      return;
    }
    const Scratch<int64_t> order(std::ssize(keys));
    const Scratch<int64_t> ranks(std::ssize(keys));
    std::iota(order.begin(), order.end(), 0);
    sort_cancellably(order.begin(), order.end(), [&](int64_t a, int64_t b) { return keys[a] < keys[b]; });
    for (int64_t rank = 0; rank < order.size(); ++rank) ranks[order[rank]] = rank;
    scatter(values, ranks.span(), op.allocate_output(0, type_, {1, ranks.size()}));
  }

 private:
  static constexpr ElementType kTargets[] = {ElementType::Float32, ElementType::String, ElementType::Int64};

  void check_range(std::span<const int64_t> keys, const Execution& op) const {
    for (const int64_t key : keys) {
      if (key >= 0 && key < sparse_size_) continue;
      invalid_argument("map '{}' has the key {}, but max_map is {}. Give keys in 0..{}.", op.input_name(0), key,
                       sparse_size_, sparse_size_ - 1);
    }
  }

  void fill_padding(const Execution& op) const {
    if (type_ != ElementType::String) return compute::fill_zero(op.output(), op.threads());
    std::ranges::fill(op.output().mutable_span<std::string>(), "0.f");  // As ONNX Runtime spells it.
  }

  ElementType type_;
  bool is_sparse_;
  int64_t sparse_size_;
};

}  // namespace

void add_maps_operators(Registry& registry) {
  registry.add(kMlDomain, "ZipMap", since(1), {kFloat32}, make<ZipMap>);
  registry.add(kMlDomain, "DictVectorizer", since(1), {map_to(kNativeFloats | kInt64 | kString)}, make<DictVectorizer>);
  registry.add(kMlDomain, "CastMap", since(1), {map_to(kFloat32 | kString)}, make<CastMap>);
}

}  // namespace ortolan::impl::cpu
