#include "cpu/support/operator_list.h"

namespace ortolan::impl::cpu {

void add_movement_family_operators(Registry& registry) {
  ORTOLAN_OPERATORS(cast);
  ORTOLAN_OPERATORS(concat);
  ORTOLAN_OPERATORS(depth_to_space);
  ORTOLAN_OPERATORS(expand);
  ORTOLAN_OPERATORS(gather);
  ORTOLAN_OPERATORS(pack);
  ORTOLAN_OPERATORS(pad);
  ORTOLAN_OPERATORS(reshape);
  ORTOLAN_OPERATORS(reverse_sequence);
  ORTOLAN_OPERATORS(scatter);
  ORTOLAN_OPERATORS(select);
  ORTOLAN_OPERATORS(shape);
  ORTOLAN_OPERATORS(slice);
  ORTOLAN_OPERATORS(split);
  ORTOLAN_OPERATORS(squeeze);
  ORTOLAN_OPERATORS(transpose);
  ORTOLAN_OPERATORS(trilu);
  ORTOLAN_OPERATORS(unique);
}

}  // namespace ortolan::impl::cpu
