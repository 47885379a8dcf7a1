#include "allocator.h"
#include "session.h"
#include "table.h"

struct OrtModelMetadata : ortolan::Metadata {};

namespace ortolan::library {
namespace {

template <std::string Metadata::* Field>
char* get_field(const OrtModelMetadata& metadata, OrtAllocator& allocator) {
  return allocate_string(allocator, metadata.*Field);
}

/// Null if there is no such key.
char* look_up(const OrtModelMetadata& metadata, OrtAllocator& allocator, std::string_view wanted) {
  for (const auto& [key, value] : metadata.properties) {
    if (key == wanted) return allocate_string(allocator, value);
  }
  return nullptr;
}

int64_t get_keys(const OrtModelMetadata& metadata, OrtAllocator& allocator, char**& keys) {
  std::vector<std::string_view> names;
  names.reserve(metadata.properties.size());
  for (const auto& [key, value] : metadata.properties) names.emplace_back(key);
  keys = allocate_strings(allocator, names);
  return std::ssize(names);
}

}  // namespace

void define_metadata(Table& table) {
  table.define<&OrtApi::SessionGetModelMetadata>(
      [](const OrtSession& session) { return new OrtModelMetadata{session.engine.metadata()}; });
  table.define<&OrtApi::ReleaseModelMetadata>(destroy<OrtModelMetadata>);
  table.define<&OrtApi::ModelMetadataGetProducerName>(get_field<&Metadata::producer_name>);
  table.define<&OrtApi::ModelMetadataGetGraphName>(get_field<&Metadata::graph_name>);
  table.define<&OrtApi::ModelMetadataGetDomain>(get_field<&Metadata::domain>);
  table.define<&OrtApi::ModelMetadataGetDescription>(get_field<&Metadata::description>);
  table.define<&OrtApi::ModelMetadataGetGraphDescription>(get_field<&Metadata::graph_description>);
  table.define<&OrtApi::ModelMetadataGetVersion>([](const OrtModelMetadata& metadata) { return metadata.version; });
  table.define<&OrtApi::ModelMetadataLookupCustomMetadataMap>(look_up);
  table.define<&OrtApi::ModelMetadataGetCustomMetadataMapKeys>(get_keys);
}

}  // namespace ortolan::library
