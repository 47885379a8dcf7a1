#include "api/chrome_trace.h"

#include <algorithm>
#include <vector>

#include "base/format.h"
#include "cpu/text/utf8.h"

namespace ortolan::api {
namespace {

using impl::format;

/// A JSON string. A byte that is not UTF-8 becomes a lone surrogate, as it does in Python's names.
std::string json_string(std::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const int32_t c = impl::cpu::decode(text);
    if (c < 0) {
      json += format("\\udc{:02x}", static_cast<unsigned char>(text[0]));
    } else if (c > 0xffff) {
      json += format("\\u{:04x}\\u{:04x}", 0xd800 + (c - 0x10000) / 0x400, 0xdc00 + c % 0x400);
    } else if (c < ' ' || c > '~' || c == '"' || c == '\\') {
      json += format("\\u{:04x}", c);
    } else {
      json += text[0];
    }
    text.remove_prefix(c < 0 ? 1 : impl::cpu::character_size(text[0]));
  }
  return json + '"';
}

std::string arguments_of(const ProfileEvent& step) {
  std::vector<std::string> nodes(step.nodes.size());
  std::ranges::transform(step.nodes, nodes.begin(), json_string);
  return format(R"("op_name": {}, "nodes": [{}], "shapes": {}, "multiply_adds": {}, "bytes": {})", json_string(step.op),
                impl::join(nodes), json_string(step.shapes), step.multiply_adds, step.bytes);
}

}  // namespace

void ChromeTrace::add_call(std::span<const ProfileEvent> steps, int track) {
  if (steps.empty()) return;
  int64_t start = INT64_MAX;
  int64_t end = INT64_MIN;
  for (const ProfileEvent& step : steps) {
    start = std::min(start, step.start_ns);
    end = std::max(end, step.start_ns + step.duration_ns);
  }
  const auto add_whole_call = [&] { add_event("Session", "model_run", track, start, end - start, ""); };
  if (form_ == Form::Ortolan) add_whole_call();
  for (const ProfileEvent& step : steps)
    add_event("Node", step.name.empty() ? step.op : step.name, track, step.start_ns, step.duration_ns,
              arguments_of(step));
  if (form_ == Form::OnnxRuntime) add_whole_call();
}

void ChromeTrace::add_event(const char* category, std::string_view name, int track, int64_t start_ns,
                            int64_t duration_ns, std::string_view arguments) {
  events_ += events_.empty() ? "\n" : ",\n";
  events_ += format(
      R"({{"cat": "{}", "name": {}, "ph": "X", "pid": {}, "tid": {}, "ts": {}, "dur": {}, "args": {{{}}}}})", category,
      json_string(name), process_, track, microseconds(start_ns - origin_ns_), microseconds(duration_ns), arguments);
}

std::string ChromeTrace::microseconds(int64_t ns) const {
  return form_ == Form::OnnxRuntime ? std::to_string(ns / 1000) : format("{:.3f}", static_cast<double>(ns) / 1000);
}

}  // namespace ortolan::api
