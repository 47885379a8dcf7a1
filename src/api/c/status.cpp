#include "api/c/status.h"

#include <exception>
#include <new>
#include <stdexcept>
#include <utility>

struct OrtolanStatus {
  OrtolanCode code;
  std::string message;
};

namespace ortolan::api::c {
namespace {

static_assert(static_cast<int>(ErrorCode::Internal) == ORTOLAN_INTERNAL &&
                  static_cast<int>(ErrorCode::OperatorFailed) == ORTOLAN_OPERATOR_FAILED,
              "the two lists of codes are in one order");

/// Needs no memory, since its message is short enough to lie within the string.
OrtolanStatus out_of_memory{ORTOLAN_OUT_OF_MEMORY, "out of memory."};

OrtolanStatus* allocate_status() {
  try {
    throw;
  } catch (const Error& error) {
    return new OrtolanStatus{static_cast<OrtolanCode>(error.code()), error.what()};
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  } catch (const std::length_error&) {
    return new OrtolanStatus{ORTOLAN_INVALID_ARGUMENT, "a count or a length is larger than any memory. Check them."};
  } catch (const std::exception& error) {
    return new OrtolanStatus{ORTOLAN_INTERNAL,
                             std::string(error.what()) + ". This is a fault in Ortolan; please report it."};
  } catch (...) {
    return new OrtolanStatus{ORTOLAN_INTERNAL, "an unknown exception. This is a fault in Ortolan; please report it."};
  }
}

}  // namespace

OrtolanStatus* current_status() noexcept {
  try {
    return allocate_status();
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

void refuse(std::string message) { throw Error(ErrorCode::InvalidArgument, std::move(message)); }

void refuse_null(const char* parameter) {
  refuse(std::string("'") + parameter + "' is null, but is required. Check that the call which makes it succeeded.");
}

}  // namespace ortolan::api::c

const char* ortolan_version() { return ORTOLAN_VERSION; }

OrtolanCode ortolan_status_code(const OrtolanStatus* status) { return status != nullptr ? status->code : ORTOLAN_OK; }

const char* ortolan_status_message(const OrtolanStatus* status) {
  return status != nullptr ? status->message.c_str() : "";
}

void ortolan_status_free(OrtolanStatus* status) {
  if (status != &ortolan::api::c::out_of_memory) delete status;
}
