// A word of a vector holds one channel of several input rows, one above the other, so that one instruction multiplies
// them all by a column of the kernel. The input under an output row is first interleaved like that, in the L1 cache.

#include "compute/matrix/int8/depthwise_part.h"

#include "compute/float_mode.h"
#include "compute/simd.h"
#define HWY_TARGET_INCLUDE "compute/matrix/int8/depthwise_part.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "compute/matrix/int8/dot-inl.h"
#include "compute/matrix/requantize-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortolan::impl::compute::HWY_NAMESPACE {
namespace {

using namespace dot;
using ByteTag = hn::ScalableTag<uint8_t>;

/// A block has as many channels as a vector has bytes.
constexpr int kBlockVectors = 4;
constexpr int64_t kBlock = kBlockVectors * kLanes;
static_assert(kBlock == 2 * kColumns, "The last block may be a half, which is summed as one panel.");

using Bytes = hn::Vec<ByteTag>;

/// Interleaving stays within each 128 bits, so the channels are first dealt out to those.
template <class V>
HWY_INLINE Bytes dealt(V channels) {
  return hn::BitCast(ByteTag(), transposed_words<kLanes / 4>(hn::BitCast(WordTag(), channels)));
}

/// Writes two vectors of words, in which the lanes of `first` and `second` alternate.
template <class D>
HWY_INLINE void store_alternating(D d, Bytes first, Bytes second, int32_t* to) {
  const auto a = hn::BitCast(d, first);
  const auto b = hn::BitCast(d, second);
  hn::Store(hn::BitCast(WordTag(), hn::InterleaveLower(d, a, b)), WordTag(), to);
  hn::Store(hn::BitCast(WordTag(), hn::InterleaveUpper(d, a, b)), WordTag(), to + kLanes);
}

#if HWY_TARGET != HWY_SSE4
/// Four rows of bytes in a word.
struct Quads {
  using Weight = int8_t;
  static constexpr int kRows = 4;
  /// The instruction takes unsigned pixels on x86, and signed ones on Arm.
  static constexpr bool kSignedPixels = HWY_ARCH_X86 == 0;

  /// `row(i)` gives a block's bytes.
  template <class Row>
  HWY_INLINE static void interleave(const Row& row, int32_t* to) {
    const ByteTag d;
    const Bytes rows[] = {dealt(row(0)), dealt(row(1)), dealt(row(2)), dealt(row(3))};
    store_alternating(HalfTag(), hn::InterleaveLower(d, rows[0], rows[1]), hn::InterleaveLower(d, rows[2], rows[3]),
                      to);
    store_alternating(HalfTag(), hn::InterleaveUpper(d, rows[0], rows[1]), hn::InterleaveUpper(d, rows[2], rows[3]),
                      to + 2 * kLanes);
  }
  HWY_INLINE static Words add(Words sum, Words pixels, Words weights) {
    return with_byte_products(sum, pixels, weights);
  }
};
#endif

/// Two rows of 16-bit numbers in a word.
struct Pairs {
  using Weight = int16_t;
  static constexpr int kRows = 2;
  static constexpr bool kSignedPixels = false;

  template <class Row>
  HWY_INLINE static void interleave(const Row& row, int32_t* to) {
    const ByteTag d;
    const Bytes upper = dealt(row(0));
    const Bytes lower = dealt(row(1));
    store_alternating(d, hn::InterleaveLower(d, upper, lower), hn::Zero(d), to);
    store_alternating(d, hn::InterleaveUpper(d, upper, lower), hn::Zero(d), to + 2 * kLanes);
  }
  HWY_INLINE static Words add(Words sum, Words pixels, Words weights) {
    return hn::Add(sum, sum_of_wide_products(pixels, weights));
  }
};

template <class Form>
class BlockConvolver {
 public:
  explicit BlockConvolver(const Int8DepthwisePart& part)
      : part_(part),
        along_(part.image.window->back()),
        channels_(part.image.channels),
        kernel_rows_(part.image.taps() / along_.kernel),
        groups_(ceil_div(kernel_rows_, Form::kRows)),
        run_((part.pixels.size() - 1) * along_.stride + 1),
        tap_step_(std::min(along_.dilation, run_)),
        width_(run_ + (along_.kernel - 1) * tap_step_),
        flip_((part.image.type == ElementType::Int8) != Form::kSignedPixels ? 0x80 : 0),
        padding_(static_cast<uint8_t>(part.image.zero_point)),
        image_end_(static_cast<const uint8_t*>(part.image.data) + element_count(part.image.image_shape())),
        lines_(part.rows.size() * groups_ * Form::kRows),
        offsets_(groups_ * along_.kernel),
        weights_(offsets_.size() * kBlock),
        pixels_(checked_multiply(groups_ * kBlock, width_)) {
    std::ranges::fill(lines_, nullptr);
    const Scratch<WindowRow> found(max_rows(*part.image.window));
    for (int64_t i = 0; i < part.rows.size(); ++i) {
      const int64_t count = find_rows(*part.image.window, part.strides, part.rows.begin + i, found.data());
      for (const WindowRow& row : found.span().first(count))
        lines_[i * groups_ * Form::kRows + row.tap] = static_cast<const uint8_t*>(part.image.data) + row.offset;
    }
    for (int64_t i = 0; i < offsets_.size(); ++i)
      offsets_[i] = (i / along_.kernel * width_ + i % along_.kernel * tap_step_) * kBlock;
    // The padding is written once, for all rows and blocks.
    const Words padding = padding_words();
    for_each_segment([&](int64_t /*group*/, int32_t* to, int64_t /*first*/, int64_t length, Interval inside) HWY_ATTR {
      for (const Interval edge : {Interval{0, inside.begin}, Interval{inside.end, length}}) {
        for (int64_t i = edge.begin * kBlock; i < edge.end * kBlock; i += kLanes) hn::Store(padding, WordTag(), to + i);
      }
    });
  }

  /// Calls `output.store(sums, pixel, channel)` with tiles [pixels, vectors]; pixels are numbered through the output.
  /// A tile may overlap the one before it, and sticks out only if there are too few channels for a panel.
  template <class Output>
  HWY_NOINLINE HWY_FLATTEN void run(const Output output) {
    for (int64_t next = 0; next < channels_;) {
      const int64_t channel = std::min(next, std::max<int64_t>(channels_ - kColumns, 0));
      const int64_t count = std::clamp<int64_t>(channels_ - channel, 0, kBlock);
      prepare_weights(channel, count);
      for (int64_t row = 0; row < part_.rows.size(); ++row) {
        interleave_pixels(row, channel, count);
        count == kBlock ? sum<kBlockVectors>(row, channel, output) : sum<kPanelVectors>(row, channel, output);
      }
      next = channel + (count == kBlock ? kBlock : kColumns);
    }
  }

 private:
  /// Calls `visit(group, its interleaved pixels, first place, length, those inside the input)` for each segment of a
  /// row that the part reads. There is one, unless the dilation leaves gaps between the taps' pixels.
  template <class Visit>
  HWY_INLINE void for_each_segment(const Visit& visit) const {
    const int64_t length = along_.dilation > run_ ? run_ : width_;
    for (int64_t group = 0; group < groups_; ++group) {
      for (int64_t tap = 0; tap * length < width_; ++tap) {
        const int64_t first = along_.position(part_.pixels.begin, tap);
        visit(group, &pixels_[(group * width_ + tap * length) * kBlock], first, length,
              steps_within(first, 1, length, along_.input));
      }
    }
  }

  HWY_INLINE Words padding_words() const {
    const uint32_t ones = Form::kRows == 4 ? 0x01010101 : 0x00010001;
    return hn::Set(WordTag(), static_cast<int32_t>((padding_ ^ flip_) * ones));
  }

  /// Also sets where the sums start: at the bias, less the zero point times the sum of the weights.
  HWY_INLINE void prepare_weights(int64_t channel, int64_t count) {
    using Weight = typename Form::Weight;
    const hn::ScalableTag<Weight> d;
    const Weight* const given = std::get<const Weight*>(part_.weights) + channel;
    for (int64_t i = 0; i < offsets_.size(); ++i) {
      const int64_t top_tap = i / along_.kernel * Form::kRows * along_.kernel + i % along_.kernel;
      for (int64_t done = 0; done < kBlock; done += kLanesOf<decltype(d)>) {
        const auto row = [&](int64_t within) HWY_ATTR {
          const int64_t tap = top_tap + within * along_.kernel;
          if (tap >= kernel_rows_ * along_.kernel || done >= count) return hn::Zero(d);
          return load_first(d, given + tap * channels_ + done, std::min(count - done, kLanesOf<decltype(d)>));
        };
        int32_t* const to = &weights_[i * kBlock + done];
        if constexpr (Form::kRows == 4) {
          Form::interleave(row, to);
        } else {
          hn::StoreInterleaved2(row(0), row(1), d, reinterpret_cast<Weight*>(to));
        }
      }
    }
    const int32_t* const bias = part_.epilogue.integer_bias;
    for (int64_t first = 0; first < kBlock; first += kLanes) {
      Words padded = hn::Zero(WordTag());
      for (int64_t i = 0; i < offsets_.size(); ++i)
        padded = Form::add(padded, padding_words(), hn::Load(WordTag(), &weights_[i * kBlock + first]));
      const Words start = bias != nullptr && first < count
                              ? load_first(WordTag(), bias + channel + first, std::min(count - first, kLanes))
                              : hn::Zero(WordTag());
      hn::StoreU(hn::Sub(start, padded), WordTag(), starts_ + first);
    }
  }

  HWY_INLINE void interleave_pixels(int64_t row, int64_t channel, int64_t count) {
    const ByteTag d;
    const auto flip = hn::Set(d, flip_);
    HWY_ALIGN uint8_t padding[kBlock];
    hn::Store(hn::Set(d, padding_), d, padding);
    for_each_segment([&](int64_t group, int32_t* segment, int64_t first, int64_t /*length*/, Interval inside) HWY_ATTR {
      const uint8_t* from[Form::kRows];
      int64_t steps[Form::kRows];
      // Elsewhere, too few channels are read together with the next pixel's, which meet weights of 0.
      bool is_near_end = false;
      ORTOLAN_UNROLL
      for (int i = 0; i < Form::kRows; ++i) {
        const uint8_t* const line = lines_[(row * groups_ + group) * Form::kRows + i];
        from[i] = line != nullptr ? line + (first + inside.begin) * channels_ + channel : padding;
        steps[i] = line != nullptr ? channels_ : 0;
        is_near_end |= line != nullptr && image_end_ - line < along_.input * channels_ + kColumns;
      }
      const auto interleave = [&](const auto& load) HWY_ATTR {
        int32_t* to = segment + inside.begin * kBlock;
        for (int64_t rest = inside.size(); rest > 0; --rest, to += kBlock) {
          Form::interleave([&](int i) HWY_ATTR { return hn::Xor(load(from[i]), flip); }, to);
          ORTOLAN_UNROLL
          for (int i = 0; i < Form::kRows; ++i) from[i] += steps[i];
        }
      };
      if (count == kBlock) {
        interleave([&](const uint8_t* at) HWY_ATTR { return hn::LoadU(d, at); });
      } else if (count >= kColumns || !is_near_end) {
        interleave([&](const uint8_t* at)
                       HWY_ATTR { return hn::ZeroExtendVector(d, hn::LoadU(hn::Half<ByteTag>(), at)); });
      } else {
        interleave([&](const uint8_t* at) HWY_ATTR { return load_first(d, at, count); });
      }
    });
  }

  template <int Vectors, class Output>
  HWY_INLINE void sum(int64_t row, int64_t channel, const Output& output) const {
    constexpr int kPixels = std::min(kTileSums * 2 / 3 / Vectors, 7);
    const int64_t first = (part_.rows.begin + row) * along_.output + part_.pixels.begin;
    const int64_t count = part_.pixels.size();
    if (count < kPixels) {
      for (int64_t i = 0; i < count; ++i) sum_tile<1, Vectors>(first, i, channel, output);
      return;
    }
    for (int64_t i = 0; i < count; i += kPixels)
      sum_tile<kPixels, Vectors>(first, std::min(i, count - kPixels), channel, output);
  }

  template <int Pixels, int Vectors, class Output>
  HWY_INLINE void sum_tile(int64_t first, int64_t pixel, int64_t channel, const Output& output) const {
    const int64_t step = along_.stride * kBlock;
    Words sums[Pixels][Vectors];
    ORTOLAN_UNROLL
    for (int i = 0; i < Pixels * Vectors; ++i)
      sums[i / Vectors][i % Vectors] = hn::LoadU(WordTag(), starts_ + i % Vectors * kLanes);
    const int32_t* weights = weights_.data();
    for (const int64_t offset : offsets_) {
      Words held[Vectors];
      ORTOLAN_UNROLL
      for (int v = 0; v < Vectors; ++v) held[v] = hn::Load(WordTag(), weights + v * kLanes);
      const int32_t* pixels = pixels_.data() + pixel * step + offset;
      ORTOLAN_UNROLL
      for (int i = 0; i < Pixels; ++i, pixels = opaque(pixels + step)) {
        ORTOLAN_UNROLL
        for (int v = 0; v < Vectors; ++v)
          sums[i][v] = Form::add(sums[i][v], hn::Load(WordTag(), pixels + v * kLanes), held[v]);
      }
      weights += kBlock;
    }
    output.store(sums, first + pixel, channel);
  }

  const Int8DepthwisePart& part_;
  WindowAxis along_;
  int64_t channels_;
  /// The rows of the kernel, and the groups of them that share a word.
  int64_t kernel_rows_, groups_;
  /// Among the interleaved pixels of a group: those that one tap passes over, the step to the next tap's, and all.
  int64_t run_, tap_step_, width_;
  uint8_t flip_, padding_;
  const uint8_t* image_end_;
  /// [output rows, groups, rows of a group]: an input row, or null for padding.
  Scratch<const uint8_t*> lines_;
  /// For each group and tap: where its pixel lies, and its block of weights.
  Scratch<int64_t> offsets_;
  Scratch<int32_t> weights_;
  /// [groups, width, block].
  Scratch<int32_t> pixels_;
  int32_t starts_[kBlock] = {};
};

/// Takes the sums that an epilogue will finish later.
struct SumBuffer {
  int32_t* data;
  int64_t stride;
  int64_t first_pixel;

  template <int Pixels, int Vectors>
  HWY_INLINE void store(const Words (&sums)[Pixels][Vectors], int64_t pixel, int64_t channel) const {
    int32_t* const first = data + (pixel - first_pixel) * stride + channel;
    ORTOLAN_UNROLL
    for (int64_t i = 0; i < int64_t{Pixels} * Vectors; ++i)
      hn::StoreU(sums[i / Vectors][i % Vectors], WordTag(), first + i / Vectors * stride + i % Vectors * kLanes);
  }
};

template <class Form>
void convolve_in_form(const Int8DepthwisePart& part) {
  const Epilogue& epilogue = part.epilogue;
  const int64_t channels = part.image.channels;
  BlockConvolver<Form> convolver(part);
  if (epilogue.only_requantizes() && !epilogue.residual && channels >= kColumns) {
    const KeepDenormals keep;
    return convolver.run(Requantizer<false>(epilogue));
  }
  // A part of several rows has all of their pixels.
  const int64_t width = part.image.window->back().output;
  const Interval pixels{part.rows.begin * width + part.pixels.begin, (part.rows.end - 1) * width + part.pixels.end};
  const int64_t stride = std::max(channels, kColumns);
  const Scratch<int32_t> all(pixels.size() * stride);
  convolver.run(SumBuffer{all.data(), stride, pixels.begin});
  epilogue.finish(all.data(), stride, pixels, {0, channels});
}

}  // namespace

void convolve_part(const Int8DepthwisePart& part) {
#if HWY_TARGET != HWY_SSE4
  if (std::holds_alternative<const int8_t*>(part.weights)) return convolve_in_form<Quads>(part);
#endif
  convolve_in_form<Pairs>(part);
}

}  // namespace ortolan::impl::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortolan::impl::compute {

void convolve_part(const Int8DepthwisePart& part) { ORTOLAN_SIMD(convolve_part)(part); }

}  // namespace ortolan::impl::compute
#endif
