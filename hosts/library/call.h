#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "pairs.h"
#include "session.h"

struct OrtRunOptions {
  std::atomic<bool> terminate = false;
  /// With it, each run writes a profile of its own.
  std::optional<std::string> profile_prefix;
  // These are only kept.
  std::string tag;
  int log_severity = -1;
  int log_verbosity = 0;
  OrtKeyValuePairs entries;
};

namespace ortolan::library {

/// One run of a session: what it is fed, and which outputs go where.
class Call {
 public:
  Call(OrtSession& session, size_t output_count);

  void feed(std::string_view name, const Value& value);
  /// The output is written to `destination` if that is a tensor.
  void request(std::string_view name, const Value* destination);
  /// Gives the outputs in the order of their requests.
  std::vector<Value> run(const OrtRunOptions* options);

 private:
  OrtSession& session_;
  std::vector<Value> feeds_;
  std::vector<int> outputs_;
  std::vector<Value> destinations_;
  /// The destinations that the engine cannot write to, by their outputs' places. It writes to copies.
  std::vector<std::pair<size_t, Value>> unaligned_;
};

}  // namespace ortolan::library
