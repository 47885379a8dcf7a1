#pragma once

#include "provider/execution_provider.h"

namespace ortolan::impl::cpu {

const ExecutionProvider& provider();

}  // namespace ortolan::impl::cpu
