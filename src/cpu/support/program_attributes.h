#pragma once

#include "compute/elementwise/program.h"
#include "ir/attribute.h"
#include "provider/node_info.h"

namespace ortolan::impl::cpu {

/// Adds to a fused node the attributes that hold a program, in place of any that it has.
void write_program(const compute::Program& program, ir::Attributes& attributes);

/// The program in these attributes; without one, the program that changes nothing.
compute::Program read_program(const ir::Attributes& attributes);
compute::Program read_program(NodeInfo& node);

}  // namespace ortolan::impl::cpu
