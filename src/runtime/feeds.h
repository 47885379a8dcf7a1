#pragma once

#include <span>
#include <vector>

#include "ir/model.h"
#include "symbolic/symbol_table.h"

// A model's inputs: what their declarations promise the passes, and the checks that make it true of every call.
namespace ortolan::impl::runtime {

/// The number of dynamic axes. Each has a symbol of its own, whatever its name.
int64_t symbol_count(std::span<const ir::Port> inputs);

/// Adds the inputs' symbols to the table, and returns their facts. Axes of one name are assumed equal, if the table
/// allows it.
std::vector<Fact> declare_inputs(std::span<const ir::Port> inputs, SymbolTable& symbols);

/// Checks a feed against its declaration, and writes the sizes of its dynamic axes at `symbols`, which moves on.
/// A null feed stands for the input's default value, or for an empty optional.
void check_feed(const ir::Port& input, const Value* feed, int64_t*& symbols);

/// Whether a scalar is declared and the feed has axes. Converters declare one where they do not know the shape, so the
/// call gets a plan that ignores the declaration.
bool belies_scalar(const ir::Port& input, const Value* feed);

}  // namespace ortolan::impl::runtime
