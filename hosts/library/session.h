#pragma once

#include <atomic>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ortolan/session.h"
#include "profiler.h"
#include "session_options.h"
#include "types.h"

struct OrtSession {
  struct Port {
    std::string_view name;
    OrtTypeInfo type;
  };

  OrtSession(ortolan::Session loaded, const OrtSessionOptions& options, ortolan::library::Logger own_logger);

  /// Each once, whatever the threads.
  void log_new_warnings();

  // As the engine's own, but quick for the hundreds of caches that a language model has.
  int input_position(std::string_view name) const;
  int output_position(std::string_view name) const;

  ortolan::Session engine;
  /// ONNX Runtime lists the inputs that have a default apart, as overridable initializers.
  std::vector<Port> inputs;
  std::vector<Port> initializers;
  std::vector<Port> outputs;
  ortolan::library::Profiler profiler;
  ortolan::library::Logger logger;

 private:
  std::unordered_map<std::string_view, int> input_positions_;
  std::unordered_map<std::string_view, int> output_positions_;
  std::atomic<size_t> warnings_logged_ = 0;
};

namespace ortolan::library {

OrtSession* session_from_bytes(const OrtEnv& env, const void* data, size_t size, const OrtSessionOptions* options);

}  // namespace ortolan::library
