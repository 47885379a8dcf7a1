#include "call.h"

#include <cstring>

#include "api/unaligned.h"
#include "status.h"
#include "value.h"

namespace ortolan::library {

Call::Call(OrtSession& session, size_t output_count) : session_(session), feeds_(session.engine.inputs().size()) {
  if (output_count == 0) invalid_argument("no output is asked for. Name or bind at least one.");
  outputs_.reserve(output_count);
  destinations_.reserve(output_count);
}

void Call::feed(std::string_view name, const Value& value) {
  feeds_[session_.input_position(name)] = api::aligned(value);
}

void Call::request(std::string_view name, const Value* destination) {
  outputs_.push_back(session_.output_position(name));
  const bool is_tensor = destination != nullptr && destination->kind() == Value::Kind::Tensor;
  if (is_tensor && !api::is_aligned(*destination)) unaligned_.emplace_back(destinations_.size(), *destination);
  destinations_.push_back(is_tensor ? api::aligned(*destination) : Value());
}

std::vector<Value> Call::run(const OrtRunOptions* options) {
  std::vector<Value> results(outputs_.size());
  std::vector<ProfileEvent> steps;
  std::optional<Profiler> own_profiler;
  if (options != nullptr && options->profile_prefix) own_profiler.emplace(options->profile_prefix);
  session_.engine.run_by_position(feeds_, outputs_, results,
                                  {.cancelled = options != nullptr ? &options->terminate : nullptr,
                                   .profile = own_profiler || session_.profiler.is_recording() ? &steps : nullptr,
                                   .destinations = destinations_});
  for (const auto& [place, destination] : unaligned_) {
    std::memcpy(destination.data(), results[place].data(), destination.size() * size_of(destination.type()));
    results[place] = destination;
  }
  session_.profiler.add_call(steps);
  if (own_profiler) {
    own_profiler->add_call(steps);
    own_profiler->finish();
  }
  session_.log_new_warnings();
  for (const Value& result : results) check_whole_bytes(result.type());
  return results;
}

}  // namespace ortolan::library
