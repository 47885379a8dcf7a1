#include "cpu/support/operator_list.h"

namespace ortolan::impl::cpu {

void add_ml_family_operators(Registry& registry) {
  ORTOLAN_OPERATORS(columns);
  ORTOLAN_OPERATORS(encoders);
  ORTOLAN_OPERATORS(linear_model);
  ORTOLAN_OPERATORS(maps);
  ORTOLAN_OPERATORS(preprocessing);
  ORTOLAN_OPERATORS(svm);
  ORTOLAN_OPERATORS(tree_ensemble);
}

}  // namespace ortolan::impl::cpu
