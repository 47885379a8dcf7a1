#include "cpu/vision/real_parts.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "compute/convert/convert.h"
#include "compute/copy/copy.h"
#include "memory/scratch.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

template <class T>
T rounded(double value) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(Limits::lowest())) return Limits::lowest();
  return value >= static_cast<double>(Limits::max()) ? Limits::max() : static_cast<T>(std::rint(value));
}

}  // namespace

void for_each_real_part(const Tensor& input, const Tensor& output, const Threads& threads, Mapping mapping) {
  if (!kComplex.contains(input.type())) return mapping(input, output);
  const ElementType real = input.type() == ElementType::Complex64 ? ElementType::Float32 : ElementType::Float64;
  const auto part = [&](const Tensor& complex, int64_t index) {
    return Tensor(real, complex.shape() + Shape{2}, complex.data()).selected(complex.rank(), index);
  };
  const Tensor result = Tensor::allocate(real, output.shape());
  for (const int64_t index : {0, 1}) {
    mapping(compute::clone(part(input, index), threads), result);
    compute::copy(result, part(output, index), threads);
  }
}

void map_as_floats(const Tensor& input, const Tensor& output, const Threads& threads, Mapping mapping) {
  if (!(kIntegers | kBool).contains(input.type())) return for_each_real_part(input, output, threads, mapping);
  const ElementType type = element_size(input.type()) == 1 ? ElementType::Float32 : ElementType::Float64;
  const Scratch<std::byte> source_scratch(input.size() * element_size(type));
  const Scratch<std::byte> result_scratch(output.size() * element_size(type));
  const Tensor source(type, input.shape(), source_scratch.data());
  const Tensor result(type, output.shape(), result_scratch.data());
  compute::convert(input, source, threads);
  mapping(source, result);
  parallel_for(threads, result.size(), 4, [&](int64_t begin, int64_t end) {
    dispatch<kIntegers | kBool>(output.type(), [&]<class T>() {
      using Float = std::conditional_t<sizeof(T) == 1, float, double>;
      std::transform(result.data<Float>() + begin, result.data<Float>() + end, output.mutable_data<T>() + begin,
                     rounded<T>);
    });
  });
}

}  // namespace ortolan::impl::cpu
