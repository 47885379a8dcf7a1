#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "symbolic/dim.h"
#include "symbolic/polynomial.h"

namespace ortolan::impl {

class SymbolTable;

/// A polynomial over a table's atoms. The table holds each once, so equal expressions have equal addresses.
struct Expression {
  SymbolTable* table = nullptr;
  const Polynomial* terms = nullptr;
  bool follows_from_inputs = false;
};

/// The symbols of one plan, the expressions over them, and the guards: what its compilation assumed about them.
/// It changes only while the plan is compiled.
class SymbolTable {
 public:
  /// Rounded outwards, where a double cannot hold the integer.
  struct Bounds {
    double low;
    double high;
  };

  SymbolTable() = default;
  SymbolTable(const SymbolTable&) = delete;
  SymbolTable& operator=(const SymbolTable&) = delete;

  /// The size of the next dynamic input axis. Calls give their sizes in this order.
  Dim add_input(std::string name);
  /// A size that only running the graph reveals, such as NonZero's. The same key gives the same symbol.
  Dim opaque(const void* owner, int axis);

  /// Lets shape rules and rewrites assume relations. With a `witness`, the input sizes of a real call, they may assume
  /// only what holds for it.
  void allow_assumptions(std::optional<std::vector<int64_t>> witness);
  bool assume_zero(Dim dim);
  bool assume_not_negative(Dim dim);
  /// Whether the value lies in the range of int64, where an expression and a tensor, which would wrap around, agree.
  bool assume_int64(Dim dim);
  bool guards_hold(std::span<const int64_t> symbols) const;
  /// Such as "seq <= 512": all guards, or those that these input sizes break. None from `assume_int64`.
  std::vector<std::string> describe_guards(std::optional<std::span<const int64_t>> broken_by = std::nullopt) const;

  /// `dim` without the symbols that assumed equalities have eliminated.
  Dim resolve(Dim dim);

  Dim combine(detail::DimOperation operation, Dim a, Dim b);
  Bounds bounds(Dim dim) const;
  int64_t evaluate(const Expression& expression, std::span<const int64_t> symbols) const;
  std::string describe(const Expression& expression) const;

 private:
  /// A rearranged expression may have parts that are larger than any number in the graph.
  __extension__ using Wide = __int128;

  /// A symbol, or an operation that a polynomial cannot express.
  struct Atom {
    enum class Kind : uint8_t { Input, Opaque, Operation };
    Kind kind = Kind::Input;
    std::string name;
    Bounds bounds{};
    int input = 0;
    std::optional<Dim> replacement;
    detail::DimOperation operation{};
    Dim a, b;
  };

  struct Guard {
    enum class Kind : uint8_t { Zero, NotNegative, Int64 };
    Dim dim;
    Kind kind;
  };

  Dim add_atom(Atom atom);
  Dim atom_dim(int atom);
  Dim intern(const std::optional<Polynomial>& polynomial);
  Dim divide(Dim a, Dim b);
  Dim divide_remainder(Dim remainder, int64_t divisor);
  Dim operation_atom(detail::DimOperation operation, Dim a, Dim b);
  /// Nothing if even that overflows.
  std::optional<Wide> exact_value(Dim dim, std::span<const int64_t> symbols) const;
  std::optional<Wide> exact_value(const Atom& atom, std::span<const int64_t> symbols) const;
  bool holds(const Guard& guard, std::span<const int64_t> symbols) const;
  bool add_guard(Guard guard);
  void eliminate_a_symbol(Dim zero);

  std::vector<Atom> atoms_;
  std::map<Polynomial, Expression> expressions_;
  std::map<std::pair<const void*, int>, Dim> opaque_symbols_;
  std::map<std::tuple<detail::DimOperation, Polynomial, Polynomial>, Dim> operation_atoms_;
  std::map<const Expression*, Dim> resolved_;
  int input_count_ = 0;
  bool may_assume_ = false;
  std::optional<std::vector<int64_t>> witness_;
  std::vector<Guard> guards_;
};

}  // namespace ortolan::impl
