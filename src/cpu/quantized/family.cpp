#include "cpu/support/operator_list.h"

namespace ortolan::impl::cpu {

void add_quantized_family_operators(Registry& registry) {
  ORTOLAN_OPERATORS(dequantize_packed);
  ORTOLAN_OPERATORS(dynamic_quantize);
  ORTOLAN_OPERATORS(int8_conv);
  ORTOLAN_OPERATORS(int8_elementwise);
  ORTOLAN_OPERATORS(int8_linear);
  ORTOLAN_OPERATORS(matmul_integer);
  ORTOLAN_OPERATORS(quantize_linear);
  ORTOLAN_OPERATORS(quantized_composite);
}

}  // namespace ortolan::impl::cpu
