#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "files/mapped_file.h"
#include "onnx/wire.h"
#include "weights/constant.h"

namespace ortolan::impl::onnx {

/// Bytes, and the file that they lie in, if any.
struct Stored {
  std::string_view bytes;
  std::shared_ptr<const MappedFile> file;
};

/// Where the weights are to be found that a model's own bytes do not supply.
struct Origin {
  /// A model that came as bytes has none.
  std::optional<std::string> model_path;
  /// Unless it is empty, it takes the place of the model's own folder.
  std::string data_folder;
  /// The contents of files, by location, which then need not exist.
  std::map<std::string, std::string_view> files;
  /// In place of the main graph's initializers of these names.
  std::map<std::string, ConstantPtr> initializers;
};

/// The files that hold a model's tensors, each mapped once. A model can reach no file outside their folder.
class ExternalData {
 public:
  explicit ExternalData(Origin origin) : origin_(std::move(origin)) {}

  /// The bytes that a tensor's `external_data` point to. If their "length" is absent or 0, they are `needed` bytes.
  Stored find(const std::vector<Entry>& entries, size_t needed);

 private:
  Stored open(std::string_view location);

  Origin origin_;
  std::unordered_map<std::string_view, Stored> files_;
};

}  // namespace ortolan::impl::onnx
