#include "ort.h"

#include <exception>
#include <new>

#include "base/error.h"
#include "error_code.h"

namespace ortolan::impl::plugin {

void Ort::check(OrtStatus* status) const {
  if (status == nullptr) return;
  const Owned<OrtStatus> owned(status, api_->ReleaseStatus);
  const bool is_callers_fault = api_->GetErrorCode(status) == ORT_INVALID_ARGUMENT;
  fail(is_callers_fault ? ErrorCode::InvalidArgument : ErrorCode::Internal, "ONNX Runtime reports: {}",
       api_->GetErrorMessage(status));
}

OrtStatus* Ort::status_of(FunctionRef<void()> body) const noexcept {
  try {
    body();
    return nullptr;
  } catch (const Error& error) {
    return api_->CreateStatus(hosts::code_of(error), error.what());
  } catch (const std::bad_alloc&) {
    return api_->CreateStatus(ORT_FAIL, "Ortolan ran out of memory. Free some, or raise the process's limit.");
  } catch (const std::exception& exception) {
    return api_->CreateStatus(ORT_RUNTIME_EXCEPTION, exception.what());
  } catch (...) {
    return api_->CreateStatus(ORT_RUNTIME_EXCEPTION, "Ortolan's plugin met an exception of unknown type.");
  }
}

void Log::write(OrtLoggingLevel level, FunctionRef<std::string()> message) const {
  if (level < ort_.get(&OrtApi::Logger_GetLoggingSeverityLevel, logger_)) return;
  ort_.check(ort_->Logger_LogMessage(logger_, level, message().c_str(), ORT_TSTR("Ortolan"), 0, "plugin"));
}

}  // namespace ortolan::impl::plugin
