#include <algorithm>
#include <array>
#include <bitset>

#include "compute/convert/convert.h"
#include "compute/copy/copy.h"
#include "compute/matrix/matrix.h"
#include "cpu/linear/einsum_equation.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

using LabelSet = std::bitset<kLabelCount>;

LabelSet set_of(const Labels& labels) {
  LabelSet set;
  for (const int64_t label : labels) set.set(label);
  return set;
}

Labels among(const Labels& labels, const LabelSet& set) {
  Labels result;
  for (const int64_t label : labels) {
    if (set[label]) result.push_back(label);
  }
  return result;
}

/// A tensor with a different label on each axis.
struct Factor {
  Tensor tensor;
  Labels labels;

  /// The axis with the label, or the rank if there is none.
  int64_t axis(int64_t label) const { return std::ranges::find(labels, label) - labels.begin(); }

  /// With the axes in this order, which names all of them.
  Tensor arranged(const Labels& order) const {
    Axes axes;
    for (const int64_t label : order) axes.push_back(axis(label));
    return tensor.permuted(axes);
  }
};

/// Takes the diagonal of axes that share a label, and drops the axes that are broadcast.
Factor make_factor(const Tensor& tensor, const Labels& labels, const std::array<int64_t, kLabelCount>& sizes) {
  Factor factor;
  Shape shape;
  Strides strides;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (sizes[labels[axis]] != tensor.dim(axis)) continue;
    if (const int64_t earlier = factor.axis(labels[axis]); earlier < strides.size()) {
      strides[earlier] += tensor.stride(axis);
    } else {
      factor.labels.push_back(labels[axis]);
      shape.push_back(tensor.dim(axis));
      strides.push_back(tensor.stride(axis));
    }
  }
  factor.tensor = tensor.strided(shape, strides);
  return factor;
}

/// [batch..., rows, columns], where the rows and the columns each merge several axes.
Tensor as_matrices(const Factor& factor, const Labels& batch, const Labels& rows, const Labels& columns,
                   const Threads& threads) {
  const Tensor arranged = factor.arranged(batch + rows + columns);
  const Shape& sizes = arranged.shape();
  const int first_column = batch.size() + rows.size();
  const Shape shape = sizes.slice(0, batch.size()) + Shape{element_count(sizes.slice(batch.size(), first_column)),
                                                           element_count(sizes.slice(first_column))};
  if (std::optional<Tensor> view = arranged.try_reshaped(shape)) return std::move(*view);
  return compute::clone(arranged, threads).reshaped(shape);
}

/// Multiplies two factors and sums over their common labels that are not `kept`; they have no other labels to sum over.
/// The result is written straight to `output` if it has those labels in a suitable order.
Factor contract(const Factor& a, const Factor& b, const LabelSet& kept, const Factor* output, const Threads& threads) {
  const LabelSet in_a = set_of(a.labels);
  const LabelSet in_b = set_of(b.labels);
  const Labels batch = among(output != nullptr ? output->labels : a.labels, in_a & in_b & kept);
  const Labels rows = among(output != nullptr ? output->labels : a.labels, in_a & ~in_b);
  const Labels columns = among(output != nullptr ? output->labels : b.labels, in_b & ~in_a);
  const Labels depth = among(a.labels, in_b & ~kept);
  Factor result{.labels = batch + rows + columns};
  const bool fits = output != nullptr && output->labels == result.labels;
  if (!fits && output != nullptr && output->labels == batch + columns + rows)
    return contract(b, a, kept, output, threads);
  Shape shape;
  for (const int64_t label : result.labels) {
    shape.push_back(in_a[label] ? a.tensor.dim(a.axis(label)) : b.tensor.dim(b.axis(label)));
  }
  result.tensor = fits ? output->tensor : Tensor::allocate(a.tensor.type(), shape);
  compute::matmul(as_matrices(a, batch, rows, depth, threads), as_matrices(b, batch, depth, columns, threads),
                  as_matrices(result, batch, rows, columns, threads), threads);
  return result;
}

/// Sums over the labels that are not `kept`, as a product with ones.
Factor reduce(const Factor& factor, const LabelSet& kept, const Threads& threads) {
  const Labels summed = among(factor.labels, ~kept);
  if (summed.empty()) return factor;
  Shape shape;
  for (const int64_t label : summed) shape.push_back(factor.tensor.dim(factor.axis(label)));
  const Tensor one = compute::converted(Tensor::scalar(1.0F), factor.tensor.type(), threads);
  return contract(factor, {one.broadcast_to(shape), summed}, kept, nullptr, threads);
}

/// Replaces the first factor and a partner by their product. Taking one that shares a label avoids an outer product,
/// and the choice depends on no size, so neither do the bits.
void contract_first(std::vector<Factor>& factors, const Factor& output, const Threads& threads) {
  const LabelSet in_first = set_of(factors[0].labels);
  auto partner = std::find_if(factors.begin() + 1, factors.end(), [&](const Factor& factor) {
    return (set_of(factor.labels) & in_first & ~set_of(output.labels)).any();
  });
  if (partner == factors.end()) partner = factors.begin() + 1;
  const Factor second = *partner;
  factors.erase(partner);
  LabelSet kept = set_of(output.labels);
  for (size_t i = 1; i < factors.size(); ++i) kept |= set_of(factors[i].labels);
  const bool is_last = factors.size() == 1 && output.tensor.type() == second.tensor.type();
  factors[0] = contract(reduce(factors[0], kept | set_of(second.labels), threads),
                        reduce(second, kept | in_first, threads), kept, is_last ? &output : nullptr, threads);
}

class Einsum final : public Kernel {
 public:
  explicit Einsum(NodeInfo& node)
      : Kernel({.strided = InputSet::all(), .computes_in_float32 = true}),
        text_(node.text("equation")),
        equation_(EinsumEquation::parse(text_)) {
    if (equation_.inputs.size() != node.input_count()) {
      invalid_graph("the equation '{}' has {} terms, but the node has {} inputs. Give each input one term.", text_,
                    equation_.inputs.size(), node.input_count());
    }
  }

  void infer(Inference& op) const override {
    Sizes sizes;
    int widest_ellipsis = 0;
    for (size_t i = 0; i < op.input_count(); ++i) {
      check_rank(op, i);
      widest_ellipsis = std::max(widest_ellipsis, ellipsis_rank(i, op.input(i).rank()));
      add_sizes(op, i, sizes);
    }
    Dims dims;
    for (const int64_t label : equation_.output.labels(widest_ellipsis)) dims.push_back(sizes[label].value_or(1));
    op.set_output(0, op.input(0).type, dims);
  }

  void execute(Execution& op) const override {
    const Tensor& y = op.output();
    const Factor output{y, equation_.output.labels(y.rank() - static_cast<int>(equation_.output.letters.size()))};
    std::vector<Factor> factors = make_factors(op);
    if (std::ranges::any_of(factors, [](const Factor& factor) { return factor.tensor.size() == 0; })) {
      return compute::fill_zero(y, op.threads());
    }
    while (factors.size() > 1) contract_first(factors, output, op.threads());
    if (factors[0].tensor.data() == y.data()) return;
    compute::convert(reduce(factors[0], set_of(output.labels), op.threads()).arranged(output.labels), y, op.threads());
  }

 private:
  using Sizes = std::array<std::optional<Dim>, kLabelCount>;

  int ellipsis_rank(size_t input, int rank) const {
    return rank - static_cast<int>(equation_.inputs[input].letters.size());
  }
  Labels labels(size_t input, int rank) const { return equation_.inputs[input].labels(ellipsis_rank(input, rank)); }

  void check_rank(const Inference& op, size_t input) const {
    const int spare = ellipsis_rank(input, op.input(input).rank());
    if (spare == 0 || (spare > 0 && equation_.inputs[input].ellipsis >= 0)) return;
    invalid_argument("'{}' has shape {}, but its term in '{}' has {} letters. Give each axis one letter, or use '...'.",
                     op.input_name(input), op.input(input).dims, text_, equation_.inputs[input].letters.size());
  }

  /// As in NumPy, a size of 1 broadcasts between inputs, but the axes of a diagonal are equal.
  void add_sizes(const Inference& op, size_t input, Sizes& sizes) const {
    const Dims& dims = op.input(input).dims;
    const Labels own = labels(input, dims.size());
    for (int axis = 0; axis < dims.size(); ++axis) {
      std::optional<Dim>& size = sizes[own[axis]];
      const Dim first = dims[std::ranges::find(own, own[axis]) - own.begin()];
      const bool is_square = !known_different(first, dims[axis]);
      const Dim before = is_square ? size.value_or(1) : first;
      size = broadcast(before, dims[axis]);
      if (size && is_square) continue;
      invalid_argument(
          "axis {} of '{}' {} has size {}, but the equation '{}' ties it to an axis of size {}. Check the shapes "
          "that are fed to the model.",
          axis, op.input_name(input), dims, dims[axis], text_, before);
    }
  }

  std::vector<Factor> make_factors(const Execution& op) const {
    std::array<int64_t, kLabelCount> sizes;
    sizes.fill(1);
    for (size_t i = 0; i < op.input_count(); ++i) {
      const Tensor& input = op.input(i);
      const Labels own = labels(i, input.rank());
      for (int axis = 0; axis < input.rank(); ++axis) {
        if (input.dim(axis) != 1) sizes[own[axis]] = input.dim(axis);
      }
    }
    // Narrow integers wrap to the same bits whether they do so at each step or at the end.
    const ElementType type = element_size(op.output().type()) < 4 ? ElementType::Int32 : op.output().type();
    std::vector<Factor> factors;
    factors.reserve(op.input_count());
    for (size_t i = 0; i < op.input_count(); ++i) {
      const Tensor input = compute::converted(op.input(i), type, op.threads());
      factors.push_back(make_factor(input, labels(i, input.rank()), sizes));
    }
    return factors;
  }

  std::string text_;
  EinsumEquation equation_;
};

}  // namespace

void add_einsum_operators(Registry& registry) {
  registry.add("Einsum", since(12), {kNumbers, repeated(like(0))}, make<Einsum>);
}

}  // namespace ortolan::impl::cpu
