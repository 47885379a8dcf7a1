#include "call.h"

#include "status.h"
#include "value.h"

namespace ortolan::library {

Call::Call(OrtSession& session, size_t output_count) : session_(session), feeds_(session.engine.inputs().size()) {
  if (output_count == 0) invalid_argument("no output is asked for. Name or bind at least one.");
  outputs_.reserve(output_count);
  destinations_.reserve(output_count);
}

void Call::request(std::string_view name, const Value* destination) {
  outputs_.push_back(session_.output_position(name));
  const bool is_tensor = destination != nullptr && destination->kind() == Value::Kind::Tensor;
  destinations_.push_back(is_tensor ? *destination : Value());
}

std::vector<Value> Call::run(const OrtRunOptions* options) {
  std::vector<Value> results(outputs_.size());
  std::vector<ProfileEvent> steps;
  session_.engine.run_by_position(feeds_, outputs_, results,
                                  {.cancelled = options != nullptr ? &options->terminate : nullptr,
                                   .profile = session_.profiler.is_recording() ? &steps : nullptr,
                                   .destinations = destinations_});
  session_.profiler.add_call(steps);
  session_.log_new_warnings();
  for (const Value& result : results) check_whole_bytes(result.type());
  return results;
}

}  // namespace ortolan::library
