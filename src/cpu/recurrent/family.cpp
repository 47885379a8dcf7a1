#include "cpu/support/operator_list.h"

namespace ortolan::impl::cpu {

void add_recurrent_family_operators(Registry& registry) { ORTOLAN_OPERATORS(recurrent_layer); }

}  // namespace ortolan::impl::cpu
