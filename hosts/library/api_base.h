#pragma once

#include <onnxruntime_c_api.h>

namespace ortolan::library {

/// Gives the version, and the table with every entry defined.
const OrtApiBase& api_base();

}  // namespace ortolan::library
