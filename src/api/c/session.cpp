#include "ortolan/session.h"

#include <atomic>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "api/c/description.h"
#include "api/c/status.h"
#include "api/c/value.h"
#include "api/options.h"

using namespace ortolan;
using namespace ortolan::api::c;

struct OrtolanSessionOptions {
  SessionOptions options = api::default_options();
};

struct OrtolanSession {
  explicit OrtolanSession(Session loaded) : session(std::move(loaded)), description(session) {}

  Session session;
  Description description;
};

struct OrtolanRunOptions {
  std::atomic<bool> cancelled = false;
};

namespace {

SessionOptions options_of(const OrtolanSessionOptions* handle) {
  return handle != nullptr ? handle->options : SessionOptions();
}

std::vector<Feed> feeds_of(std::span<const char* const> names, std::span<OrtolanValue* const> values) {
  std::vector<Feed> feeds;
  feeds.reserve(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    feeds.push_back({required(names[i], "input_names[i]"), required(values[i], "inputs[i]")->value});
  }
  return feeds;
}

/// Empty if every output is to be new.
std::vector<Value> destinations_of(std::span<OrtolanValue*> outputs, const std::vector<std::string_view>& names) {
  std::vector<Value> destinations;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr) continue;
    if (outputs[i]->contents.kind != ORTOLAN_TENSOR || outputs[i]->contents.element_type == ORTOLAN_STRING) {
      refuse("output '" + std::string(names[i]) +
             "' comes with a value that is not a tensor of numbers. Pass null, to get a new value.");
    }
    destinations.resize(outputs.size());
    destinations[i] = outputs[i]->value;
  }
  return destinations;
}

/// Fills the outputs that are null: all of them, or none.
void deliver(std::vector<Value> results, std::span<OrtolanValue*> outputs) {
  std::vector<std::unique_ptr<OrtolanValue>> handles(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr) handles[i] = std::make_unique<OrtolanValue>(std::move(results[i]));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (handles[i]) outputs[i] = handles[i].release();
  }
}

}  // namespace

OrtolanStatus* ortolan_session_options_new(OrtolanSessionOptions** options) {
  return guarded([&] {
    required(options, "options");
    *options = new OrtolanSessionOptions;
  });
}

OrtolanStatus* ortolan_session_options_set(OrtolanSessionOptions* options, const char* name, const char* value) {
  return guarded([&] {
    api::option_named(required(name, "name")).set(required(options, "options")->options, required(value, "value"));
  });
}

void ortolan_session_options_free(OrtolanSessionOptions* options) { delete options; }

OrtolanStatus* ortolan_session_from_file(const char* path, const OrtolanSessionOptions* options,
                                         OrtolanSession** session) {
  return guarded([&] {
    required(session, "session");
    *session = new OrtolanSession(Session::from_file(required(path, "path"), options_of(options)));
  });
}

OrtolanStatus* ortolan_session_from_bytes(const void* bytes, size_t size, const OrtolanSessionOptions* options,
                                          OrtolanSession** session) {
  return guarded([&] {
    required(session, "session");
    const std::span<const char> model = array(static_cast<const char*>(bytes), size, "bytes");
    *session = new OrtolanSession(Session::from_bytes({model.data(), model.size()}, options_of(options)));
  });
}

void ortolan_session_free(OrtolanSession* session) { delete session; }

OrtolanStatus* ortolan_session_model(const OrtolanSession* session, const OrtolanModel** model) {
  return guarded([&] { *required(model, "model") = &required(session, "session")->description.model(); });
}

OrtolanStatus* ortolan_run_options_new(OrtolanRunOptions** options) {
  return guarded([&] {
    required(options, "options");
    *options = new OrtolanRunOptions;
  });
}

OrtolanStatus* ortolan_run_options_set_cancelled(OrtolanRunOptions* options, int32_t cancelled) {
  return guarded([&] { required(options, "options")->cancelled = cancelled != 0; });
}

void ortolan_run_options_free(OrtolanRunOptions* options) { delete options; }

OrtolanStatus* ortolan_session_run(const OrtolanSession* session, const OrtolanRunOptions* options, size_t input_count,
                                   const char* const* input_names, OrtolanValue* const* inputs, size_t output_count,
                                   const char* const* output_names, OrtolanValue** outputs) {
  return guarded([&] {
    required(session, "session");
    if (output_count == 0) refuse("no output is asked for. Name at least one.");
    const std::vector<Feed> feeds =
        feeds_of(array(input_names, input_count, "input_names"), array(inputs, input_count, "inputs"));
    std::vector<std::string_view> names;
    names.reserve(output_count);
    for (const char* name : array(output_names, output_count, "output_names")) {
      names.emplace_back(required(name, "output_names[i]"));
    }
    const std::span<OrtolanValue*> slots = array(outputs, output_count, "outputs");
    const std::vector<Value> destinations = destinations_of(slots, names);
    const RunOptions run{.cancelled = options != nullptr ? &options->cancelled : nullptr, .destinations = destinations};
    deliver(session->session.run(feeds, names, run), slots);
  });
}
