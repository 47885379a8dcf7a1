#include <algorithm>

#include "compute/interval.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"
#include "tensor/element_writer.h"

namespace ortolan::impl::cpu {
namespace {

class Trilu final : public Kernel {
 public:
  explicit Trilu(NodeInfo& node) : upper_(node.flag("upper", true)) {}

  void infer(Inference& op) const override {
    if (op.input(0).rank() < 2) op.expect_rank(0, 2, "[..., rows, columns]");
    if (op.has_input(1)) op.expect_one_element(1);
    op.set_output(0, op.input(0).type, op.input(0).dims);
  }

  void execute(Execution& op) const override {
    const Tensor& input = op.input(0);
    const int64_t rows = input.dim(-2);
    const int64_t columns = input.dim(-1);
    const int64_t diagonal = op.has_input(1) ? std::clamp(op.input(1).integer_at(0), -rows, columns) : 0;
    dispatch_by_size(input.type(), [&]<class T>() {
      parallel_for(op.threads(), input.size() / columns, columns, [&](int64_t begin, int64_t end) {
        ElementWriter<T> writer(op.output());
        compute::for_each_row_part({begin, end}, rows, [&](int64_t matrix, compute::Interval part) {
          keep_triangle(input.data<T>() + matrix * rows * columns,
                        op.output().mutable_data<T>() + matrix * rows * columns, part, columns,
                        diagonal + (upper_ ? 0 : 1), writer);
        });
      });
    });
  }

 private:
  /// The border between what is kept and what is not lies at column `row + offset`.
  template <class T>
  void keep_triangle(const T* from, T* to, compute::Interval rows, int64_t columns, int64_t offset,
                     ElementWriter<T>& writer) const {
    const int64_t first = std::clamp(1 - offset, rows.begin, rows.end);
    const int64_t last = std::clamp(columns - offset, first, rows.end);
    // The rows before and after those that the border crosses count as one long row each.
    const auto keep = [&](int64_t row, int64_t border, int64_t length) {
      keep_one_side(from + row * columns, to + row * columns, border, length, writer);
    };
    keep(rows.begin, 0, (first - rows.begin) * columns);
    for (int64_t row = first; row < last; ++row) keep(row, row + offset, columns);
    keep(last, (rows.end - last) * columns, (rows.end - last) * columns);
  }

  template <class T>
  void keep_one_side(const T* from, T* to, int64_t border, int64_t columns, ElementWriter<T>& writer) const {
    constexpr int64_t kShortRow = 8;
    if (columns < kShortRow) {
      const T zero{};
      for (int64_t i = 0; i < columns; ++i) writer.set(to[i], (i >= border) == upper_ ? from[i] : zero);
    } else if (upper_) {
      writer.copy(from + border, columns - border, writer.fill(to, border, T{}));
    } else {
      writer.fill(writer.copy(from, border, to), columns - border, T{});
    }
  }

  bool upper_;
};

}  // namespace

void add_trilu_operators(Registry& registry) {
  registry.add("Trilu", since(14), {kAllTypes, optional(kInt64)}, make<Trilu>).is(Selects);
}

}  // namespace ortolan::impl::cpu
