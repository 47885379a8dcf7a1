#include "cpu/support/operator_list.h"

namespace ortolan::impl::cpu {

void add_movement_family_operators(Registry& registry) {
  ORTOLAN_OPERATORS(cast);
  ORTOLAN_OPERATORS(concat);
  ORTOLAN_OPERATORS(expand);
  ORTOLAN_OPERATORS(gather);
  ORTOLAN_OPERATORS(reshape);
  ORTOLAN_OPERATORS(shape);
  ORTOLAN_OPERATORS(slice);
  ORTOLAN_OPERATORS(split);
  ORTOLAN_OPERATORS(squeeze);
  ORTOLAN_OPERATORS(transpose);
  ORTOLAN_OPERATORS(trilu);
}

}  // namespace ortolan::impl::cpu
