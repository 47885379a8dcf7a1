#include "custom_library.h"

#include "api_base.h"
#include "base/system.h"
#include "session_options.h"
#include "table.h"

namespace ortolan::library {
namespace {

constexpr ErrorCode kFailed = ErrorCode::OperatorFailed;

/// `owner` names what `handle` stands for.
void register_by(OrtSessionOptions& options, void* handle, const std::string& function, std::string_view owner) {
  const auto add_operators = reinterpret_cast<RegisterCustomOpsFn>(impl::find_symbol(handle, function));
  if (add_operators == nullptr) {
    throw Error(kFailed, concatenate(owner, " exports no function ", function,
                                     ". Give a library of custom operators for ONNX Runtime."));
  }
  throw_if_failed(add_operators(&options, &api_base()), kFailed, concatenate(function, " of ", owner, " failed"));
}

/// Gives its handle, which is never closed here: a library's threads and exit handlers may outlive every session.
void* register_library(OrtSessionOptions& options, std::string_view path) {
  std::string reason;
  void* handle = impl::load_library(std::string(path), reason);
  if (handle == nullptr) {
    throw Error(kFailed, concatenate("cannot load the custom operators of '", path, "': ", reason,
                                     ". Give the path of a shared library."));
  }
  register_by(options, handle, "RegisterCustomOps", concatenate("'", path, "'"));
  return handle;
}

}  // namespace

std::vector<CustomOperator> load_custom_operators(const std::vector<std::string>& paths, int threads) {
  OrtSessionOptions options;
  for (const std::string& path : paths) register_library(options, path);
  return custom_operators(options.custom_domains, {.threads = threads});
}

void define_custom_libraries(Table& table) {
  table.define<&OrtApi::RegisterCustomOpsLibrary>(register_library);
  table.define<&OrtApi::RegisterCustomOpsLibrary_V2>(
      [](OrtSessionOptions& options, std::string_view path) { register_library(options, path); });
  table.define<&OrtApi::RegisterCustomOpsUsingFunction>([](OrtSessionOptions& options, std::string_view function) {
    register_by(options, nullptr, std::string(function), "the program");
  });
}

}  // namespace ortolan::library
