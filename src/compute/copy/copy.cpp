#include "compute/copy/copy.h"

#include <algorithm>
#include <utility>

#include "base/cpu.h"
#include "compute/copy/runs.h"
#include "compute/copy/strided.h"
#include "tensor/dispatch.h"
#include "tensor/element_writer.h"
#include "tensor/strided_loop.h"

namespace ortolan::impl::compute {
namespace {

void copy_bytes(const std::byte* from, std::byte* to, int64_t bytes, const Threads& threads) {
  parallel_for(threads, ceil_div(bytes, kCacheLine), kCacheLine / sizeof(double), [&](int64_t begin, int64_t end) {
    const int64_t start = begin * kCacheLine;
    copy_runs(from + start, 0, to + start, 0, 1, std::min(end * kCacheLine, bytes) - start);
  });
}

void copy_strings(const Tensor& from, const Tensor& to) {
  const StridedLoop loop(to.shape(), {&from, &to});
  ElementWriter<std::string> writer(to);
  loop.for_each_run(0, loop.size(), [&](const StridedLoop::Offsets& at, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      writer.set(to.mutable_data<std::string>()[at[1] + i * loop.stride(1)],
                 from.data<std::string>()[at[0] + i * loop.stride(0)]);
    }
  });
}

Value map_items(const Value& value, FunctionRef<Value(const Value&)> change) {
  if (value.kind() == ValueKind::Map) return Value::map(change(value.keys()).tensor(), change(value.values()).tensor());
  std::vector<Value> items;
  items.reserve(value.items().size());
  for_each_cancellably(std::ssize(value.items()), 256, [&](int64_t i) { items.push_back(change(value.items()[i])); });
  return Value::sequence(value.type(), std::move(items));
}

bool is_unshared(const Value& value) {
  if (value.is_none()) return true;
  if (value.kind() == ValueKind::Map)
    return !value.borrows() && value.keys().is_contiguous() && value.values().is_contiguous();
  if (!value.is_sole_owner()) return false;
  if (value.is_tensor()) return value.tensor().is_contiguous();
  return std::all_of(value.items().begin(), value.items().end(), is_unshared);
}

}  // namespace

void copy(const Tensor& from, const Tensor& to, const Threads& threads) {
  if (to.size() == 0) return;
  if (to.type() == ElementType::String) return copy_strings(from, to);
  if (from.is_contiguous() && to.is_contiguous() && from.size() == to.size()) {
    return copy_bytes(from.data(), to.mutable_data(), to.byte_size(), threads);
  }
  copy_strided(from, to, threads);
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
  if (!value.borrows()) return value;
  if (value.is_tensor()) return clone(value.tensor(), threads);
  return map_items(value, [&](const Value& item) { return owned(item, threads); });
}

Value unshared(Value value, const Threads& threads) {
  if (is_unshared(value)) return value;
  if (value.is_tensor()) return clone(value.tensor(), threads);
  return map_items(value, [&](const Value& item) { return unshared(item, threads); });
}

}  // namespace ortolan::impl::compute
