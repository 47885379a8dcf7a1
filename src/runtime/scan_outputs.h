#pragma once

#include "ir/model.h"
#include "provider/providers.h"

namespace ortolan::impl::runtime {

/// A loop that never runs takes the type and shape of its scan outputs from its body's declarations. This adds to those
/// what inference finds for any call, so that all plans agree.
void declare_scan_outputs(const ir::Model& model, const Providers& providers, const CompileOptions& options);

}  // namespace ortolan::impl::runtime
