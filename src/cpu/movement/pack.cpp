#include <algorithm>
#include <bit>

#include "base/check_cancelled.h"
#include "provider/registry.h"
#include "tensor/dispatch.h"

namespace ortolan::impl::cpu {
namespace {

constexpr TypeSet kWords = TypeSet(ElementType::UInt8) | ElementType::UInt32;

/// Room for a group of 63 bits and a word of 32.
using Bits = __uint128_t;

/// One line of a tensor along the packed axis.
template <class T>
struct Line {
  T* first;
  int64_t size;
  int64_t stride;

  T& operator[](int64_t index) const { return first[index * stride]; }
};

/// How codes lie in words: groups of `group_size` digits in base `radix`, each group a number of `width` bits.
class Packing {
 public:
  explicit Packing(NodeInfo& node) {
    if (node.has("bits") == node.has("radix") || node.has("radix") != node.has("group_size")) {
      invalid_graph("its attributes do not say how codes are packed. Give either bits, or radix and group_size.");
    }
    const int64_t bits = node.integer("bits", 1);
    if (bits < 1 || bits > 8) invalid_graph("bits is {}. It must be 1 to 8.", bits);
    const int64_t radix = node.integer("radix", int64_t{1} << bits);
    group_size_ = node.integer("group_size", 1);
    bool valid = radix >= 2 && radix <= 256 && group_size_ >= 1;
    int64_t combinations = 1;
    for (int64_t i = 0; valid && i < group_size_; ++i)
      valid = !__builtin_mul_overflow(combinations, radix, &combinations);
    if (!valid) {
      invalid_graph(
          "radix is {} and group_size is {}. Give a radix of 2 to 256 and a positive size, whose power fits int64.",
          radix, group_size_);
    }
    radix_ = radix;
    combinations_ = combinations;
    width_ = static_cast<int>(std::bit_width(combinations_ - 1));
  }

  uint64_t radix() const { return radix_; }
  Dim word_count(Dim codes, ElementType word) const {
    return ceil_div(ceil_div(codes, group_size_) * width_, element_bits(word));
  }

  template <class Word>
  void pack(Line<const uint8_t> codes, Line<Word> words) const {
    constexpr int kWordBits = 8 * sizeof(Word);
    Bits pending = 0;
    int pending_bits = 0;
    int64_t next = 0;
    Progress progress;
    for (int64_t start = 0; start < codes.size; start += group_size_) {
      progress.add(8 * group_size_);
      uint64_t group = 0;
      for (int64_t i = std::min(start + group_size_, codes.size) - 1; i >= start; --i)
        group = group * radix_ + codes[i];
      pending |= Bits{group} << pending_bits;
      for (pending_bits += width_; pending_bits >= kWordBits; pending_bits -= kWordBits, pending >>= kWordBits) {
        words[next++] = static_cast<Word>(pending);
      }
    }
    if (pending_bits > 0) words[next] = static_cast<Word>(pending);
  }

  template <class Word>
  void unpack(Line<const Word> words, Line<uint8_t> codes) const {
    constexpr int kWordBits = 8 * sizeof(Word);
    Bits pending = 0;
    int pending_bits = 0;
    int64_t next = 0;
    Progress progress;
    for (int64_t start = 0; start < codes.size; start += group_size_) {
      progress.add(8 * group_size_);
      for (; pending_bits < width_; pending_bits += kWordBits) pending |= Bits{words[next++]} << pending_bits;
      uint64_t group = static_cast<uint64_t>(pending) & ((uint64_t{1} << width_) - 1);
      pending >>= width_;
      pending_bits -= width_;
      if (group >= combinations_) {
        invalid_argument("a packed group is {}, but must be less than {}. Unpack with the attributes that packed it.",
                         group, combinations_);
      }
      if (group_size_ == 1) {
        codes[start] = static_cast<uint8_t>(group);
        continue;
      }
      for (int64_t i = start; i < std::min(start + group_size_, codes.size); ++i, group /= radix_) {
        codes[i] = static_cast<uint8_t>(group % radix_);
      }
    }
  }

 private:
  uint64_t radix_ = 0;
  int64_t group_size_ = 0;
  uint64_t combinations_ = 0;
  int width_ = 0;
};

/// Calls `body(input line, output line)` for each line along `axis`.
template <class From, class To, class Body>
void for_each_line(const Execution& op, int64_t axis, Body body) {
  const Tensor& from = op.input(0);
  const Tensor& to = op.output();
  const int64_t stride = to.stride(axis);
  const auto start = [&](int64_t line, int64_t size) { return line / stride * stride * size + line % stride; };
  parallel_for(op.threads(), to.size() / to.dim(axis), 8 * to.dim(axis), [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      body(Line<const From>{from.data<From>() + start(line, from.dim(axis)), from.dim(axis), stride},
           Line<To>{to.mutable_data<To>() + start(line, to.dim(axis)), to.dim(axis), stride});
    }
  });
}

class Pack final : public Kernel {
 public:
  explicit Pack(NodeInfo& node)
      : packing_(node), axis_(node.integer("axis", -1)), word_(node.element_type("output_type", ElementType::UInt8)) {
    if (!kWords.contains(word_)) invalid_graph("output_type is {}. It must be one of: {}.", word_, kWords);
  }

  void infer(Inference& op) const override {
    Dims dims = op.input(0).dims;
    Dim& size = dims[normalize_axis(axis_, dims.size())];
    size = packing_.word_count(size, word_);
    op.set_output(0, word_, dims);
  }

  void execute(Execution& op) const override {
    const uint8_t highest = std::ranges::max(op.input(0).span<uint8_t>());
    if (highest >= packing_.radix()) {
      invalid_argument("'{}' holds the code {}, but codes must be less than {}. Give more bits, or a larger radix.",
                       op.input_name(0), int{highest}, packing_.radix());
    }
    dispatch<kWords>(word_, [&]<class Word>() {
      for_each_line<uint8_t, Word>(op, axis_, [&](auto codes, auto words) { packing_.pack(codes, words); });
    });
  }

 private:
  Packing packing_;
  int64_t axis_;
  ElementType word_;
};

class Unpack final : public Kernel {
 public:
  explicit Unpack(NodeInfo& node) : packing_(node), axis_(node.integer("axis", -1)) {}

  void infer(Inference& op) const override {
    Dims dims = op.input(0).dims;
    Dim& size = dims[normalize_axis(axis_, dims.size())];
    const Dim count = op.integer(1);
    if (known_less(count, 0) || known_different(size, packing_.word_count(count, op.input(0).type))) {
      invalid_argument("{} codes do not fill the {} words along axis {} of '{}'. Give the number that was packed.",
                       count, size, axis_, op.input_name(0));
    }
    size = count;
    op.set_output(0, ElementType::UInt8, dims);
  }

  void execute(Execution& op) const override {
    dispatch<kWords>(op.input(0).type(), [&]<class Word>() {
      for_each_line<Word, uint8_t>(op, axis_, [&](auto words, auto codes) { packing_.unpack(words, codes); });
    });
  }

 private:
  Packing packing_;
  int64_t axis_;
};

}  // namespace

void add_pack_operators(Registry& registry) {
  registry.add("Pack", since(29), {TypeSet(ElementType::UInt8)}, make<Pack>);
  registry.add("Unpack", since(29), {kWords, kInt64}, make<Unpack>);
}

}  // namespace ortolan::impl::cpu
