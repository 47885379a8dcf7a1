#include <algorithm>

#include "base/check_cancelled.h"
#include "compute/convert/convert.h"
#include "cpu/movement/take.h"
#include "memory/scratch.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

int64_t count_set(const uint8_t* flags, int64_t size, int64_t stride = 1) {
  int64_t count = 0;
  for (int64_t i = 0; i < size; ++i) count += flags[i * stride] != 0 ? 1 : 0;
  return count;
}

/// Writes the positions of the flags that are set, and gives their end. Having no branch, it also writes at that end.
int64_t* list_set(const uint8_t* flags, int64_t size, int64_t* positions) {
  for_ranges_cancellably(size, 2, [&](int64_t begin, int64_t end) {
    int64_t* next = positions;
    for (int64_t i = begin; i < end; ++i) {
      *next = i;
      next += flags[i] != 0 ? 1 : 0;
    }
    positions = next;
  });
  return positions;
}

class Compress final : public Kernel {
 public:
  explicit Compress(NodeInfo& node) : Kernel({.moves = {0}}) {
    if (node.has("axis")) axis_ = node.integer("axis");
  }

  void infer(Inference& op) const override {
    op.expect_rank(1, 1, "a vector of flags");
    Dims dims = axis_ ? op.input(0).dims : Dims{op.input(0).size()};
    Dim& size = dims[normalize_axis(axis_.value_or(0), dims.size())];
    const Tensor* flags = op.contents(1);
    for (int64_t i = size.is_constant() ? size.value() : INT64_MAX; flags != nullptr && i < flags->size(); ++i) {
      if (flags->integer_at(i) == 0) continue;
      invalid_argument("'{}' selects position {} of '{}', which has only {}. Give a condition that is no longer.",
                       op.input_name(1), i, op.input_name(0), size);
    }
    size = flags != nullptr ? count_set(flags->data<uint8_t>(), flags->size(), flags->stride(0)) : Dim::unknown();
    op.set_output(0, op.input(0).type, dims);
  }

  void execute(Execution& op) const override {
    const Tensor data = axis_ ? op.input(0) : op.input(0).reshaped({op.input(0).size()});
    const int axis = normalize_axis(axis_.value_or(0), data.rank());
    const Scratch<int64_t> positions(op.output().dim(axis) + 1);
    int64_t* end = list_set(op.input(1).data<uint8_t>(), op.input(1).size(), positions.data());
    take(data, axis, {positions.data(), end}, op.output(), op.threads());
  }

 private:
  std::optional<int64_t> axis_;
};

template <class Part>
void flag_complex(const Tensor& input, uint8_t* flags) {
  const Part* parts = input.data<Part>();
  for (int64_t i = 0; i < input.size(); ++i) flags[i] = parts[2 * i] != 0 || parts[2 * i + 1] != 0 ? 1 : 0;
}

void flag_nonzero(const Tensor& input, uint8_t* flags, const Threads& threads) {
  if (input.type() == ElementType::Complex64) return flag_complex<float>(input, flags);
  if (input.type() == ElementType::Complex128) return flag_complex<double>(input, flags);
  if (input.type() != ElementType::String)
    return compute::convert(input, {ElementType::Bool, input.shape(), flags}, threads);
  for (const std::string& text : input.span<std::string>()) *flags++ = text.empty() ? 0 : 1;
}

class NonZero final : public Kernel {
 public:
  void infer(Inference& op) const override {
    op.set_output(0, ElementType::Int64, {op.input(0).rank(), Dim::unknown()});
  }

  void execute(Execution& op) const override {
    const Tensor& input = op.input(0);
    const Scratch<uint8_t> flags(input.size());
    flag_nonzero(input, flags.data(), op.threads());
    const int64_t count = count_set(flags.data(), flags.size());
    const Tensor& output = op.allocate_output(0, ElementType::Int64, {input.rank(), count});
    if (output.size() > 0) write_coordinates(flags.data(), input.shape(), output);
  }

 private:
  static void write_coordinates(const uint8_t* flags, const Shape& shape, const Tensor& output) {
    const int64_t count = output.dim(1);
    const int last = shape.size() - 1;
    const Scratch<int64_t> columns(count + 1);
    auto* coordinates = output.mutable_data<int64_t>();
    Shape position = Shape::filled(last, 0);
    Progress progress;
    for (int64_t done = 0; done < count; flags += shape[last]) {
      progress.add(shape[last] * shape.size());
      const int64_t end = list_set(flags, shape[last], columns.data() + done) - columns.data();
      for (int axis = 0; axis < last; ++axis)
        std::fill_n(coordinates + axis * count + done, end - done, position[axis]);
      done = end;
      for (int axis = last - 1; axis >= 0 && ++position[axis] == shape[axis]; --axis) position[axis] = 0;
    }
    for_ranges_cancellably(count, 2, [&](int64_t begin, int64_t end) {
      std::copy_n(&columns[begin], end - begin, coordinates + last * count + begin);
    });
  }
};

}  // namespace

void add_select_operators(Registry& registry) {
  registry.add("Compress", since(9), {kAllTypes, kBool}, make<Compress>);
  registry.add("NonZero", since(9), {kAllTypes}, make<NonZero>).is(Discontinuous);
}

}  // namespace ortolan::impl::cpu
