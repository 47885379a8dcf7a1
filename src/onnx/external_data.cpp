#include "onnx/external_data.h"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "base/error.h"

namespace ortolan::impl::onnx {
namespace {

using Path = std::filesystem::path;

size_t parse_size(const Entry& entry) {
  size_t size = 0;
  const char* end = entry.value.data() + entry.value.size();
  const auto [stop, error] = std::from_chars(entry.value.data(), end, size);
  if (error != std::errc() || stop != end) {
    invalid_graph("the {} of its external data is '{}', which is not a number of bytes. Export the model again.",
                  entry.key, entry.value);
  }
  return size;
}

Path without_links(const Path& path) {
  std::error_code error;
  Path real = std::filesystem::canonical(path, error);
  if (error) {
    fail(ErrorCode::NoSuchFile,
         "cannot read its external data in '{}': {}. Download or copy that file along with the model.", path.string(),
         error.message());
  }
  return real;
}

bool lies_in(const Path& path, const Path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

/// Where the model is a link, its data may be a link to the same place. Hugging Face's cache links each file to
/// CACHE/REPOSITORY/blobs, and from there links large ones on to CACHE/blobs.
bool lies_with_linked_model(const Path& path, const Path& model, const Path& folder) {
  std::error_code not_a_link;
  const Path target = std::filesystem::read_symlink(model, not_a_link);
  if (not_a_link) return false;
  const Path store = without_links((folder / target).parent_path());
  const Path shared_store = store.parent_path().parent_path() / "blobs";
  return lies_in(path, store) || (store.filename() == "blobs" && lies_in(path, shared_store));
}

[[noreturn]] void fail_outside(std::string_view location) {
  invalid_graph(
      "its external data '{}' is outside the model's folder, where a model may not read. Put the file beside the "
      "model, and name it by a relative path.",
      location);
}

Path resolve(const Path& model, std::string_view location) {
  if (location.empty() || location.find('\0') != std::string_view::npos) {
    invalid_graph("its external data has no valid location. Export the model again.");
  }
  const Path relative = Path(location).lexically_normal();
  if (relative.has_root_path() || *relative.begin() == "..") fail_outside(location);
  const Path folder = without_links(model.has_parent_path() ? model.parent_path() : ".");
  Path real = without_links(folder / relative);
  if (!lies_in(real, folder) && !lies_with_linked_model(real, model, folder)) fail_outside(location);
  return real;
}

}  // namespace

Stored ExternalData::find(const std::vector<Entry>& entries, size_t needed) {
  std::string_view location;
  size_t offset = 0;
  size_t length = needed;
  for (const Entry& entry : entries) {
    if (entry.key == "location") location = entry.value;
    if (entry.key == "offset") offset = parse_size(entry);
    if (entry.key == "length") length = parse_size(entry);
  }
  const std::shared_ptr<const MappedFile>& file = open(location);
  const size_t size = file->bytes().size();
  if (offset > size || length > size - offset) {
    invalid_graph(
        "its external data is {} bytes at offset {} of '{}', but that file has only {} bytes. Download or export the "
        "file again.",
        length, offset, location, size);
  }
  return {file->bytes().substr(offset, length), file};
}

const std::shared_ptr<const MappedFile>& ExternalData::open(std::string_view location) {
  if (!model_path_) {
    fail(ErrorCode::NoSuchFile,
         "its external data is in '{}', which a model given as bytes cannot find. Load the model by its path.",
         location);
  }
  std::shared_ptr<const MappedFile>& file = files_[location];
  if (!file) file = std::make_shared<const MappedFile>(resolve(*model_path_, location).string());
  return file;
}

}  // namespace ortolan::impl::onnx
