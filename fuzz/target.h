#pragma once

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "ortolan/error.h"

namespace ortolan::fuzz {

/// Each fuzz target defines this, and libfuzzer.cpp calls it.
void test_case(std::string_view bytes);

/// Bad input may be refused with any error but the one for Ortolan's own faults. Other exceptions end the program too.
template <class Body>
void allow_refusal(Body body) {
  try {
    body();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Internal) return;
    static_cast<void>(std::fputs(error.what(), stderr));
    std::abort();
  }
}

}  // namespace ortolan::fuzz
