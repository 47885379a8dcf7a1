#include "cpu/support/operator_list.h"

namespace ortolan::impl::cpu {

void add_vision_family_operators(Registry& registry) {
  ORTOLAN_OPERATORS(batch_normalization);
  ORTOLAN_OPERATORS(conv);
  ORTOLAN_OPERATORS(deform_conv);
  ORTOLAN_OPERATORS(grid_sample);
  ORTOLAN_OPERATORS(group_moments);
  ORTOLAN_OPERATORS(non_max_suppression);
  ORTOLAN_OPERATORS(pool);
  ORTOLAN_OPERATORS(resize);
  ORTOLAN_OPERATORS(roi);
  ORTOLAN_OPERATORS(unpool);
}

}  // namespace ortolan::impl::cpu
