#pragma once

namespace ortolan::impl::compute {

/// A key whose mask is at least this far below the largest of its row has weight zero, and need not be computed.
/// Exporters mask with -10000 or less, and no trained model's scores differ by thousands. The rule is relative because
/// a row that is masked everywhere by a finite number still attends to every key.
constexpr float kMaskedGap = 9000;

}  // namespace ortolan::impl::compute
