#include "passes/pattern.h"

#include <algorithm>
#include <cmath>

#include "base/function_ref.h"
#include "passes/query.h"

namespace ortolan::impl::passes {

struct Pattern::Term {
  enum class Kind : uint8_t { Any, Scalar, Node, Either };
  Kind kind = Kind::Any;
  std::optional<double> number;
  const char* type = "";
  std::vector<Pattern> parts;
};

namespace {

using Term = Pattern::Term;
using Rest = FunctionRef<bool()>;

Pattern make(Term term) { return Pattern(*new Term(std::move(term))); }

ir::Value* find(const Match::Bindings& bindings, const Term& term) {
  const auto found = std::ranges::find(bindings, &term, &Match::Bindings::value_type::first);
  return found == bindings.end() ? nullptr : found->second;
}

bool is_commutative(std::string_view type) { return type == "Add" || type == "Mul" || type == "Min" || type == "Max"; }

/// Each step succeeds only if `rest`, the remainder of the whole match, does too; that is what makes it backtrack.
class Matcher {
 public:
  Match::Bindings bindings;

  bool bind(const Term& term, ir::Value* value, Rest rest) {
    if (value == nullptr) return false;
    if (const ir::Value* bound = find(bindings, term)) return bound == value && rest();
    bindings.emplace_back(&term, value);
    if (fits(term, value, rest)) return true;
    bindings.pop_back();
    return false;
  }

 private:
  bool fits(const Term& term, ir::Value* value, Rest rest) {
    switch (term.kind) {
      case Term::Kind::Any: return rest();
      case Term::Kind::Scalar: {
        const std::optional<double> found = scalar_of(value);
        return found && (!term.number || std::abs(*found - *term.number) <= 2e-7 * std::abs(*term.number)) && rest();
      }
      case Term::Kind::Either:
        return std::ranges::any_of(term.parts, [&](const Pattern& each) { return bind(each.term(), value, rest); });
      default: break;
    }
    const ir::Node* node = made_by(value, term.type);
    if (node == nullptr) return false;
    if (!is_commutative(term.type)) return bind_inputs(term, *node, 0, false, rest);
    return node->inputs().size() == 2 &&
           (bind_inputs(term, *node, 0, false, rest) || bind_inputs(term, *node, 0, true, rest));
  }

  bool bind_inputs(const Term& term, const ir::Node& node, size_t index, bool swapped, Rest rest) {
    if (index == term.parts.size()) return rest();
    return bind(term.parts[index].term(), node.input(swapped ? 1 - index : index),
                [&] { return bind_inputs(term, node, index + 1, swapped, rest); });
  }
};

}  // namespace

Pattern::Pattern(double number) : Pattern(make({.kind = Term::Kind::Scalar, .number = number})) {}

Pattern any() { return make({}); }
Pattern any_scalar() { return make({.kind = Term::Kind::Scalar}); }
Pattern op(const char* type, std::initializer_list<Pattern> inputs) {
  return make({.kind = Term::Kind::Node, .type = type, .parts = inputs});
}
Pattern either(std::vector<Pattern> alternatives) {
  return make({.kind = Term::Kind::Either, .parts = std::move(alternatives)});
}

Pattern product(const std::vector<Pattern>& factors) {
  if (factors.size() == 1) return factors[0];
  // Every way to part the factors in two; the last one stays on the right, since Mul matches in either order.
  std::vector<Pattern> groupings;
  for (size_t chosen = 1; chosen < size_t{1} << (factors.size() - 1); ++chosen) {
    std::vector<Pattern> left;
    std::vector<Pattern> right;
    for (size_t i = 0; i < factors.size(); ++i) ((chosen >> i & 1U) != 0 ? left : right).push_back(factors[i]);
    groupings.push_back(product(left) * product(right));
  }
  return either(std::move(groupings));
}

Pattern operator+(const Pattern& a, const Pattern& b) { return op("Add", {a, b}); }
Pattern operator-(const Pattern& a, const Pattern& b) { return op("Sub", {a, b}); }
Pattern operator*(const Pattern& a, const Pattern& b) { return op("Mul", {a, b}); }
Pattern operator/(const Pattern& a, const Pattern& b) { return op("Div", {a, b}); }

ir::Value* Match::operator[](const Pattern& pattern) const { return find(bindings_, pattern.term()); }

float Match::number(const Pattern& pattern) const {
  return static_cast<float>(scalar_of((*this)[pattern]).value_or(0));
}

const ir::Value* Match::escaping_value(const ir::Value* root) const {
  const auto is_matched = [&](const ir::Node* node) {
    return std::ranges::any_of(bindings_, [&](const auto& binding) {
      return binding.first->kind == Term::Kind::Node && binding.second->producer() == node;
    });
  };
  for (const auto& [term, value] : bindings_) {
    if (term->kind != Term::Kind::Node || value == root) continue;
    if (value->is_graph_output() || !std::ranges::all_of(value->users(), is_matched)) return value;
  }
  return nullptr;
}

std::optional<Match> match(const Pattern& pattern, ir::Value* value) {
  Matcher matcher;
  if (!matcher.bind(pattern.term(), value, [] { return true; })) return std::nullopt;
  return Match(std::move(matcher.bindings));
}

std::optional<Match> match_to_fuse(const Pattern& pattern, ir::Value* root, const Patch& patch, std::string_view what) {
  std::optional<Match> found = match(pattern, root);
  if (!found) return std::nullopt;
  if (!is_float32(root)) {
    patch.refuse(what, format("it gives {}, and the fused kernel takes float32 of a known rank", root->fact));
    return std::nullopt;
  }
  if (const ir::Value* escaping = found->escaping_value(root)) {
    patch.refuse(what, format("its inner value '{}' is needed elsewhere", escaping->name));
    return std::nullopt;
  }
  return found;
}

}  // namespace ortolan::impl::passes
