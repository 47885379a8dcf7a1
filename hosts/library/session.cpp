#include "session.h"

#include <algorithm>
#include <memory>

#include "allocator.h"
#include "api/config_entries.h"
#include "api/save_model.h"
#include "table.h"

struct OrtPrepackedWeightsContainer {};

namespace ortolan::library {
namespace {

using Ports = std::vector<OrtSession::Port> OrtSession::*;

OrtSession::Port list(const Port& port, const OrtSessionOptions& options) {
  Type type = port.type;
  if (!type.shape) return {port.name, describe(type)};
  for (Dimension& axis : *type.shape) {
    const auto fixed = options.dimensions.find(axis.name);
    if (!axis.size && fixed != options.dimensions.end()) axis = {fixed->second};
  }
  return {port.name, describe(type)};
}

Logger logger_for(const OrtEnv& env, Logger own) {
  if (own.least_severity < 0) own.least_severity = env.logger.least_severity;
  if (own.id.empty()) own.id = env.logger.id;
  if (own.function != nullptr) return own;
  return {own.least_severity, own.id, env.logger.function, env.logger.parameter};
}

void report(OrtSession& loaded) {
  const Session& session = loaded.engine;
  const Logger& logger = loaded.logger;
  logger.log(ORT_LOGGING_LEVEL_INFO, "Ortolan " ORTOLAN_RELEASE " loaded '" + session.metadata().graph_name + "'.");
  loaded.log_new_warnings();
  if (logger.shows(ORT_LOGGING_LEVEL_VERBOSE)) logger.log(ORT_LOGGING_LEVEL_VERBOSE, session.explain());
}

template <class Source>
Session load_cancellably(Session (*load)(Source, const SessionOptions&), std::type_identity_t<Source> source,
                         const SessionOptions& options) {
  try {
    return load(source, options);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Cancelled) fail(ORT_MODEL_LOAD_CANCELED, error.what());
    throw;
  }
}

/// `Load` and `Save` both take the source, which is a path or bytes.
template <auto Load, auto Save>
OrtSession* new_session(const OrtEnv& env, const auto& source, const OrtSessionOptions* given) {
  const OrtSessionOptions options = given != nullptr ? *given : OrtSessionOptions();
  SessionOptions engine = options.engine;
  // ONNX Runtime takes a negative number for the default too.
  engine.threads = std::max(0, options.uses_threads_of_env ? env.threads : engine.threads);
  api::ConfigEntries entries;
  for (const char* key : options.entries.keys()) entries.emplace_back(key, options.entries.find(key));
  api::apply_session_entries(engine, entries);
  const Logger logger = logger_for(env, options.logger);
  engine.custom_operators = custom_operators(options.custom_domains, {{logger}, options.entries, engine.threads});
  engine.cancelled = options.load_cancelled.get();

  auto session = std::make_unique<OrtSession>(load_cancellably(Load, source, engine), options, logger);
  if (!options.saved_model_path.empty()) Save(source, engine, entries, options.saved_model_path);
  report(*session);
  return session.release();
}

OrtSession* from_file(const OrtEnv& env, std::string_view path, const OrtSessionOptions* options) {
  return new_session<Session::from_file, api::save_model_file>(env, std::string(path), options);
}

/// A profile that nobody asked for is written now.
void release(OrtSession* session) {
  const std::unique_ptr<OrtSession> owned(session);
  if (owned) owned->profiler.finish();
}

void define_creation(Table& table) {
  table.define<&OrtApi::CreateSession>(from_file);
  table.define<&OrtApi::CreateSessionFromArray>(session_from_bytes);
  table.define<&OrtApi::ReleaseSession>(release);

  using Container = OrtPrepackedWeightsContainer;
  table.define<&OrtApi::CreatePrepackedWeightsContainer>(create<Container>);
  table.define<&OrtApi::ReleasePrepackedWeightsContainer>(destroy<Container>);
  table.define<&OrtApi::CreateSessionWithPrepackedWeightsContainer>(
      [](const OrtEnv& env, std::string_view path, const OrtSessionOptions* options, Container*) {
        return from_file(env, path, options);
      });
  table.define<&OrtApi::CreateSessionFromArrayWithPrepackedWeightsContainer>(
      [](const OrtEnv& env, const void* data, size_t size, const OrtSessionOptions* options, Container*) {
        return session_from_bytes(env, data, size, options);
      });
}

const OrtSession::Port& port_at(const std::vector<OrtSession::Port>& ports, size_t index) {
  if (index >= ports.size()) fail(ORT_FAIL, "index ", index, " is out of range. Keep it below ", ports.size(), ".");
  return ports[index];
}

template <Ports List, auto Count, auto Name, auto TypeInfo>
void define_ports(Table& table) {
  table.define<Count>([](const OrtSession& session) { return (session.*List).size(); });
  table.define<Name>([](const OrtSession& session, size_t index, OrtAllocator& allocator) {
    return allocate_string(allocator, port_at(session.*List, index).name);
  });
  table.define<TypeInfo>(
      [](const OrtSession& session, size_t index) { return new OrtTypeInfo(port_at(session.*List, index).type); });
}

template <Ports List>
void get_memory(const OrtSession& session, const OrtMemoryInfo** memories, size_t count) {
  const size_t needed = (session.*List).size();
  if (count < needed) invalid_argument("the array has room for ", count, ". Give it room for ", needed, ".");
  std::ranges::fill(array_of(memories, needed, "the array"), &cpu_memory());
}

int opset_for(const OrtSession& session, std::string_view domain) {
  const std::map<std::string, int>& opsets = session.engine.metadata().opsets;
  const auto found = opsets.find(std::string(domain == "ai.onnx" ? "" : domain));
  if (found == opsets.end()) fail(ORT_FAIL, "the model does not import the domain '", domain, "'. Ask for another.");
  return found->second;
}

}  // namespace

OrtSession* session_from_bytes(const OrtEnv& env, const void* data, size_t size, const OrtSessionOptions* options) {
  const std::string_view bytes(array_of(static_cast<const char*>(data), size, "the model's data").data(), size);
  return new_session<Session::from_bytes, api::save_model_bytes>(env, bytes, options);
}

void define_sessions(Table& table) {
  define_creation(table);
  define_ports<&OrtSession::inputs, &OrtApi::SessionGetInputCount, &OrtApi::SessionGetInputName,
               &OrtApi::SessionGetInputTypeInfo>(table);
  define_ports<&OrtSession::outputs, &OrtApi::SessionGetOutputCount, &OrtApi::SessionGetOutputName,
               &OrtApi::SessionGetOutputTypeInfo>(table);
  define_ports<&OrtSession::initializers, &OrtApi::SessionGetOverridableInitializerCount,
               &OrtApi::SessionGetOverridableInitializerName, &OrtApi::SessionGetOverridableInitializerTypeInfo>(table);
  table.define<&OrtApi::SessionGetMemoryInfoForInputs>(get_memory<&OrtSession::inputs>);
  table.define<&OrtApi::SessionGetMemoryInfoForOutputs>(get_memory<&OrtSession::outputs>);

  table.define<&OrtApi::SessionEndProfiling>([](OrtSession& session, OrtAllocator& allocator) {
    return allocate_string(allocator, session.profiler.finish());
  });
  table.define<&OrtApi::SessionGetProfilingStartTimeNs>(
      [](const OrtSession& session) { return session.profiler.start_ns(); });
  table.define<&OrtModelEditorApi::SessionGetOpsetForDomain>(opset_for);
  table.accept<&OrtApi::SetEpDynamicOptions, &LaterApi::SessionReleaseCapturedGraph>();
}

}  // namespace ortolan::library

OrtSession::OrtSession(ortolan::Session loaded, const OrtSessionOptions& options, ortolan::library::Logger own_logger)
    : engine(std::move(loaded)), profiler(options.profile_prefix), logger(std::move(own_logger)) {
  for (const ortolan::Port& port : engine.inputs()) {
    input_positions_.emplace(port.name, inputs.size() + initializers.size());
    (port.has_default ? initializers : inputs).push_back(ortolan::library::list(port, options));
  }
  for (const ortolan::Port& port : engine.outputs()) {
    output_positions_.emplace(port.name, outputs.size());
    outputs.push_back(ortolan::library::list(port, options));
  }
}

void OrtSession::log_new_warnings() {
  const std::vector<std::string> warnings = engine.warnings();
  for (size_t next = warnings_logged_; next < warnings.size();) {
    if (warnings_logged_.compare_exchange_weak(next, next + 1)) logger.log(ORT_LOGGING_LEVEL_WARNING, warnings[next++]);
  }
}

int OrtSession::input_position(std::string_view name) const {
  const auto found = input_positions_.find(name);
  return found != input_positions_.end() ? found->second : engine.input_position(name);
}

int OrtSession::output_position(std::string_view name) const {
  const auto found = output_positions_.find(name);
  return found != output_positions_.end() ? found->second : engine.output_position(name);
}
