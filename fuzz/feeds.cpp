#include "feeds.h"

#include <algorithm>
#include <array>
#include <map>
#include <random>

#include "compute/convert/convert.h"
#include "message.h"
#include "onnx/ort_format.h"
#include "onnx/tensor_reader.h"
#include "onnx/wire.h"

namespace ortolan::fuzz {
namespace {

using std::int64_t;

Value copy_of(const impl::Tensor& tensor) {
  Value value = Value::allocate(tensor.type(), std::span(tensor.shape().begin(), tensor.shape().end()));
  if (tensor.type() == ElementType::String) {
    std::copy_n(tensor.data<std::string>(), tensor.size(), value.elements<std::string>().begin());
  } else {
    std::copy_n(tensor.data(), tensor.byte_size(), static_cast<std::byte*>(value.data()));
  }
  return value;
}

class Inventor {
 public:
  explicit Inventor(unsigned seed) : random_(seed), seeks_empty_(seed % 8 == 0) {}

  Value value(const Type& type) {
    switch (type.kind) {
      case Type::Kind::Optional: return below(2) == 0 ? Value() : value(*type.item);
      case Type::Kind::Sequence: return sequence(*type.item);
      case Type::Kind::Map: return Value::map(tensor(type.element, {2}), tensor(type.item->element, {2}));
      default: return tensor(type.element, shape(type));
    }
  }

 private:
  int64_t below(size_t bound) { return static_cast<int64_t>(random_() % bound); }

  Value sequence(const Type& item) {
    // One item at most of a nested type, or the value would grow exponentially with the nesting.
    std::vector<Value> items(below(item.item ? 2 : 4));
    for (Value& each : items) each = value(item);
    return Value::sequence(items.empty() ? item.element : items[0].type(), items);
  }

  impl::Shape shape(const Type& type) {
    impl::Shape sizes;
    for (const Dimension& axis : type.shape.value_or(std::vector<Dimension>(below(4)))) {
      sizes.push_back(axis.size ? *axis.size : open_size(axis.name));
    }
    return sizes;
  }

  /// Axes of one name nearly always agree, and those without a name often do.
  int64_t open_size(const std::string& name) {
    constexpr std::array kSizes{0, 1, 1, 1, 2, 2, 3, 3, 4, 5, 8, 17};
    constexpr std::array kSizesOfEmpty{int64_t{0}, int64_t{0},       int64_t{0},
                                       int64_t{1}, int64_t{1} << 31, int64_t{1} << 62};
    const int64_t size = seeks_empty_ ? kSizesOfEmpty[below(kSizesOfEmpty.size())] : kSizes[below(kSizes.size())];
    return below(name.empty() ? 3 : 16) == 0 ? size : sizes_.try_emplace(name, size).first->second;
  }

  /// Small numbers, which also serve as sizes, axes and indices.
  Value tensor(ElementType type, const impl::Shape& shape) {
    constexpr int64_t kMostElements = 1 << 16;
    if (impl::element_count(shape) > kMostElements) return {};
    const impl::Tensor numbers = impl::Tensor::allocate(ElementType::Float32, shape);
    const int64_t least = -below(2);
    const size_t spread = 1 + below(5);
    std::generate_n(numbers.mutable_data<float>(), numbers.size(),
                    [&] { return static_cast<float>(least + below(spread)); });
    if (type == ElementType::Undefined) return copy_of(numbers);
    if (type != ElementType::String) return copy_of(impl::compute::converted(numbers, type, impl::single_thread()));
    Value strings = Value::allocate(type, std::span(shape.begin(), shape.end()));
    constexpr std::array kTexts{"", "a", "1", "-2.5", "a b  c", "\xc3\x9f\xff"};
    for (std::string& text : strings.elements<std::string>()) text = kTexts[below(kTexts.size())];
    return strings;
  }

  std::minstd_rand random_;
  /// An empty tensor may have huge sizes on its other axes.
  bool seeks_empty_;
  std::map<std::string, int64_t> sizes_;
};

}  // namespace

std::vector<Feed> made_up_feeds(const Session& session, unsigned seed) {
  Inventor inventor(seed);
  std::vector<Feed> feeds;
  for (const Port& input : session.inputs()) feeds.push_back({input.name, inventor.value(input.type)});
  return feeds;
}

std::vector<Feed> recorded_feeds(const Session& session, std::string_view bytes) {
  impl::onnx::TypeReader types;
  impl::onnx::TensorReader tensors(types, nullptr, {});
  std::map<std::string, Value> recorded;
  for (impl::onnx::FieldReader field(impl::onnx::is_ort_format(bytes) ? std::string_view() : bytes); field.next();) {
    if (field.number() != kFeedField) continue;
    const impl::onnx::NamedConstant feed = tensors.read(impl::onnx::parse_tensor(field.bytes()));
    if (feed.constant) recorded[feed.name] = copy_of(feed.constant->read());
  }
  std::vector<Feed> feeds;
  for (const Port& input : session.inputs()) {
    if (recorded.contains(input.name)) {
      feeds.push_back({input.name, recorded[input.name]});
    } else if (!input.has_default) {
      feeds.push_back({input.name, Inventor(1).value(input.type)});
    }
  }
  return feeds;
}

}  // namespace ortolan::fuzz
