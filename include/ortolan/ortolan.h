#pragma once

// IWYU pragma: begin_exports
#include "ortolan/custom_operator.h"
#include "ortolan/dlpack.h"
#include "ortolan/element_type.h"
#include "ortolan/error.h"
#include "ortolan/operator.h"
#include "ortolan/precision.h"
#include "ortolan/session.h"
#include "ortolan/type.h"
#include "ortolan/value.h"
// IWYU pragma: end_exports

namespace ortolan {

/// The instruction set that vector routines use in this process, such as "avx2".
ORTOLAN_API std::string vector_target();

}  // namespace ortolan
