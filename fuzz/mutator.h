#pragma once

#include <string>
#include <string_view>

// Changes to a case that keep it a well-formed model, so that they reach past the parser. Each gives an empty string if
// it cannot read its bytes.
namespace ortolan::fuzz {

/// Changes a few numbers, names or elements, or drops or repeats a field. In a .ort file, it changes one word.
std::string mutate(std::string_view bytes, unsigned seed);

/// Brings in a part of `other`, or makes its whole graph go on from a value of this one.
std::string cross(std::string_view bytes, std::string_view other, unsigned seed);

}  // namespace ortolan::fuzz
