#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "cpu/support/attribute_checks.h"
#include "cpu/text/pieces.h"
#include "cpu/text/regex.h"
#include "cpu/text/utf8.h"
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
class Tokenizer final : public Kernel {
 public:
  explicit Tokenizer(NodeInfo& node)
      : marks_(node.integer("mark") != 0),
        padding_(node.text("pad_value")),
        least_characters_(read_at_least(node, "mincharnum", 1)) {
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

  void infer(Inference& op) const override {
    if (op.input(0).rank() != 1) op.expect_rank(0, 2, "[rows, strings]");
    expect_utf8(op, 0);
    op.set_output(0, ElementType::String, op.input(0).dims + Dims{Dim::unknown()});
  }

  void execute(Execution& op) const override {
    // Where no string has a token, there are no marks either.
    const bool marks = marks_ && std::ranges::any_of(op.input(0).span<std::string>(), [&](const std::string& text) {
                         Pieces tokens;
                         cut(text, tokens);
                         return !tokens.empty();
                       });
    const auto cut_and_mark = [&](std::string_view text, Pieces& tokens) {
      cut(text, tokens);
      if (!marks) return;
      tokens.emplace(tokens.begin(), "\x02");
      tokens.emplace_back("\x03");
    };
    write_pieces(op, cut_and_mark, padding_, nullptr);
  }

 private:
  void cut(std::string_view text, Pieces& tokens) const {
    if (token_) {
      find_tokens(*token_, text, tokens);
    } else if (separators_.empty()) {
      for (size_t at = 0; at < text.size(); at += tokens.back().size()) {
        tokens.push_back(text.substr(at, character_size(text[at])));
      }
    } else {
      tokens.push_back(text);
      for (const Regex& separator : separators_) {
        for (const std::string_view piece : std::exchange(tokens, {})) separate(separator, piece, tokens);
      }
    }
  }

  void find_tokens(const Regex& token, std::string_view text, Pieces& tokens) const {
    for (size_t start = 0; start < text.size();) {
      const std::optional<std::string_view> match = token.find(text, start);
      if (!match) return;
      const size_t at = offset_in(text, *match);
      start = keep(*match, tokens) ? at + match->size() : after_character(text, at);
    }
  }

  void separate(const Regex& separator, std::string_view text, Pieces& tokens) const {
    for (size_t start = 0; start < text.size();) {
      const std::string_view match = separator.find(text, start).value_or(text.substr(text.size()));
      const size_t at = offset_in(text, match);
      keep(text.substr(start, at - start), tokens);
      start = match.empty() ? after_character(text, at) : at + match.size();
    }
  }

  bool keep(std::string_view token, Pieces& tokens) const {
    const bool is_long_enough = count_characters(token) >= least_characters_;
    if (is_long_enough) tokens.push_back(token);
    return is_long_enough;
  }

  bool marks_;
  std::string padding_;
  int64_t least_characters_;
  std::optional<Regex> token_;
  std::vector<Regex> separators_;
};

}  // namespace

void add_tokenizer_operators(Registry& registry) {
  registry.add(kMicrosoftDomain, "Tokenizer", since(1), {kString}, make<Tokenizer>);
}

}  // namespace ortolan::impl::cpu
