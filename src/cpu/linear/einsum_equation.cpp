#include "cpu/linear/einsum_equation.h"

#include <algorithm>

#include "base/error.h"

namespace ortolan::impl::cpu {
namespace {

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

EinsumTerm parse_term(std::string_view term, std::string_view equation) {
  EinsumTerm result;
  for (std::string_view rest = term; !rest.empty();) {
    if (rest.starts_with("...") && result.ellipsis < 0) {
      result.ellipsis = static_cast<int>(result.letters.size());
      rest.remove_prefix(3);
    } else if (is_letter(rest.front())) {
      result.letters += rest.front();
      rest.remove_prefix(1);
    } else {
      invalid_graph("the equation '{}' has the malformed term '{}'. Write each term as letters with at most one '...'.",
                    equation, term);
    }
  }
  return result;
}

/// The ellipsis, and then the letters that occur once, in order.
EinsumTerm implicit_output(std::string letters) {
  EinsumTerm output{.ellipsis = 0};
  std::ranges::sort(letters);
  for (const char letter : letters) {
    if (letters.find(letter) == letters.rfind(letter)) output.letters += letter;
  }
  return output;
}

}  // namespace

Labels EinsumTerm::labels(int ellipsis_rank) const {
  Labels result(letters);
  for (int label = 0; ellipsis >= 0 && label < ellipsis_rank; ++label) result.insert(ellipsis, label);
  return result;
}

EinsumEquation EinsumEquation::parse(std::string_view text) {
  std::string compact(text);
  std::erase(compact, ' ');
  const size_t arrow = compact.find("->");
  const std::string_view left = std::string_view(compact).substr(0, arrow);
  EinsumEquation equation;
  std::string letters;
  for (size_t start = 0; start <= left.size();) {
    const size_t end = std::min(left.find(',', start), left.size());
    letters += equation.inputs.emplace_back(parse_term(left.substr(start, end - start), text)).letters;
    start = end + 1;
  }
  equation.output = arrow == std::string::npos ? implicit_output(letters) : parse_term(compact.substr(arrow + 2), text);
  const std::string& kept = equation.output.letters;
  for (const char letter : kept) {
    if (letters.find(letter) != std::string::npos && kept.find(letter) == kept.rfind(letter)) continue;
    invalid_graph(
        "the output of the equation '{}' misuses '{}'. Each of its letters must occur once, and in an input too.", text,
        letter);
  }
  return equation;
}

}  // namespace ortolan::impl::cpu
