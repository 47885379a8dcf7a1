#include "onnx/external_data.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/path.h"

namespace ortolan::impl::onnx {
namespace {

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
         "cannot read its external data in '{}': {}. Download or copy that file along with the model.", text_of(path),
         reason_of(error));
  }
  return real;
}

bool lies_in(const Path& path, const Path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

Path folder_of(const Path& model) { return model.has_parent_path() ? model.parent_path() : "."; }

/// Where the model is a link, its data may be a link to the same place. Hugging Face's cache links each file to
/// CACHE/REPOSITORY/blobs, and from there links large ones on to CACHE/blobs.
bool lies_with_linked_model(const Path& path, const Path& model) {
  std::error_code not_a_link;
  const Path target = std::filesystem::read_symlink(model, not_a_link);
  if (not_a_link) return false;
  const Path store = without_links((folder_of(model) / target).parent_path());
  const Path shared_store = store.parent_path().parent_path() / "blobs";
  return lies_in(path, store) || (store.filename() == "blobs" && lies_in(path, shared_store));
}

[[noreturn]] void fail_outside(const Origin& origin, std::string_view location) {
  if (!origin.data_folder.empty()) {
    invalid_graph(
        "its external data '{}' is outside '{}', the folder that the options give for it. Put the file itself there, "
        "and name it by a relative path.",
        location, origin.data_folder);
  }
  invalid_graph(
      "its external data '{}' is outside the model's folder, where a model may not read. Put the file beside the "
      "model, and name it by a relative path.",
      location);
}

Path resolve(const Origin& origin, std::string_view location) {
  if (location.empty() || location.find('\0') != std::string_view::npos) {
    invalid_graph("its external data has no valid location. Export the model again.");
  }
  const Path relative = path_of(location).lexically_normal();
  if (relative.has_root_path() || *relative.begin() == "..") fail_outside(origin, location);
  const Path folder =
      without_links(origin.data_folder.empty() ? folder_of(path_of(*origin.model_path)) : path_of(origin.data_folder));
  Path real = without_links(folder / relative);
  if (!lies_in(real, folder) && !(origin.model_path && lies_with_linked_model(real, path_of(*origin.model_path))))
    fail_outside(origin, location);
  return real;
}

}  // namespace

Stored ExternalData::find(const std::vector<Entry>& entries, size_t needed) {
  std::string_view location;
  size_t offset = 0;
  size_t length = 0;
  for (const Entry& entry : entries) {
    if (entry.key == "location") location = entry.value;
    if (entry.key == "offset") offset = parse_size(entry);
    if (entry.key == "length") length = parse_size(entry);
  }
  if (length == 0) length = needed;
  if (length == 0) return {};
  auto known = files_.find(location);
  if (known == files_.end()) known = files_.emplace(location, open(location)).first;
  const Stored& whole = known->second;
  const size_t size = whole.bytes.size();
  if (offset > size || length > size - offset) {
    invalid_graph(
        "its external data is {} bytes at offset {} of '{}', but that file has only {} bytes. Download or export the "
        "file again.",
        length, offset, location, size);
  }
  return {whole.bytes.substr(offset, length), whole.file};
}

Stored ExternalData::open(std::string_view location) {
  for (const auto& [name, contents] : origin_.files) {
    if (path_of(name).lexically_normal() == path_of(location).lexically_normal()) return {contents};
  }
  if (!origin_.model_path && origin_.data_folder.empty()) {
    fail(ErrorCode::NoSuchFile,
         "its external data is in '{}', which a model given as bytes cannot find. Load the model by its path, or name "
         "the folder in the config entry session.model_external_initializers_file_folder_path (external_data_dir in C "
         "and C++).",
         location);
  }
  const auto file = map_watched(text_of(resolve(origin_, location)));
  return {file->bytes(), file};
}

}  // namespace ortolan::impl::onnx
