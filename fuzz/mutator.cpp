#include "mutator.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include "message.h"
#include "onnx/ort_format.h"
#include "tensor/element_type.h"

namespace ortolan::fuzz {
namespace {

using std::int64_t, std::size_t;

// Field numbers in onnx.proto.
enum : std::uint8_t { ModelGraph = 7 };
enum : std::uint8_t { GraphInput = 11 };
enum : std::uint8_t { NodeInput = 1, NodeOutput = 2, NodeType = 4 };
enum : std::uint8_t { TensorSize = 1, TensorElement = 2, TensorName = 8, TensorData = 9 };
enum : std::uint8_t { AttributeInteger = 3, AttributeIntegers = 8, AttributeType = 20 };
enum : std::uint8_t { ValueInfoName = 1, TensorTypeElement = 1, DimensionSize = 1 };

/// A field within its message.
struct Site {
  Field* message;
  size_t index;

  Field& field() const { return message->fields[index]; }
  bool is(Kind kind, std::uint32_t number) const { return message->kind == kind && field().number == number; }
  bool is_like(const Site& other) const { return is(other.message->kind, other.field().number); }
  bool is_size() const { return is(Kind::Tensor, TensorSize) || is(Kind::Dimension, DimensionSize); }
  bool is_type() const { return is(Kind::Tensor, TensorElement) || is(Kind::TensorType, TensorTypeElement); }
  bool names_a_value() const {
    return is(Kind::Node, NodeInput) || is(Kind::Node, NodeOutput) || is(Kind::Tensor, TensorName) ||
           is(Kind::ValueInfo, ValueInfoName);
  }
};

void collect_sites(Field& message, std::vector<Site>& sites) {
  for (size_t i = 0; i < message.fields.size(); ++i) {
    sites.push_back({&message, i});
    collect_sites(message.fields[i], sites);
  }
}

/// The sites in `root` that pass the test.
template <class Test>
std::vector<Site> sites_in(Field& root, Test test) {
  std::vector<Site> sites;
  collect_sites(root, sites);
  std::erase_if(sites, [&](const Site& site) { return !test(site); });
  return sites;
}

std::optional<ElementType> element_type_of(Field& tensor) {
  const Field* code = tensor.find(TensorElement);
  return code != nullptr ? impl::element_type_from_code(code->integer) : std::nullopt;
}

/// Repeats or cuts a tensor's data to suit its shape and type, unless that would make the case large.
void fit_data(Field& tensor) {
  constexpr double kMostBytes = 4096;
  const std::optional<ElementType> type = element_type_of(tensor);
  Field* data = tensor.find(TensorData);
  if (!type || data == nullptr) return;
  double size = impl::element_bits(*type) / 8.0;
  for (const Field& field : tensor.fields) {
    if (field.number == TensorSize) size *= static_cast<double>(field.integer);
  }
  if (!(size >= 0 && size <= kMostBytes)) return;
  const std::string pattern = data->bytes.empty() ? std::string(1, '\0') : data->bytes;
  while (static_cast<double>(data->bytes.size()) < size) data->bytes += pattern;
  data->bytes.resize(static_cast<size_t>(std::ceil(size)));
}

class Mutator {
 public:
  Mutator(Field& model, unsigned seed) : model_(&model), random_(seed) {}

  void mutate() {
    do {
      mutate_once();
    } while (one_in(3));
  }

  void cross(Field& other) {
    if (one_in(3)) return append_graph(other);
    const std::optional<Site> source = pick(
        sites_in(other, [](const Site& site) { return site.field().is_message() || site.is(Kind::Node, NodeType); }));
    if (!source) return;
    const auto target = pick(sites_in(*model_, [&](const Site& site) { return site.is_like(*source); }));
    if (target && one_in(2)) {
      target->field() = source->field();
    } else if (const auto place = pick_in(source->message->kind)) {
      place->message->fields.push_back(source->field());
    }
  }

 private:
  size_t below(size_t bound) { return random_() % bound; }
  bool one_in(size_t odds) { return below(odds) == 0; }

  std::optional<Site> pick(const std::vector<Site>& sites) {
    return sites.empty() ? std::nullopt : std::optional(sites[below(sites.size())]);
  }

  std::optional<Site> pick_in(Kind kind) {
    return pick(sites_in(*model_, [&](const Site& site) { return site.message->kind == kind; }));
  }

  /// Most changes go to what kernels read. Changes to names and to the structure seldom get past the loader.
  void mutate_once() {
    const bool anything = one_in(4);
    const std::optional<Site> site = pick(sites_in(*model_, [&](const Site& candidate) {
      const Kind kind = candidate.field().kind;
      const bool is_attribute_type = candidate.is(Kind::Attribute, AttributeType);
      return anything || (kind <= Kind::Real && !is_attribute_type) || kind == Kind::Attribute || kind == Kind::Shape ||
             candidate.is(Kind::Tensor, TensorData) || candidate.is(Kind::Node, NodeInput);
    }));
    if (!site) return;
    std::vector<Field>& fields = site->message->fields;
    const auto position = fields.begin() + static_cast<std::ptrdiff_t>(site->index);
    if (!site->field().is_message() && !one_in(5)) {
      change(*site);
    } else if (one_in(2)) {
      fields.erase(position);
    } else {
      fields.insert(position, Field(*position));
    }
    if (site->message->kind == Kind::Tensor && !one_in(16)) fit_data(*site->message);
  }

  void change(const Site& site) {
    Field& field = site.field();
    if (site.is_type()) {
      change_type(field.integer);
    } else if (site.is_size() && !one_in(3)) {
      change_size(field.integer);
    } else if (field.kind == Kind::Integer) {
      field.integer = integer_near(field.integer);
    } else if (field.kind == Kind::Real) {
      overwrite_element(field.bytes, real());
    } else if (site.is(Kind::Tensor, TensorData)) {
      change_element(field.bytes, element_type_of(*site.message).value_or(ElementType::UInt8));
    } else if (site.names_a_value()) {
      const auto other = pick(sites_in(*model_, [](const Site& candidate) { return candidate.names_a_value(); }));
      field.bytes = other && !one_in(4) ? other->field().bytes : "";
    } else if (!field.bytes.empty() && !one_in(8)) {
      overwrite_element(field.bytes, static_cast<char>(random_()));
    } else {
      field.bytes.resize(below(field.bytes.size() + 2), static_cast<char>(random_()));
    }
  }

  /// Operators want types and sizes to agree among their inputs, so one changes wherever it occurs, or nearly.
  template <class Test>
  void change_alike(int64_t from, int64_t to, Test test) {
    const bool everywhere = !one_in(4);
    for (const Site& site : sites_in(*model_, test)) {
      if (site.field().integer != from || (!everywhere && one_in(2))) continue;
      site.field().integer = to;
      if (site.message->kind == Kind::Tensor) fit_data(*site.message);
    }
  }

  void change_type(int64_t from) {
    const auto to = static_cast<int64_t>(below(impl::kElementTypeCount + 1));
    change_alike(from, to, [](const Site& site) { return site.is_type(); });
  }

  /// Only an empty tensor can have a huge size, so 0 is a likely choice.
  void change_size(int64_t from) {
    const bool in_attributes = one_in(2);
    change_alike(from, one_in(4) ? 0 : integer_near(from), [&](const Site& site) {
      return site.is_size() || (in_attributes && (site.is(Kind::Attribute, AttributeInteger) ||
                                                  site.is(Kind::Attribute, AttributeIntegers)));
    });
  }

  void change_element(std::string& data, ElementType type) {
    switch (type) {
      case ElementType::Float32: return overwrite_element(data, real());
      case ElementType::Float64: return overwrite_element(data, static_cast<double>(real()));
      case ElementType::Int64: return overwrite_element(data, integer_near(0));
      case ElementType::Int32: return overwrite_element(data, static_cast<std::int32_t>(integer_near(0)));
      default: return overwrite_element(data, static_cast<char>(integer_near(0)));
    }
  }

  template <class T>
  void overwrite_element(std::string& data, T value) {
    if (data.size() >= sizeof value)
      std::memcpy(&data[below(data.size() / sizeof value) * sizeof value], &value, sizeof value);
  }

  /// Near `value`, near zero, or near a power of two. The arithmetic wraps.
  int64_t integer_near(int64_t value) {
    constexpr std::array kExponents{3, 4, 5, 6, 8, 16, 31, 32, 40, 62, 63, 63};
    const std::uint64_t offset = below(5) - 2;
    const std::uint64_t power = std::uint64_t{1} << kExponents[below(kExponents.size())];
    switch (below(6)) {
      case 0:
      case 1: return static_cast<int64_t>(static_cast<std::uint64_t>(value) + offset);
      case 2:
      case 3: return static_cast<int64_t>(offset + below(3));
      case 4: return static_cast<int64_t>(power + below(3) - 1);
      default: return static_cast<int64_t>(one_in(2) ? power : 0 - power);
    }
  }

  float real() {
    using Limits = std::numeric_limits<float>;
    constexpr std::array kReals{0.0F,
                                0.5F,
                                1.0F,
                                2.0F,
                                1e-9F,
                                1e4F,
                                3e9F,
                                1e19F,
                                Limits::max(),
                                Limits::denorm_min(),
                                7.25F,
                                Limits::infinity(),
                                Limits::quiet_NaN()};
    const float magnitude = kReals[below(kReals.size())];
    return one_in(3) ? -magnitude : magnitude;
  }

  /// Adds the other graph under new names, with its first input taken from one of this graph's nodes.
  void append_graph(Field& other) {
    const auto joint = pick(sites_in(*model_, [](const Site& site) { return site.is(Kind::Node, NodeOutput); }));
    Field* graph = model_->find(ModelGraph);
    Field* other_graph = other.find(ModelGraph);
    Field* input = other_graph != nullptr ? other_graph->find(GraphInput) : nullptr;
    if (!joint || graph == nullptr || input == nullptr || input->find(ValueInfoName) == nullptr) return;
    const std::string input_name = input->find(ValueInfoName)->bytes;
    other_graph->fields.erase(other_graph->fields.begin() + (input - other_graph->fields.data()));
    const auto mark = static_cast<char>('a' + below(26));
    for (const Site& site : sites_in(other, [](const Site& candidate) { return candidate.names_a_value(); })) {
      std::string& name = site.field().bytes;
      if (name == input_name) {
        name = joint->field().bytes;
      } else if (!name.empty()) {
        name += mark;
      }
    }
    graph->fields.insert(graph->fields.end(), other_graph->fields.begin(), other_graph->fields.end());
    for (const Field& field : other.fields) {
      if (field.number == kFeedField) model_->fields.push_back(field);
    }
  }

  Field* model_;
  std::minstd_rand random_;
};

/// Nothing in a .ort file can move. So this changes a size, a code or an offset where it lies.
std::string change_a_word(std::string bytes, unsigned seed) {
  std::minstd_rand random(seed);
  const auto any_word = [&] { return &bytes[random() % (bytes.size() / 4) * 4]; };
  const auto small = static_cast<std::uint32_t>(random() % 33);
  char* target = any_word();
  std::uint32_t word = 0;
  std::memcpy(&word, random() % 4 == 0 ? any_word() : target, sizeof word);
  const std::array choices{word, small, word + 4 * (small - 16), word ^ 1U << small % 32};
  std::memcpy(target, &choices[random() % choices.size()], sizeof word);
  return bytes;
}

}  // namespace

std::string mutate(std::string_view bytes, unsigned seed) {
  if (impl::onnx::is_ort_format(bytes)) return change_a_word(std::string(bytes), seed);
  std::optional<Field> model = parse_case(bytes);
  if (!model) return {};
  Mutator(*model, seed).mutate();
  return serialize(*model);
}

std::string cross(std::string_view bytes, std::string_view other, unsigned seed) {
  std::optional<Field> model = parse_case(bytes);
  std::optional<Field> other_model = parse_case(other);
  if (!model || !other_model) return {};
  Mutator(*model, seed).cross(*other_model);
  return serialize(*model);
}

}  // namespace ortolan::fuzz
