// Weights that a program gives through the session's options.

#include "api/unaligned.h"
#include "session_options.h"
#include "table.h"
#include "value.h"

namespace ortolan::library {
namespace {

using Names = const char* const*;

template <class Map>
void add_once(Map& map, std::string_view name, typename Map::mapped_type value) {
  if (map.emplace(name, std::move(value)).second) return;
  invalid_argument("the options already have '", name, "'. Add each name once.");
}

void add_initializer(OrtSessionOptions& options, std::string_view name, const OrtValue& value) {
  add_once(options.engine.initializers, name, api::aligned(tensor_of(value)));
}

void add_initializers(OrtSessionOptions& options, Names given_names, const OrtValue* const* given_values,
                      size_t count) {
  const std::span names = array_of(given_names, count, "the array of names");
  const std::span values = array_of(given_values, count, "the array of values");
  for (size_t i = 0; i < count; ++i) {
    add_initializer(options, required(names[i], "a name"), *required(values[i], "a value"));
  }
}

void add_files(OrtSessionOptions& options, const ORTCHAR_T* const* given_names, char* const* given_buffers,
               const size_t* given_lengths, size_t count) {
  const std::span names = array_of(given_names, count, "the array of names");
  const std::span buffers = array_of(given_buffers, count, "the array of buffers");
  const std::span lengths = array_of(given_lengths, count, "the array of lengths");
  for (size_t i = 0; i < count; ++i) {
    add_once(options.engine.external_files, impl::text_of(required(names[i], "a name")),
             {array_of(buffers[i], lengths[i], "a buffer").data(), lengths[i]});
  }
}

}  // namespace

void define_initializers(Table& table) {
  table.define<&OrtApi::AddInitializer>(add_initializer);
  table.define<&OrtApi::AddExternalInitializers>(add_initializers);
  table.define<&OrtApi::AddExternalInitializersFromFilesInMemory>(add_files);
}

}  // namespace ortolan::library
