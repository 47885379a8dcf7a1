#include "compute/copy.h"

#include <algorithm>
#include <utility>

#include "tensor/dispatch.h"
#include "tensor/strided_loop.h"

namespace ortolan::impl::compute {
namespace {

constexpr int kFrom = 0;
constexpr int kTo = 1;

template <class T>
void copy_run(const T* from, int64_t from_stride, T* to, int64_t to_stride, int64_t count) {
  if (to_stride == 1 && from_stride == 1) {
    std::copy_n(from, count, to);
  } else if (to_stride == 1 && from_stride == 0) {
    std::fill_n(to, count, *from);
  } else {
    for (int64_t i = 0; i < count; ++i) to[i * to_stride] = from[i * from_stride];
  }
}

Value map_items(const Value& value, FunctionRef<Value(const Value&)> change) {
  if (value.kind() == ValueKind::Map) return Value::map(change(value.keys()).tensor(), change(value.values()).tensor());
  std::vector<Value> items;
  items.reserve(value.items().size());
  for (const Value& item : value.items()) items.push_back(change(item));
  return Value::sequence(value.type(), std::move(items));
}

bool all_tensors(const Value& value, bool (*holds)(const Value&)) {
  if (value.is_none()) return true;
  if (value.is_tensor()) return holds(value);
  return std::all_of(value.items().begin(), value.items().end(),
                     [&](const Value& item) { return all_tensors(item, holds); });
}

bool is_unshared(const Value& value) {
  if (value.is_none()) return true;
  if (!value.is_sole_owner()) return false;
  if (value.is_tensor()) return value.tensor().is_contiguous();
  return std::all_of(value.items().begin(), value.items().end(), is_unshared);
}

}  // namespace

void copy(const Tensor& from, const Tensor& to, const Threads& threads) {
  const StridedLoop loop(to.shape(), {&from, &to});
  dispatch_by_size(to.type(), [&]<class T>() {
    parallel_for(threads, loop.size(), 1, [&](int64_t begin, int64_t end) {
      loop.for_each_run(begin, end, [&](const StridedLoop::Offsets& at, int64_t count) {
        copy_run(from.data<T>() + at[kFrom], loop.stride(kFrom), to.mutable_data<T>() + at[kTo], loop.stride(kTo),
                 count);
      });
    });
  });
}

void fill_zero(const Tensor& to, const Threads& threads) {
  dispatch_by_size(to.type(), [&]<class T>() {
    const T zero{};
    copy(Tensor(to.type(), {}, &zero), to, threads);
  });
}

Tensor clone(const Tensor& tensor, const Threads& threads) {
  Tensor result = Tensor::allocate(tensor.type(), tensor.shape());
  copy(tensor, result, threads);
  return result;
}

Value owned(Value value, const Threads& threads) {
  if (all_tensors(value, [](const Value& each) { return each.tensor().owner() != nullptr; })) return value;
  if (value.is_tensor()) return clone(value.tensor(), threads);
  return map_items(value, [&](const Value& item) { return owned(item, threads); });
}

Value unshared(Value value, const Threads& threads) {
  if (is_unshared(value)) return value;
  if (value.is_tensor()) return clone(value.tensor(), threads);
  return map_items(value, [&](const Value& item) { return unshared(item, threads); });
}

}  // namespace ortolan::impl::compute
