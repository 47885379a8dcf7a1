#include "compute/int8/method.h"

#include <algorithm>

/// One entry of the list: declares and names the `k<name>Method` that a source file defines.
#define ORTOLAN_DOT_METHOD(name)            \
  [] {                                      \
    extern const DotMethod k##name##Method; \
    return &k##name##Method;                \
  }()

namespace ortolan::impl::compute {

std::span<const DotMethod* const> dot_methods() {
  static constexpr const DotMethod* kAll[] = {
      ORTOLAN_DOT_METHOD(Native),
      ORTOLAN_DOT_METHOD(Chains),
      ORTOLAN_DOT_METHOD(Widened),
  };
  return kAll;
}

const DotMethod& fastest_method(int64_t depth) {
  return **std::ranges::find_if(
      dot_methods(), [=](const DotMethod* method) { return depth >= method->least_depth && method->is_available(); });
}

}  // namespace ortolan::impl::compute
