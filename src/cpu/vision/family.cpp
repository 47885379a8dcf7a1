#include "cpu/support/operator_list.h"

namespace ortolan::impl::cpu {

void add_vision_family_operators(Registry& registry) {
  ORTOLAN_OPERATORS(conv);
}

}  // namespace ortolan::impl::cpu
