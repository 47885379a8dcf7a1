#include <algorithm>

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
        for (int64_t row = begin, within = begin % rows; row < end;
             ++row, within = within + 1 < rows ? within + 1 : 0) {
          const int64_t border = std::clamp<int64_t>(within + diagonal + (upper_ ? 0 : 1), 0, columns);
          keep_one_side(input.data<T>() + row * columns, op.output().mutable_data<T>() + row * columns, border, columns,
                        writer);
        }
      });
    });
  }

 private:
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
