#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "cpu/text/pieces.h"
#include "cpu/text/regex.h"
#include "cpu/text/utf8.h"
#include "parallel/abandonable.h"
#include "provider/attribute_checks.h"
#include "provider/registry.h"

namespace ortolan::impl::cpu {
namespace {

size_t offset_in(std::string_view text, std::string_view part) {
  return static_cast<size_t>(part.data() - text.data());
}

/// The start of the character after the one at `at`; past the end if there is none.
size_t after_character(std::string_view text, size_t at) {
  return at + (at < text.size() ? character_size(text[at]) : 1);
}

/// Tokens are the matches of an expression, or what lies between separators, or single characters.
class Cutter {
 public:
  explicit Cutter(NodeInfo& node) : least_characters_(read_at_least(node, "mincharnum", 1)) {
    const std::span<const std::string> separators = node.texts("separators");
    const std::string expression = node.text("tokenexp", "");
    if (separators.empty() == expression.empty()) {
      invalid_graph("it needs exactly one of the attributes 'separators' and 'tokenexp'. Give one that is not empty.");
    }
    if (expression == "." || (separators.size() == 1 && separators[0].empty())) {
      if (least_characters_ > 1) {
        invalid_graph("attribute 'mincharnum' is {}, but tokens are single characters. Set it to 1.",
                      least_characters_);
      }
    } else if (separators.empty()) {
      token_.emplace(expression, "tokenexp");
    } else {
      for (const std::string& separator : separators) separators_.emplace_back(separator, "separators");
    }
  }

  /// Adds the tokens of `text`.
  void cut(std::string_view text, Pieces& tokens) const {
    const auto may_take_long = [&](const Regex& regex) { return regex.may_take_long(text); };
    if (token_ ? !may_take_long(*token_) : std::ranges::none_of(separators_, may_take_long))
      return cut_here(text, tokens);
    struct Copies {
      Cutter cutter;
      std::string text;
      Pieces tokens;
    };
    check_allocation(text.size());
    const auto own = std::make_shared<Copies>(Copies{*this, std::string(text)});
    run_abandonable([own] { own->cutter.cut_here(own->text, own->tokens); });
    for (const std::string_view token : own->tokens.all())
      tokens.add(text.substr(offset_in(own->text, token), token.size()));
  }

 private:
  void cut_here(std::string_view text, Pieces& tokens) const {
    if (token_) return find_tokens(text, tokens);
    if (!separators_.empty()) return separate(text, tokens);
    for (size_t at = 0; at < text.size(); at = after_character(text, at))
      tokens.add(text.substr(at, character_size(text[at])));
  }

  void find_tokens(std::string_view text, Pieces& tokens) const {
    for (size_t start = 0; start < text.size();) {
      tokens.note_work(std::ssize(text) * token_->byte_cost());
      const std::optional<std::string_view> match = token_->find(text, start);
      if (!match) return;
      const size_t at = offset_in(text, *match);
      const bool is_kept = is_long_enough(*match);
      if (is_kept) tokens.add(*match);
      start = is_kept ? at + match->size() : after_character(text, at);
    }
  }

  /// Each separator cuts the pieces that those before it have left.
  void separate(std::string_view text, Pieces& tokens) const {
    Pieces pieces;
    Pieces finer;
    tokens.note_work(std::ssize(text) * separators_.front().byte_cost() * std::ssize(separators_));
    std::span<const std::string_view> left(&text, 1);
    for (const Regex& separator : separators_) {
      Pieces& results = &separator == &separators_.back() ? tokens : finer;
      for (const std::string_view piece : left) cut_at(separator, piece, results);
      std::swap(pieces, finer);
      finer.clear();
      left = pieces.all();
    }
  }

  void cut_at(const Regex& separator, std::string_view text, Pieces& tokens) const {
    for (size_t start = 0; start < text.size();) {
      tokens.note_work(std::ssize(text) * separator.byte_cost());
      const std::string_view match = separator.find(text, start).value_or(text.substr(text.size()));
      const size_t at = offset_in(text, match);
      if (const std::string_view token = text.substr(start, at - start); is_long_enough(token)) tokens.add(token);
      start = match.empty() ? after_character(text, at) : at + match.size();
    }
  }

  bool is_long_enough(std::string_view token) const { return count_characters(token) >= least_characters_; }

  int64_t least_characters_;
  std::optional<Regex> token_;
  std::vector<Regex> separators_;
};

class Tokenizer final : public Kernel {
 public:
  explicit Tokenizer(NodeInfo& node)
      : marks_(node.integer("mark") != 0), padding_(node.text("pad_value")), cutter_(node) {}

  void infer(Inference& op) const override {
    if (op.input(0).rank() != 1) op.expect_rank(0, 2, "[rows, strings]");
    expect_utf8(op, 0);
    op.set_output(0, ElementType::String, op.input(0).dims + Dims{Dim::unknown()});
  }

  void execute(Execution& op) const override {
    // Where no string has a token, there are no marks either.
    const bool marks = marks_ && std::ranges::any_of(op.input(0).span<std::string>(), [&](const std::string& text) {
                         check_cancelled();
                         Pieces tokens;
                         cutter_.cut(text, tokens);
                         return tokens.size() > 0;
                       });
    const auto cut_and_mark = [&](std::string_view text, Pieces& tokens) {
      if (marks) tokens.add("\x02");
      cutter_.cut(text, tokens);
      if (marks) tokens.add("\x03");
    };
    write_pieces(op, cut_and_mark, padding_, nullptr);
  }

 private:
  bool marks_;
  std::string padding_;
  Cutter cutter_;
};

}  // namespace

void add_tokenizer_operators(Registry& registry) {
  registry.add(kMicrosoftDomain, "Tokenizer", since(1), {kString}, make<Tokenizer>);
}

}  // namespace ortolan::impl::cpu
