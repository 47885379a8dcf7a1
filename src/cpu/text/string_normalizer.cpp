#include <algorithm>

#include "cpu/support/key_index.h"
#include "cpu/text/letter_case.h"
#include "cpu/text/utf8.h"
#include "memory/scratch.h"
#include "provider/registry.h"
#include "tensor/element_writer.h"

namespace ortolan::impl::cpu {
namespace {

/// Whether a name such as "tr_TR.UTF-8" is of a language whose simple case mapping differs from all others'.
bool is_turkic(std::string_view locale) {
  const std::string_view language = locale.substr(0, locale.find_first_of("_-."));
  return language == "tr" || language == "az";
}

class StringNormalizer final : public Kernel {
 public:
  explicit StringNormalizer(NodeInfo& node)
      : action_(node.choice("case_change_action", {"LOWER", "UPPER", "NONE"}, Action::None)),
        is_case_sensitive_(node.flag("is_case_sensitive")),
        turkic_(is_turkic(node.text("locale", ""))),
        stopwords_(read_stopwords(node)) {}

  void infer(Inference& op) const override {
    Dims dims = op.input(0).dims;
    if (dims.size() != 1 && (dims.size() != 2 || known_different(dims[0], 1))) {
      invalid_argument("input '{}' has shape {}, but must be one row of strings. Reshape it to [count] or [1, count].",
                       op.input_name(0), dims);
    }
    expect_utf8(op, 0);
    if (dims.size() == 2) dims[0] = 1;
    dims.back() = has_stopwords() ? Dim::unknown() : max(dims.back(), 1);
    op.set_output(0, ElementType::String, dims);
  }

  void execute(Execution& op) const override {
    const Scratch<const std::string*> buffer(op.input(0).size());
    int64_t count = 0;
    std::string lowered;
    Progress progress;
    for (const std::string& word : op.input(0).span<std::string>()) {
      progress.add(32 + 8 * std::ssize(word));
      if (!has_stopwords() || !is_stopword(word, lowered)) buffer[count++] = &word;
    }
    Shape shape = op.input(0).shape();
    shape.back() = std::max<int64_t>(count, 1);
    const Tensor& output = has_stopwords() ? op.allocate_output(0, ElementType::String, shape) : op.output();
    auto* next = output.mutable_data<std::string>();
    next->clear();
    ElementWriter<std::string> writer(output);
    for (const std::string* word : buffer.span().first(count)) {
      if (action_ == Action::None) {
        writer.set(*next++, *word);
      } else {
        writer.reserve(*next, word->size());
        change_case(*word, action_ == Action::Lower ? LetterCase::Lower : LetterCase::Upper, turkic_, *next++);
      }
    }
  }

 private:
  enum class Action : uint8_t { Lower, Upper, None };

  Tensor read_stopwords(NodeInfo& node) const {
    const std::span<const std::string> given = node.texts("stopwords");
    Tensor words = Tensor::of({std::ssize(given)}, given);
    for (size_t i = 0; i < given.size(); ++i) {
      if (find_invalid_utf8(given[i])) invalid_graph("stopwords[{}] is not UTF-8. Encode it as UTF-8.", i);
      if (!is_case_sensitive_) change_case(given[i], LetterCase::Lower, turkic_, words.mutable_data<std::string>()[i]);
    }
    return words;
  }

  bool has_stopwords() const { return stopwords_.keys().size() > 0; }

  bool is_stopword(const std::string& word, std::string& lowered) const {
    if (!is_case_sensitive_) change_case(word, LetterCase::Lower, turkic_, lowered);
    return stopwords_.find(is_case_sensitive_ ? word : lowered) != KeyIndex::kAbsent;
  }

  Action action_;
  bool is_case_sensitive_;
  bool turkic_;
  KeyIndex stopwords_;
};

}  // namespace

void add_string_normalizer_operators(Registry& registry) {
  registry.add("StringNormalizer", since(10), {kString}, make<StringNormalizer>);
}

}  // namespace ortolan::impl::cpu
