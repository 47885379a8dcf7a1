#include "cpu/support/operator_list.h"

namespace ortolan::impl::cpu {

void add_text_family_operators(Registry& registry) {
  ORTOLAN_OPERATORS(string_normalizer);
  ORTOLAN_OPERATORS(strings);
  ORTOLAN_OPERATORS(tf_idf);
  ORTOLAN_OPERATORS(tokenizer);
}

}  // namespace ortolan::impl::cpu
