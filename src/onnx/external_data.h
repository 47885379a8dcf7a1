#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/mapped_file.h"
#include "onnx/wire.h"

namespace ortolan::impl::onnx {

/// Bytes, and the file that they lie in, if any.
struct Stored {
  std::string_view bytes;
  std::shared_ptr<const MappedFile> file;
};

/// The files beside a model that hold its tensors, each mapped once. A model can reach no file outside its folder.
class ExternalData {
 public:
  /// A model that came as bytes has no path.
  explicit ExternalData(std::optional<std::string> model_path) : model_path_(std::move(model_path)) {}

  /// The bytes that a tensor's `external_data` point to. Without a "length" entry, they are `needed` bytes.
  Stored find(const std::vector<Entry>& entries, size_t needed);

 private:
  const std::shared_ptr<const MappedFile>& open(std::string_view location);

  std::optional<std::string> model_path_;
  std::unordered_map<std::string_view, std::shared_ptr<const MappedFile>> files_;
};

}  // namespace ortolan::impl::onnx
