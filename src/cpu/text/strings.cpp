#include <algorithm>

#include "cpu/text/pieces.h"
#include "cpu/text/regex.h"
#include "cpu/text/utf8.h"
#include "parallel/abandonable.h"
#include "provider/registry.h"
#include "tensor/element_writer.h"
#include "tensor/strided_loop.h"

namespace ortolan::impl::cpu {
namespace {

constexpr int64_t kStringCost = 128;

class StringConcat final : public Kernel {
 public:
  StringConcat() : Kernel({.strided = {0, 1}}) {}

  void infer(Inference& op) const override {
    op.set_output(0, ElementType::String, broadcast(op.input(0).dims, op.input(1).dims));
  }

  void execute(Execution& op) const override {
    const StridedLoop loop(op.output().shape(), {&op.input(0), &op.input(1)});
    parallel_for(op.threads(), loop.size(), kStringCost, [&](int64_t begin, int64_t end) {
      std::string* next = op.output().mutable_data<std::string>() + begin;
      ElementWriter<std::string> writer(op.output());
      loop.for_each_run(begin, end, [&](const StridedLoop::Offsets& at, int64_t count) {
        for (int64_t i = 0; i < count; ++i, ++next) {
          const std::string& head = op.input(0).data<std::string>()[at[0] + i * loop.stride(0)];
          const std::string& tail = op.input(1).data<std::string>()[at[1] + i * loop.stride(1)];
          writer.set(*next, head, tail);
        }
      });
    });
  }
};

/// The bytes in the leading characters that are, or are not, spaces.
template <bool kOfSpaces>
size_t run_length(std::string_view text) {
  // Most runs end within a few printable ASCII characters, at another one.
  constexpr size_t kShortRun = 64;
  const auto is_printable = [](char byte) { return byte >= ' ' && byte <= '~'; };
  const auto goes_on = [&](char byte) { return is_printable(byte) && (byte == ' ') == kOfSpaces; };
  size_t length = std::ranges::find_if_not(text.substr(0, kShortRun), goes_on) - text.begin();
  if (length < std::min(text.size(), kShortRun) && is_printable(text[length])) return length;
  for (Progress progress; length < text.size() && is_space(decode(text.substr(length))) == kOfSpaces; progress.add(4))
    length += character_size(text[length]);
  return length;
}

class StringSplit final : public Kernel {
 public:
  explicit StringSplit(NodeInfo& node)
      : delimiter_(node.text("delimiter", "")), most_splits_(node.integer("maxsplit", -1)) {
    if (find_invalid_utf8(delimiter_)) invalid_graph("attribute 'delimiter' is not UTF-8. Encode it as UTF-8.");
  }

  void infer(Inference& op) const override {
    expect_utf8(op, 0);
    op.set_output(0, ElementType::String, op.input(0).dims + Dims{Dim::unknown()});
    op.set_output(1, ElementType::Int64, op.input(0).dims);
  }

  void execute(Execution& op) const override {
    const auto cut = [&](std::string_view text, Pieces& pieces) {
      delimiter_.empty() ? cut_at_spaces(text, pieces) : cut_at_delimiter(text, pieces);
    };
    write_pieces(op, cut, "", op.has_output(1) ? op.output(1).mutable_data<int64_t>() : nullptr);
  }

 private:
  void cut_at_spaces(std::string_view text, Pieces& pieces) const {
    for (int64_t splits = 0; text.remove_prefix(run_length<true>(text)), !text.empty(); ++splits) {
      pieces.add(splits == most_splits_ ? text : text.substr(0, run_length<false>(text)));
      text.remove_prefix(pieces.all().back().size());
    }
  }

  void cut_at_delimiter(std::string_view text, Pieces& pieces) const {
    for (int64_t splits = 0; splits != most_splits_; ++splits) {
      const size_t at = text.find(delimiter_);
      if (at == std::string_view::npos) break;
      pieces.add(text.substr(0, at));
      text.remove_prefix(at + delimiter_.size());
    }
    pieces.add(text);
  }

  std::string delimiter_;
  /// Negative for no limit.
  int64_t most_splits_;
};

class RegexFullMatch final : public Kernel {
 public:
  explicit RegexFullMatch(NodeInfo& node) : regex_(node.text("pattern", ""), "pattern") {}

  void infer(Inference& op) const override {
    expect_utf8(op, 0);
    op.set_output(0, ElementType::Bool, op.input(0).dims);
  }

  void execute(Execution& op) const override {
    const auto* texts = op.input(0).data<std::string>();
    auto* matches = op.output().mutable_data<bool>();
    parallel_for(op.threads(), op.input(0).size(), kStringCost, [&](int64_t begin, int64_t end) {
      Progress progress;
      for (int64_t i = begin; i < end; ++i) {
        progress.add(std::ssize(texts[i]) * regex_.byte_cost());
        matches[i] = regex_.may_take_long(texts[i]) ? match_apart(texts[i]) : regex_.matches_all_of(texts[i]);
      }
    });
  }

 private:
  bool match_apart(const std::string& text) const {
    check_allocation(text.size());
    const auto matches = std::make_shared<bool>();
    run_abandonable([regex = regex_, text, matches] { *matches = regex.matches_all_of(text); });
    return *matches;
  }

  Regex regex_;
};

}  // namespace

void add_strings_operators(Registry& registry) {
  registry.add("StringConcat", since(20), {kString, kString}, make<StringConcat>);
  registry.add("StringSplit", since(20), {kString}, make<StringSplit>, outputs(2));
  registry.add("RegexFullMatch", since(20), {kString}, make<RegexFullMatch>);
}

}  // namespace ortolan::impl::cpu
