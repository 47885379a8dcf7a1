#include <type_traits>

#include "compute/elementwise/elementwise_loop.h"
#include "cpu/math/symbolic_elements.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"
#include "tensor/element_writer.h"

namespace ortolan::impl::cpu {
namespace {

void select_strings(const Execution& op) {
  const StridedLoop loop(op.output().shape(), {&op.input(0), &op.input(1), &op.input(2)});
  auto* next = op.output().mutable_data<std::string>();
  ElementWriter<std::string> writer(op.output());
  loop.for_each_run(0, loop.size(), [&](const StridedLoop::Offsets& at, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      const int chosen = op.input(0).data<uint8_t>()[at[0] + (i * loop.stride(0))] != 0 ? 1 : 2;
      writer.set(*next++, op.input(chosen).data<std::string>()[at[chosen] + (i * loop.stride(chosen))]);
    }
  });
}

/// For integers it has no branch, which a mask from data would make unpredictable.
template <class T>
T select(uint8_t condition, T yes, T no) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(no ^ ((yes ^ no) & static_cast<T>(T{0} - T{condition != 0})));
  } else {
    return condition != 0 ? yes : no;
  }
}

Dim symbolic_select(std::span<const Dim> elements) {
  if (elements[0].is(0)) return elements[2];
  return elements[0].is(1) || known_equal(elements[1], elements[2]) ? elements[1] : Dim::unknown();
}

class Where final : public Kernel {
 public:
  Where() : Kernel({.strided = InputSet::all(), .overwrites = {1, 2}, .elementwise = true}) {}

  void infer(Inference& op) const override {
    const Dims dims = broadcast_inputs(op);
    op.set_output(0, op.input(1).type, dims);
    carry_elements(op, op.input(1).type, dims, [](std::span<const Dim> elements) { return symbolic_select(elements); });
  }

  void execute(Execution& op) const override {
    dispatch_by_size(op.output().type(), [&]<class T>() {
      if constexpr (std::is_same_v<T, std::string>) {
        select_strings(op);
      } else {
        compute::map_each<T, uint8_t, T, T>({&op.input(0), &op.input(1), &op.input(2)}, op.output(), op.threads(), 2,
                                            [](uint8_t condition, T yes, T no) { return select(condition, yes, no); });
      }
    });
  }
};

}  // namespace

void add_where_operators(Registry& registry) {
  registry.add("Where", since(9), {kBool, kAllTypes, like(1)}, make<Where>).is(Selects | KeepsFinite);
}

}  // namespace ortolan::impl::cpu
