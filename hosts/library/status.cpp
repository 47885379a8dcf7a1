#include "status.h"

#include <cstdio>
#include <memory>
#include <new>

#include "error_code.h"
#include "table.h"

namespace ortolan::library {
namespace {

// For when not even a status can be allocated. The message is short enough to lie within the string.
OrtStatus out_of_memory{ORT_FAIL, "out of memory"};

template <class... Parts>
OrtStatus* new_status(OrtErrorCode code, const Parts&... parts) noexcept {
  try {
    return new OrtStatus{code, concatenate(parts...)};
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

}  // namespace

void release(OrtStatus* status) {
  if (status != &out_of_memory) delete status;
}

void throw_if_failed(OrtStatus* status, ErrorCode code, std::string_view context) {
  const std::unique_ptr<OrtStatus, void (*)(OrtStatus*)> owned(status, release);
  if (status != nullptr && status->code != ORT_OK) throw Error(code, concatenate(context, ": ", status->message));
}

OrtStatus* current_status(const char* entry) noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    return new_status(failure.code, entry, ": ", failure.what());
  } catch (const Error& error) {
    return new_status(hosts::code_of(error), entry, ": ", error.what());
  } catch (const std::bad_alloc&) {
    return new_status(ORT_FAIL, entry, ": ran out of memory. Free some, or raise the process's limit.");
  } catch (const std::exception& exception) {
    return new_status(ORT_RUNTIME_EXCEPTION, entry, ": ", exception.what());
  } catch (...) {
    return new_status(ORT_FAIL, entry, ": a function that the program gave it threw an exception.");
  }
}

void print_current_status(const char* entry) noexcept {
  OrtStatus* status = current_status(entry);
  std::fprintf(stderr, "[E:ortolan] %s\n", status->message.c_str());
  release(status);
}

void fail_for_null(const char* what) { invalid_argument(what, " is null. Pass a valid pointer."); }

void define_status(Table& table) {
  table.api().CreateStatus = [](OrtErrorCode code, const char* message) noexcept {
    return new_status(code, message == nullptr ? "" : message);
  };
  // A null status stands for success.
  table.define<&OrtApi::GetErrorCode>([](const OrtStatus* status) { return status ? status->code : ORT_OK; });
  table.define<&OrtApi::GetErrorMessage>([](const OrtStatus* status) { return status ? status->message.c_str() : ""; });
  table.define<&OrtApi::ReleaseStatus>(release);
}

}  // namespace ortolan::library
