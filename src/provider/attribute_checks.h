#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "provider/node_info.h"

namespace ortolan::impl {

/// The one list that the node has among `names`, as a vector. Each name tells what it holds: "tensor", "float",
/// "string", or else integers. Throws unless exactly one is there, not counting empty lists beside it.
Tensor read_one_list(NodeInfo& node, std::initializer_list<std::string_view> names);

/// The elements of a tensor attribute, converted; none if it is absent.
std::vector<double> read_tensor_numbers(NodeInfo& node, std::string_view name);

/// Throws unless attribute `name`, which has `found` entries, has `expected`: one for each of `what`.
void expect_length(std::string_view name, size_t found, int64_t expected, std::string_view what);

/// Throws unless `value`, entry `position` of attribute `name`, is one of 0..count-1.
void expect_index(std::string_view name, size_t position, int64_t value, int64_t count);

/// Throws unless attribute `name`, which has `found` entries, makes `rows` equal rows that are not empty.
void expect_rows(std::string_view name, size_t found, int64_t rows, std::string_view what);

/// An integer attribute that must be at least `least`.
int64_t read_at_least(NodeInfo& node, std::string_view name, int64_t least);
int64_t read_at_least(NodeInfo& node, std::string_view name, int64_t least, int64_t fallback);

}  // namespace ortolan::impl
