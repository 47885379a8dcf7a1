#include "pairs.h"

#include "table.h"

void OrtKeyValuePairs::set(std::string_view key, std::string_view value) {
  if (key.empty()) ortolan::library::invalid_argument("the key of the value '", value, "' is empty. Give it a name.");
  entries_[std::string(key)] = value;
  list();
}

void OrtKeyValuePairs::remove(std::string_view key) {
  entries_.erase(std::string(key));
  list();
}

const char* OrtKeyValuePairs::find(std::string_view key) const {
  const auto found = entries_.find(key);
  return found == entries_.end() ? nullptr : found->second.c_str();
}

void OrtKeyValuePairs::list() {
  keys_.clear();
  values_.clear();
  for (const auto& [key, value] : entries_) {
    keys_.push_back(key.c_str());
    values_.push_back(value.c_str());
  }
}

namespace ortolan::library {

void define_pairs(Table& table) {
  using Pairs = OrtKeyValuePairs;
  table.define<&OrtApi::CreateKeyValuePairs>(create<Pairs>);
  table.define<&OrtApi::ReleaseKeyValuePairs>(destroy<Pairs>);
  table.define<&OrtApi::AddKeyValuePair>(
      [](Pairs& pairs, std::string_view key, std::string_view value) { pairs.set(key, value); });
  table.define<&OrtApi::RemoveKeyValuePair>([](Pairs& pairs, std::string_view key) { pairs.remove(key); });
  table.define<&OrtApi::GetKeyValue>([](const Pairs& pairs, std::string_view key) { return pairs.find(key); });
  table.define<&OrtApi::GetKeyValuePairs>([](const Pairs& pairs, const char* const*& keys, const char* const*& values) {
    keys = pairs.keys().data();
    values = pairs.values().data();
    return pairs.keys().size();
  });
}

}  // namespace ortolan::library
