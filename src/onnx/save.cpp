#include "onnx/save.h"

#include <algorithm>
#include <climits>
#include <iterator>
#include <optional>
#include <protozero/varint.hpp>
#include <set>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/path.h"
#include "files/shared_folder.h"
#include "onnx/load_limits.h"
#include "weights/digest.h"
#include "weights/encoding.h"

namespace ortolan::impl::onnx {
namespace {

/// The bytes of a message or a file, as pieces that mostly stay where they are.
class Pieces {
 public:
  const std::vector<ByteRange>& ranges() const { return ranges_; }
  size_t size() const { return size_; }
  /// Whether these are the very bytes of `message`.
  bool are(std::string_view message) const {
    return size_ == message.size() &&
           (size_ == 0 || (ranges_.size() == 1 && ranges_[0].bytes.data() == message.data()));
  }

  /// Without an `owner`, the bytes must outlive the pieces.
  void add(const ByteRange& range, std::shared_ptr<const void> owner = nullptr) {
    if (range.bytes.empty()) return;
    size_ += range.bytes.size();
    if (owner) owners_.push_back(std::move(owner));
    if (!ranges_.empty() && ranges_.back().file == range.file && ranges_.back().bytes.end() == range.bytes.begin()) {
      ranges_.back().bytes = {ranges_.back().bytes.data(), ranges_.back().bytes.size() + range.bytes.size()};
    } else {
      ranges_.push_back(range);
    }
  }
  void add(const Pieces& other) {
    for (const ByteRange& range : other.ranges_) add(range);
    owners_.insert(owners_.end(), other.owners_.begin(), other.owners_.end());
  }
  void add_copy(std::string bytes) {
    const auto copy = std::make_shared<const std::string>(std::move(bytes));
    add({*copy}, copy);
  }

  void add_integer(uint64_t field, uint64_t value) { add_numbers(field << 3, value); }
  void add_message(uint64_t field, const Pieces& message) {
    add_numbers(field << 3 | kDelimited, message.size());
    add(message);
  }
  void add_string(uint64_t field, std::string_view text) {
    add_numbers(field << 3 | kDelimited, text.size());
    add_copy(std::string(text));
  }

 private:
  static constexpr uint64_t kDelimited = 2;

  void add_numbers(uint64_t key, uint64_t value) {
    std::string bytes;
    for (const uint64_t number : {key, value}) protozero::write_varint(std::back_inserter(bytes), number);
    add_copy(std::move(bytes));
  }

  std::vector<ByteRange> ranges_;
  std::vector<std::shared_ptr<const void>> owners_;
  size_t size_ = 0;
};

/// Calls `visit(field, whole)` for each field, where `whole` is its bytes with their key.
template <class Visit>
void for_each_field(std::string_view message, const Visit& visit) {
  for (FieldReader field(message); field.next(); message = field.rest()) {
    visit(field, message.substr(0, message.size() - field.rest().size()));
  }
}

/// The messages that can hold tensors.
enum class Kind : uint8_t { Model, MainGraph, Graph, Function, Node, Attribute, Sparse, Tensor, Initializer };

constexpr uint64_t kNodeField = 1;
constexpr uint64_t kInitializerField = 5;

std::optional<Kind> kind_of_field(Kind message, uint64_t number) {
  struct Nesting {
    Kind outer;
    uint64_t number;
    Kind inner;
  };
  using enum Kind;
  // clang-format off
  static constexpr Nesting kNestings[] = {
      {Model, 7, MainGraph}, {Model, 25, Function},
      {Graph, kNodeField, Node}, {Graph, kInitializerField, Initializer}, {Graph, 15, Sparse},
      {Function, 7, Node}, {Function, 11, Attribute},
      {Node, 5, Attribute},
      {Attribute, 5, Tensor}, {Attribute, 6, Graph}, {Attribute, 22, Sparse},
      {Sparse, 1, Tensor}, {Sparse, 2, Tensor}};
  // clang-format on
  for (const Nesting& nesting : kNestings) {
    if (nesting.outer == (message == MainGraph ? Graph : message) && nesting.number == number) return nesting.inner;
  }
  return std::nullopt;
}

// clang-format off
enum TensorField : uint8_t { Sizes = 1, Type = 2, Floats = 4, Strings = 6, Name = 8, Raw = 9, Doubles = 10,
                             External = 13, Location = 14 };
// clang-format on

/// A `TensorProto` without its stored bytes, and without what says where they are.
Pieces description_of(std::string_view tensor) {
  static constexpr uint64_t kLeftOut[] = {Floats, Raw, Doubles, External, Location};
  Pieces description;
  for_each_field(tensor, [&](const FieldReader& field, std::string_view whole) {
    if (std::ranges::count(kLeftOut, field.number()) == 0) description.add({whole});
  });
  return description;
}

/// Walks down to each tensor of a model, and puts the messages around it together again.
class Rewriter {
 public:
  virtual ~Rewriter() = default;

  Pieces rewritten(std::string_view message, Kind kind, int depth = 0) {
    if (kind == Kind::Tensor || kind == Kind::Initializer) return tensor(message, kind);
    // A subgraph lies in an attribute of a node.
    if (depth > 3 * (kMaxNesting + 2)) {
      fail(ErrorCode::NotImplemented, "subgraphs are nested more than {} deep, which is Ortolan's limit. Flatten them.",
           kMaxNesting);
    }
    Pieces result;
    for_each_field(message, [&](const FieldReader& field, std::string_view whole) {
      const std::optional<Kind> inner = kind_of_field(kind, field.number());
      if (!inner) return result.add({whole});
      if (kind == Kind::MainGraph && drops(field.bytes(), *inner)) return;
      const Pieces contents = rewritten(field.bytes(), *inner, depth + 1);
      if (contents.are(field.bytes())) return result.add({whole});
      result.add_message(field.number(), contents);
    });
    if (kind == Kind::MainGraph) extend(result);
    return result;
  }

 private:
  virtual Pieces tensor(std::string_view message, Kind kind) = 0;
  // For the main graph.
  virtual bool drops(std::string_view /*message*/, Kind /*kind*/) const { return false; }
  virtual void extend(Pieces& /*graph*/) {}
};

class LocationFinder final : public Rewriter {
 public:
  std::set<std::string> locations;

 private:
  Pieces tensor(std::string_view message, Kind /*kind*/) override {
    const TensorProto parsed = parse_tensor(message);
    for (const Entry& entry : parsed.external) {
      if (parsed.is_external && entry.key == "location") locations.emplace(entry.value);
    }
    return {};
  }
};

class Writer final : public Rewriter {
 public:
  Writer(const Origin& origin, const Edits& edits, const Destination& destination)
      : external_(origin), edits_(&edits), destination_(&destination) {}

  /// The contents of the data file, once the model has been rewritten.
  Pieces data;

 private:
  Pieces tensor(std::string_view message, Kind kind) override {
    const TensorProto parsed = parse_tensor(message);
    const Pieces raw = stored_bytes(parsed);
    Pieces result;
    if (parsed.is_external || belongs_outside(raw.size(), kind)) {
      result = description_of(message);
      add_raw(raw, kind, result);
    } else {
      result.add({message});
    }
    return result;
  }

  Pieces stored_bytes(const TensorProto& parsed) {
    Pieces raw;
    if (!parsed.is_external) {
      for (const std::string_view piece : parsed.pieces) raw.add({piece});
    } else if (const std::optional<ElementType> type = element_type_from_code(parsed.type_code)) {
      const Stored stored = external_.find(parsed.external, stored_size(*type, element_count(Shape(parsed.dims))));
      raw.add({stored.bytes, stored.file.get()}, stored.file);
    }
    return raw;
  }

  bool drops(std::string_view message, Kind kind) const override {
    constexpr uint64_t kNodeOutput = 2;
    if (kind == Kind::Sparse) return false;
    const uint64_t naming = kind == Kind::Node ? kNodeOutput : uint64_t{TensorField::Name};
    for (FieldReader field(message); field.next();) {
      if (field.number() == naming && edits_->removed.contains(std::string(field.bytes()))) return true;
    }
    return false;
  }

  void extend(Pieces& graph) override {
    // A graph may come in several pieces.
    if (std::exchange(has_extended_, true)) return;
    for (const NamedConstant& initializer : edits_->initializers) {
      const Constant& constant = *initializer.constant;
      Pieces message;
      for (const int64_t size : constant.shape()) message.add_integer(TensorField::Sizes, size);
      message.add_integer(TensorField::Type, static_cast<uint64_t>(constant.type()));
      message.add_string(TensorField::Name, initializer.name);
      add_contents(constant, message);
      graph.add_message(kInitializerField, message);
    }
  }

  void add_contents(const Constant& constant, Pieces& message) {
    const auto tensor = std::make_shared<const Tensor>(constant.read());
    Pieces raw;
    if (tensor->type() == ElementType::String) {
      for (const std::string& text : tensor->span<std::string>()) message.add_string(TensorField::Strings, text);
      return;
    }
    if (is_sub_byte(tensor->type())) {
      const auto packed = std::make_shared<const Buffer>(encode_sub_byte(*tensor));
      raw.add({bytes_of(*packed)}, packed);
    } else {
      raw.add({bytes_of(*tensor)}, tensor);
    }
    add_raw(raw, Kind::Initializer, message);
  }

  bool belongs_outside(size_t bytes, Kind kind) const {
    return kind == Kind::Initializer && !destination_->data_file.empty() && bytes > 0 &&
           bytes >= destination_->least_external_bytes;
  }

  void add_raw(const Pieces& raw, Kind kind, Pieces& message) {
    if (!belongs_outside(raw.size(), kind)) return message.add_message(TensorField::Raw, raw);
    // So that a reader can use the mapped file as it is.
    data.add_copy(std::string(round_up(static_cast<int64_t>(data.size()), kAlignment) - data.size(), '\0'));
    const auto add_entry = [&](std::string_view key, std::string_view value) {
      Pieces entry;
      entry.add_string(1, key);
      entry.add_string(2, value);
      message.add_message(TensorField::External, entry);
    };
    add_entry("location", destination_->data_file);
    add_entry("offset", std::to_string(data.size()));
    add_entry("length", std::to_string(raw.size()));
    message.add_integer(TensorField::Location, 1);
    data.add(raw);
  }

  ExternalData external_;
  const Edits* edits_;
  const Destination* destination_;
  bool has_extended_ = false;
};

void check_replaceable(const Path& path) {
  std::error_code absent;
  const std::filesystem::file_status status = std::filesystem::status(path, absent);
  if (path.has_filename() && text_of(path).find('\0') == std::string::npos &&
      (!exists(status) || is_regular_file(status)))
    return;
  invalid_argument("'{}' is no ordinary file. Name one, which will be made or replaced.", text_of(path));
}

Path data_path(const Destination& destination) {
  const Path name = path_of(destination.data_file).lexically_normal();
  if (name.has_root_path() || *name.begin() == ".." || name == path_of(destination.path).filename()) {
    invalid_argument(
        "it could not read its external data from '{}'. Name another file, relative to its folder and in it.",
        destination.data_file);
  }
  return path_of(destination.path).parent_path() / name;
}

void write(const Path& path, const Pieces& contents) {
  try {
    SharedFolder(text_of(path.parent_path())).add(text_of(path.filename()), contents.ranges(), true);
  } catch (const std::system_error& error) {
    fail(ErrorCode::NoSuchFile, "cannot write '{}': {}. Name a place that can be written and has room.", text_of(path),
         reason_of(error.code()));
  }
}

}  // namespace

void save(std::string_view model, const Origin& origin, const Edits& edits, const Destination& destination) {
  const bool has_data_file = !destination.data_file.empty();
  check_replaceable(path_of(destination.path));
  if (has_data_file) check_replaceable(data_path(destination));
  {
    Writer writer(origin, edits, destination);
    const Pieces message = writer.rewritten(model, Kind::Model);
    if (message.size() <= INT_MAX || has_data_file) {
      if (writer.data.size() > 0) write(data_path(destination), writer.data);
      return write(path_of(destination.path), message);
    }
  }
  const std::string data_file = text_of(path_of(destination.path).filename()) + ".data";
  save(model, origin, edits, {destination.path, data_file, destination.least_external_bytes});
}

std::vector<std::string> external_files(std::string_view model) {
  LocationFinder finder;
  finder.rewritten(model, Kind::Model);
  return {finder.locations.begin(), finder.locations.end()};
}

}  // namespace ortolan::impl::onnx
