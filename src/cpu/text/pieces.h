#pragma once

#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "provider/execution.h"

namespace ortolan::impl::cpu {

using Pieces = std::vector<std::string_view>;

/// Makes output 0 from the strings of input 0 and one more axis, which holds each string's pieces and then `padding`.
/// `cut` appends the pieces of one string, and runs on several threads. `counts`, unless null, receives their numbers.
void write_pieces(Execution& op, FunctionRef<void(std::string_view, Pieces&)> cut, std::string_view padding,
                  int64_t* counts);

}  // namespace ortolan::impl::cpu
