#include "cpu/search/generation.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/check_cancelled.h"
#include "compute/convert/convert.h"
#include "compute/copy/copy.h"
#include "cpu/movement/take.h"
#include "memory/scratch.h"

namespace ortolan::impl::cpu {
namespace {

using Family = LanguageModel::Family;

Tensor filled(const Shape& shape, int32_t value, const Threads& threads) {
  return compute::clone(Tensor(ElementType::Int32, {}, &value).broadcast_to(shape), threads);
}

Tensor taken(const Tensor& tensor, int axis, std::span<const int64_t> positions, const Threads& threads) {
  Shape shape = tensor.shape();
  shape[axis] = std::ssize(positions);
  Tensor result = Tensor::allocate(tensor.type(), shape);
  take(tensor, axis, positions, result, threads);
  return result;
}

/// The body was compiled for `input.fact`, and so may be given nothing else.
void check_feed(const Value& value, const LanguageModel::Input& input, const Dims& dims) {
  const Fact found(value);
  const auto may_be_equal = [](Dim a, Dim b) { return !known_different(a, b); };
  if (found.is_tensor() && found.type == input.fact.type && std::ranges::equal(found.dims, dims, may_be_equal)) return;
  invalid_argument("its body's input '{}' would get {}, but takes {}. Check the node's inputs and its bodies' outputs.",
                   input.name, found, Fact(input.fact.type, dims));
}

}  // namespace

Generation::Generation(const LanguageModel& model, const Execution& op, const Request& request)
    : model_(&model),
      op_(&op),
      beams_(request.beams),
      prompt_length_(request.prompt.dim(1)),
      length_(prompt_length_),
      tokens_(filled({request.prompt.dim(0), request.max_length}, request.padding, op.threads())),
      source_(request.source) {
  compute::copy(request.prompt, tokens_.sliced(1, 0, length_), op.threads());
  if (model.family == Family::Gpt) number_tokens(request.mask, request.padding);
  if (model.family == Family::T5) mask_source(request.mask, request.padding);
}

/// The prompt's padding takes no positions, whatever the mask says of it.
void Generation::number_tokens(const Tensor* mask, int32_t padding) {
  positions_ = Tensor::allocate(ElementType::Int32, tokens_.shape());
  mask_ = Tensor::allocate(ElementType::Int32, tokens_.shape());
  const int64_t capacity = tokens_.dim(1);
  int32_t next = 0;
  for_each_cancellably(tokens_.size(), 16, [&](int64_t i) {
    if (i % capacity == 0) next = 0;
    const bool counts = i % capacity >= length_ || tokens_.data<int32_t>()[i] != padding;
    mask_.mutable_data<int32_t>()[i] = counts ? 1 : 0;
    positions_.mutable_data<int32_t>()[i] = counts ? next++ : 0;
  });
  if (mask != nullptr) compute::copy(*mask, mask_.sliced(1, 0, length_), op_->threads());
}

/// By default only the padding on the left is hidden, since T5 may end a text with the same token.
void Generation::mask_source(const Tensor* mask, int32_t padding) {
  mask_ = mask != nullptr ? *mask : filled(source_.shape(), 1, op_->threads());
  for_each_cancellably(mask != nullptr ? 0 : rows(), source_.dim(1) + 64, [&](int64_t row) {
    const std::span<const int32_t> ids = source_.selected(0, row).span<int32_t>();
    const auto first = std::ranges::find_if(ids, [&](int32_t id) { return id != padding; });
    std::fill_n(mask_.selected(0, row).mutable_data<int32_t>(), first - ids.begin(), 0);
  });
}

Tensor Generation::next_logits() {
  check_cancelled();
  if (step() > 0) return decode(model_->decoder);
  Tensor logits = first_logits();
  if (beams_ > 1) spread_over_beams(logits);
  return logits;
}

Tensor Generation::first_logits() {
  std::vector<Value> encoded;
  if (model_->encoder) encoded = run(*model_->encoder);
  if (!model_->encoder_decodes_prompt()) {
    contexts_ = received(encoded, Role::Context);
    start_caches();
    return decode(model_->prompt_decoder());
  }
  const auto count = static_cast<int64_t>(model_->cache_count());
  std::vector<Value> contexts(encoded.end() - count, encoded.end());
  if (std::ssize(model_->decoder.inputs_for(Role::Context)) > count) contexts.insert(contexts.begin(), encoded[1]);
  contexts_ = received(contexts, Role::Context);
  caches_ = received(std::span(encoded).subspan(2, count), Role::Cache);
  for (Tensor& cache : caches_) cache = as_decoder_takes(cache);
  cached_ = length_;
  return last_logits(encoded[0]);
}

/// Makes empty caches, with the heads that their inputs declare or, failing that, those of cross-attention.
void Generation::start_caches() {
  const Body& decoder = model_->prompt_decoder();
  for (const LanguageModel::Input* input : decoder.inputs_for(Role::Cache)) {
    Dims dims = input->fact.dims;
    if (!contexts_.empty() && !(dims[1].is_constant() && dims[3].is_constant())) dims = Dims(contexts_[0].shape());
    dims[model_->cache_row_axis()] = rows();
    dims[dims.size() - 2] = 0;
    const std::optional<Shape> shape = constant_shape(dims);
    if (!shape) {
      invalid_graph("its {}'s input '{}' is {}, so no empty one can be made. Declare its heads and their size.",
                    decoder.name, input->name, input->fact);
    }
    caches_.push_back(as_decoder_takes(Tensor::allocate(input->fact.type, *shape)));
  }
}

/// Moves a cache to the start of a buffer for `max_length` tokens, if the decoder keeps its caches so.
Tensor Generation::as_decoder_takes(const Tensor& cache) const {
  if (model_->decoder.inputs_for(Role::CacheLength).empty()) return cache;
  const int axis = cache.rank() - 2;
  Shape shape = cache.shape();
  shape[axis] = std::max(shape[axis], tokens_.dim(1));
  Tensor buffer = Tensor::allocate(cache.type(), shape);
  compute::fill_zero(buffer, op_->threads());
  compute::copy(cache, buffer.sliced(axis, 0, cache.dim(axis)), op_->threads());
  return buffer;
}

Tensor Generation::decode(const Body& decoder) {
  const std::vector<Value> outputs = run(decoder);
  caches_ = received(std::span(outputs).subspan(1), Role::Cache);
  cached_ = length_;
  return last_logits(outputs[0]);
}

std::vector<Value> Generation::run(const Body& body) const {
  std::vector<Value> feeds;
  auto cache = caches_.begin();
  auto context = contexts_.begin();
  for (const LanguageModel::Input& input : body.inputs) {
    const Role role = input.role;
    feeds.emplace_back(role == Role::Cache ? *cache++ : role == Role::Context ? *context++ : feed_for(role));
    check_feed(feeds.back(), input, input.fact.dims);
  }
  std::vector<Value> outputs(body.output_count);
  op_->run_body(body.index, feeds, outputs);
  return outputs;
}

Tensor Generation::feed_for(Role role) const {
  const Threads& threads = op_->threads();
  const auto columns_from = [&](const Tensor& tensor, int64_t first) {
    return compute::clone(tensor.sliced(1, first, length_ - first), threads);
  };
  switch (role) {
    case Role::NewTokens: return columns_from(tokens_, cached_);
    case Role::AllTokens: return columns_from(tokens_, 0);
    case Role::Positions: return columns_from(positions_, cached_);
    case Role::TokenMask: return columns_from(mask_, 0);
    case Role::Source: return source_;
    case Role::SourceMask: return mask_;
    case Role::CacheLength: return filled({1}, static_cast<int32_t>(cached_), threads);
    // The caches have been reordered, so to the decoder each row is a sample with one beam.
    case Role::BeamWidth: return filled({1}, 1, threads);
    case Role::CacheIndirection: return filled({rows(), 1, tokens_.dim(1)}, 0, threads);
    default: internal_error("a search makes up a cache or a context");
  }
}

/// A body's outputs for the decoder's inputs of one role.
std::vector<Tensor> Generation::received(std::span<const Value> outputs, Role role) const {
  std::vector<Tensor> tensors;
  for (const LanguageModel::Input* input : model_->decoder.inputs_for(role)) {
    Dims dims = input->fact.dims;
    dims[model_->cache_row_axis()] = rows();
    check_feed(outputs[tensors.size()], *input, dims);
    tensors.push_back(outputs[tensors.size()].tensor());
  }
  return tensors;
}

Tensor Generation::last_logits(const Value& output) const {
  const Fact found(output);
  if (!found.is_tensor() || !kFloats.contains(found.type) || found.rank() != 3 || !found.dims[0].is(rows()) ||
      found.dims[1].is(0) || !found.dims[2].is(model_->logit_count)) {
    invalid_graph(
        "its body gives {} as logits, which must be floats of shape [{}, length, {}]. Make them its first output.",
        found, rows(), model_->logit_count);
  }
  const Tensor& all = output.tensor();
  Tensor logits = Tensor::allocate(ElementType::Float32, {rows(), model_->vocabulary});
  compute::convert(all.selected(1, all.dim(1) - 1).sliced(1, 0, model_->vocabulary), logits, op_->threads());
  return logits;
}

void Generation::spread_over_beams(Tensor& logits) {
  const Scratch<int64_t> samples(checked_multiply(rows(), beams_));
  for (int64_t row = 0; row < samples.size(); ++row) samples[row] = row / beams_;
  const auto spread = [&](Tensor& tensor) { tensor = taken(tensor, 0, samples.span(), op_->threads()); };
  for (Tensor* tensor : {&logits, &positions_, &mask_, &source_}) {
    if (tensor->rank() > 0) spread(*tensor);
  }
  std::ranges::for_each(contexts_, spread);
  reorder(samples.span());
}

void Generation::reorder(std::span<const int64_t> parents) {
  if (std::ranges::equal(parents, std::views::iota(int64_t{0}, rows()))) return;
  tokens_ = taken(tokens_, 0, parents, op_->threads());
  for (Tensor& cache : caches_) cache = taken(cache, model_->cache_row_axis(), parents, op_->threads());
}

void Generation::append(std::span<const int32_t> tokens) {
  compute::copy(Tensor(ElementType::Int32, {rows()}, tokens.data()), tokens_.selected(1, length_++), op_->threads());
}

}  // namespace ortolan::impl::cpu
