#include "cpu/support/operator_list.h"

namespace ortolan::impl::cpu {

void add_reduce_family_operators([[maybe_unused]] Registry& registry) {}

}  // namespace ortolan::impl::cpu
