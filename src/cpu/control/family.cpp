#include "cpu/support/operator_list.h"

namespace ortolan::impl::cpu {

void add_control_family_operators(Registry& registry) {
  ORTOLAN_OPERATORS(identity);
  ORTOLAN_OPERATORS(if);
  ORTOLAN_OPERATORS(loop);
  ORTOLAN_OPERATORS(scan);
  ORTOLAN_OPERATORS(sequence);
  ORTOLAN_OPERATORS(sequence_map);
  ORTOLAN_OPERATORS(sequence_split);
}

}  // namespace ortolan::impl::cpu
