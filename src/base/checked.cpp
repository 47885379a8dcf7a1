#include "base/checked.h"

#include "base/error.h"

namespace ortolan::impl {

void fail_overflow(int64_t a, char operation, int64_t b) {
  invalid_argument("the size {} {} {} overflows 64 bits. Check the shapes that the model is given or computes.", a,
                   operation, b);
}

}  // namespace ortolan::impl
