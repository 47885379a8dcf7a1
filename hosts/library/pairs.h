#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

/// Config entries, and the like. It is read through C strings, which stay valid until their own entry changes.
struct OrtKeyValuePairs {
  OrtKeyValuePairs() = default;
  OrtKeyValuePairs(const OrtKeyValuePairs& other) : entries_(other.entries_) { list(); }
  OrtKeyValuePairs& operator=(const OrtKeyValuePairs&) = delete;

  void set(std::string_view key, std::string_view value);
  void remove(std::string_view key);
  /// Null if there is no such key.
  const char* find(std::string_view key) const;
  const std::vector<const char*>& keys() const { return keys_; }
  const std::vector<const char*>& values() const { return values_; }

 private:
  void list();

  std::map<std::string, std::string, std::less<>> entries_;
  std::vector<const char*> keys_;
  std::vector<const char*> values_;
};
