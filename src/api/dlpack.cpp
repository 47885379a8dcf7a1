#include "ortolan/dlpack.h"

#include <algorithm>
#include <array>
#include <memory>

#include "api/bridge.h"
#include "api/read_only.h"
#include "base/error.h"

namespace ortolan {
namespace {

using impl::invalid_argument;

// DLPack's ABI, which is frozen within a major version. Distributions still ship headers from before 1.0.
constexpr uint32_t kMajorVersion = 1;
constexpr uint32_t kMinorVersion = 1;
constexpr int32_t kCpu = 1;
constexpr uint64_t kReadOnly = 1;

struct DataType {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
};

struct View {
  void* data;
  int32_t device_type;
  int32_t device_id;
  int32_t rank;
  DataType type;
  const int64_t* shape;
  const int64_t* strides;
  uint64_t byte_offset;
};

struct Legacy {
  View view;
  void* context;
  void (*deleter)(Legacy*);
};

struct Versioned {
  uint32_t major = kMajorVersion;
  uint32_t minor = kMinorVersion;
  void* context;
  void (*deleter)(Versioned*);
  uint64_t flags;
  View view;
};

struct TypeCode {
  ElementType type;
  uint8_t code;
};

// DLPack packs elements of less than a byte, and Ortolan does not, so those types are absent.
constexpr auto kTypeCodes = [] {
  using enum ElementType;
  // clang-format off
  return std::to_array<TypeCode>({
      {Int8, 0}, {Int16, 0}, {Int32, 0}, {Int64, 0}, {UInt8, 1}, {UInt16, 1}, {UInt32, 1}, {UInt64, 1},
      {Float16, 2}, {Float32, 2}, {Float64, 2}, {BFloat16, 4}, {Complex64, 5}, {Complex128, 5}, {Bool, 6},
      {Float8E4M3FN, 10}, {Float8E4M3FNUZ, 11}, {Float8E5M2, 12}, {Float8E5M2FNUZ, 13}, {Float8E8M0, 14}});
  // clang-format on
}();

ElementType element_type(DataType type) {
  for (const TypeCode& known : kTypeCodes) {
    if (known.code == type.code && 8 * size_of(known.type) == type.bits && type.lanes == 1) return known.type;
  }
  invalid_argument("a DLPack tensor has type code {}, {} bits and {} lanes, which Ortolan does not take. Convert it.",
                   int{type.code}, int{type.bits}, type.lanes);
}

DataType data_type(ElementType type) {
  const auto* const known = std::ranges::find(kTypeCodes, type, &TypeCode::type);
  if (known == kTypeCodes.end())
    invalid_argument("DLPack cannot hold a tensor of {}. Read its elements instead.", type);
  return {known->code, static_cast<uint8_t>(8 * size_of(type)), 1};
}

Value borrow(const View& view) {
  if (view.device_type != kCpu) {
    invalid_argument("a DLPack tensor is on a device of type {}. Copy it to the CPU.", view.device_type);
  }
  if (view.rank < 0 || (view.rank > 0 && view.shape == nullptr)) {
    invalid_argument("a DLPack tensor of {} axes has no shape. Give it a size for each.", view.rank);
  }
  const auto rank = static_cast<size_t>(view.rank);
  const std::byte* data = view.data != nullptr ? static_cast<const std::byte*>(view.data) + view.byte_offset : nullptr;
  return Value::view(element_type(view.type), data, std::span(view.shape, rank),
                     std::span(view.strides, view.strides != nullptr ? rank : 0));
}

template <class Managed>
Value adopt(Managed* managed) {
  if (managed == nullptr) invalid_argument("the DLPack tensor is null. Pass one from its producer.");
  bool is_read_only = false;
  // Of another major version, nothing else may be read.
  if constexpr (std::is_same_v<Managed, Versioned>) {
    if (managed->major != kMajorVersion) {
      invalid_argument("a DLPack tensor has version {}.{}. Ask its producer for version {}.", managed->major,
                       managed->minor, kMajorVersion);
    }
    is_read_only = (managed->flags & kReadOnly) != 0;
  }
  struct Owner {
    Managed* managed = nullptr;
    ~Owner() {
      if (managed != nullptr && managed->deleter != nullptr) managed->deleter(managed);
    }
  };
  const Value view = borrow(managed->view);
  const auto owner = std::make_shared<Owner>();
  Value result = Value::view(view.type(), view.data(), view.shape(), view.strides(),
                             is_read_only ? api::marked_read_only(owner) : Value::Owner(owner));
  owner->managed = managed;  // Only now that nothing can fail.
  return result;
}

template <class Managed>
Managed* lend(const Value& tensor) {
  struct Loan {
    Managed managed{};
    Value tensor;
  };
  const DataType type = data_type(api::tensor_of(tensor).type());
  auto* const loan = new Loan{.tensor = tensor};
  loan->managed.view = {.data = tensor.data(),
                        .device_type = kCpu,
                        .rank = static_cast<int32_t>(tensor.shape().size()),
                        .type = type,
                        .shape = loan->tensor.shape().data(),
                        .strides = loan->tensor.strides().data()};
  loan->managed.context = loan;
  loan->managed.deleter = [](Managed* self) { delete static_cast<Loan*>(self->context); };
  return &loan->managed;
}

}  // namespace

Value from_dlpack(DLManagedTensorVersioned* tensor) { return adopt(reinterpret_cast<Versioned*>(tensor)); }
Value from_dlpack(DLManagedTensor* tensor) { return adopt(reinterpret_cast<Legacy*>(tensor)); }

DLManagedTensorVersioned* to_dlpack(const Value& tensor) {
  auto* const lent = lend<Versioned>(tensor);
  if (api::is_read_only(tensor)) lent->flags = kReadOnly;
  return reinterpret_cast<DLManagedTensorVersioned*>(lent);
}
DLManagedTensor* to_legacy_dlpack(const Value& tensor) {
  if (api::is_read_only(tensor)) {
    invalid_argument(
        "the tensor is read-only, which DLPack's legacy form cannot say. Use the versioned one, or a copy.");
  }
  return reinterpret_cast<DLManagedTensor*>(lend<Legacy>(tensor));
}

}  // namespace ortolan
