#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "passes/patch.h"

namespace ortolan::impl::passes {

/// The shape of a piece of graph, written as the formula that it computes:
///
///     static const Pattern x = any();
///     static const Pattern silu = x * op("Sigmoid", {x});
///
/// A pattern that appears twice stands for one value. Add, Mul, Min and Max match with their inputs in either order.
/// Patterns are never freed, since a thread may still be compiling when the process exits: keep each in a static.
class Pattern {
 public:
  struct Term;
  explicit Pattern(const Term& term) : term_(&term) {}
  /// A constant of one element that equals `number` within float32's rounding.
  Pattern(double number);

  const Term& term() const { return *term_; }

 private:
  const Term* term_;
};

Pattern any();
/// Any constant of one element.
Pattern any_scalar();
/// A node of the standard domain whose first inputs match. The rule checks its attributes and further inputs.
Pattern op(const char* type, std::initializer_list<Pattern> inputs);
/// The first alternative that lets the whole pattern match.
Pattern either(std::vector<Pattern> alternatives);
/// The factors multiplied in any order and grouping.
Pattern product(const std::vector<Pattern>& factors);

Pattern operator+(const Pattern& a, const Pattern& b);
Pattern operator-(const Pattern& a, const Pattern& b);
Pattern operator*(const Pattern& a, const Pattern& b);
Pattern operator/(const Pattern& a, const Pattern& b);

/// The value that each part of a pattern stood for.
class Match {
 public:
  using Bindings = std::vector<std::pair<const Pattern::Term*, ir::Value*>>;
  explicit Match(Bindings bindings) : bindings_(std::move(bindings)) {}

  /// Null for a part of an alternative that was not taken.
  ir::Value* operator[](const Pattern& pattern) const;
  ir::Node& node(const Pattern& pattern) const { return *(*this)[pattern]->producer(); }
  float number(const Pattern& pattern) const;

  /// A value that the matched nodes compute on the way to `root`, and that something else reads too.
  const ir::Value* escaping_value(const ir::Value* root) const;

 private:
  Bindings bindings_;
};

std::optional<Match> match(const Pattern& pattern, ir::Value* value);

/// Matches a pattern whose nodes are to become one float32 kernel, named `what` in refusals: so `root` must be float32,
/// and no value inside may be needed elsewhere.
std::optional<Match> match_to_fuse(const Pattern& pattern, ir::Value* root, const Patch& patch, std::string_view what);

}  // namespace ortolan::impl::passes
