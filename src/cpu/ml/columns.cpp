#include <algorithm>
#include <vector>

#include "compute/convert/convert.h"
#include "compute/copy/copy.h"
#include "cpu/ml/predictor.h"
#include "provider/attribute_checks.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"
#include "tensor/element_writer.h"

namespace ortolan::impl::cpu {
namespace {

/// A vector gives a matrix of one row, which converters rely on.
class ArrayFeatureExtractor final : public Kernel {
 public:
  void infer(Inference& op) const override {
    const Fact& table = op.input(0);
    if (table.rank() == 0) op.expect_rank(0, 2, "[rows, features]");
    if (const Tensor* indices = op.contents(1); indices != nullptr && table.dim(-1).is_constant()) {
      check_indices(*indices, table.dim(-1).value(), op);
    }
    const Dims rows = table.rank() == 1 ? Dims{1} : table.dims.slice(0, table.rank() - 1);
    op.set_output(0, table.type, rows + Dims{op.input(1).size()});
  }

  void execute(Execution& op) const override {
    const Tensor& table = op.input(0);
    const std::span<const int64_t> indices = op.input(1).span<int64_t>();
    const int64_t width = table.dim(-1);
    dispatch_by_size(table.type(), [&]<class T>() {
      parallel_for(op.threads(), table.size() / width, 4 * std::ssize(indices), [&](int64_t begin, int64_t end) {
        T* next = op.output().mutable_data<T>() + begin * std::ssize(indices);
        ElementWriter<T> writer(op.output());
        for (const T* row = table.data<T>() + begin * width; begin < end; ++begin, row += width) {
          for (const int64_t index : indices) writer.set(*next++, row[index]);
        }
      });
    });
  }

 private:
  static void check_indices(const Tensor& indices, int64_t width, const Inference& op) {
    for (int64_t i = 0; i < indices.size(); ++i) {
      const int64_t index = indices.is_contiguous() ? indices.data<int64_t>()[i] : indices.integer_at(i);
      if (index >= 0 && index < width) continue;
      invalid_argument("index {} at {}{} is outside the last axis of '{}' (size {}). Give indices in 0..{}.", index,
                       op.input_name(1), unravel(i, indices.shape()), op.input_name(0), width, width - 1);
    }
  }
};

/// Each input is cut or padded with zeros to its stated width.
class FeatureVectorizer final : public Kernel {
 public:
  explicit FeatureVectorizer(NodeInfo& node) {
    const std::span<const int64_t> widths = node.integers("inputdimensions");
    if (!widths.empty()) {
      expect_length("inputdimensions", widths.size(), static_cast<int64_t>(node.input_count()), "input");
    }
    for (size_t i = 0; i < widths.size(); ++i) expect_index("inputdimensions", i, widths[i], INT64_MAX);
    widths_.assign(widths.begin(), widths.end());
  }

  void infer(Inference& op) const override {
    Dim rows = Dim::unknown();
    Dim total = 0;
    for (size_t i = 0; i < op.input_count(); ++i) {
      const Fact& part = op.input(i);
      if (part.rank() == 0) op.expect_rank(i, 2, "[rows, features]");
      const Dim part_rows = part.rank() == 1 ? 1 : part.dim(0);
      const std::optional<Dim> common = i == 0 ? part_rows : unify(rows, part_rows);
      if (!common) {
        invalid_argument("input '{}' has {} rows, but '{}' has {}. Give all inputs the same number of rows.",
                         op.input_name(i), part_rows, op.input_name(0), rows);
      }
      rows = *common;
      total = total + (widths_.empty() ? product(part.dims.slice(part.rank() == 1 ? 0 : 1)) : widths_[i]);
    }
    op.set_output(0, ElementType::Float32, {rows, total});
  }

  void execute(Execution& op) const override {
    const Tensor& table = op.output();
    int64_t first = 0;
    for (size_t i = 0; i < op.input_count(); ++i) {
      const Tensor part = op.input(i).reshaped({table.dim(0), op.input(i).size() / table.dim(0)});
      const int64_t width = widths_.empty() ? part.dim(1) : widths_[i];
      const int64_t kept = std::min(width, part.dim(1));
      const Tensor floats = compute::converted(part.sliced(1, 0, kept), ElementType::Float32, op.threads());
      compute::copy(floats, table.sliced(1, first, kept), op.threads());
      if (kept < width) compute::fill_zero(table.sliced(1, first + kept, width - kept), op.threads());
      first += width;
    }
  }

 private:
  std::vector<int64_t> widths_;
};

}  // namespace

void add_columns_operators(Registry& registry) {
  registry.add(kMlDomain, "ArrayFeatureExtractor", since(1), {kFeatureTypes | kString, kInt64},
               make<ArrayFeatureExtractor>);
  registry.add(kMlDomain, "FeatureVectorizer", since(1), {kFeatureTypes, repeated(kFeatureTypes)},
               make<FeatureVectorizer>);
}

}  // namespace ortolan::impl::cpu
