#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "ortolan/session.h"

namespace ortolan::api {

/// Profiled calls, as a file for https://ui.perfetto.dev or chrome://tracing.
class ChromeTrace {
 public:
  enum class Form : std::uint8_t {
    /// Times have fractions of a microsecond, and a call comes before its steps.
    Ortolan,
    /// As the readers of ONNX Runtime's profiles expect: times are integers, and a call comes after its steps.
    OnnxRuntime,
  };

  /// `origin_ns`, on the clock of the events, becomes time 0.
  ChromeTrace(Form form, std::int64_t origin_ns, int process) : form_(form), origin_ns_(origin_ns), process_(process) {}

  /// Calls that overlap in time need tracks of their own.
  void add_call(std::span<const ProfileEvent> steps, int track);

  std::size_t size() const { return events_.size(); }
  /// JSON in ASCII, with an event on each line.
  std::string text() const { return "[" + events_ + "\n]\n"; }

 private:
  void add_event(const char* category, std::string_view name, int track, std::int64_t start_ns,
                 std::int64_t duration_ns, std::string_view arguments);
  std::string microseconds(std::int64_t ns) const;

  Form form_;
  std::int64_t origin_ns_;
  int process_;
  std::string events_;
};

}  // namespace ortolan::api
