#include "cpu/search/language_model.h"

#include <algorithm>
#include <utility>

#include "ir/graph.h"

namespace ortolan::impl::cpu {
namespace {

using Family = LanguageModel::Family;
using Role = LanguageModel::Role;

/// A negative axis counts from the end.
Dim declared_size(const ir::DeclaredType& type, int64_t axis) {
  const int64_t rank = type.dims ? std::ssize(*type.dims) : 0;
  if (axis < -rank || axis >= rank) return Dim::unknown();
  const std::optional<int64_t> size = (*type.dims)[axis < 0 ? axis + rank : axis].size;
  return size ? Dim(*size) : Dim::unknown();
}

/// Gives the inputs of one body their roles, from the first to the last. Of the sizes that they declare, it trusts only
/// those of the model's layers: ONNX Runtime checks none, so exporters get away with any for batches and lengths.
class BodyReader {
 public:
  BodyReader(NodeInfo& node, const char* name) : info_(node.body(name)) {
    // A copy, so that the node's attributes do not count as read.
    graph_ = NodeInfo(node).read_whole().bodies[info_.index].graph.get();
    body_ = {name, info_.index, {}, info_.declared_outputs.size()};
    if (body_.output_count < 2) fail_layout("it gives no keys and values");
  }

  size_t output_count() const { return body_.output_count; }
  bool is_at_end() const { return position() == info_.input_count; }
  bool is_at(std::string_view name) const { return !is_at_end() && graph_->inputs()[position()]->name == name; }
  bool declares_one_token() const { return declared_size(declared(), 1).is(1); }

  void add_integers(Role role, const Dims& dims = {Dim::unknown(), Dim::unknown()}) {
    add(role, {ElementType::Int32, dims});
  }

  /// `fixed_axes` have the sizes that the input declares.
  void add_floats(Role role, int rank, std::initializer_list<int> fixed_axes) {
    if (!kFloats.contains(declared().element)) fail_layout(format("input {} is not declared as floats", position()));
    Fact fact(declared().element, Dims::filled(rank, Dim::unknown()));
    for (const int axis : fixed_axes) fact.dims[axis] = declared_size(declared(), axis);
    add(role, fact);
  }

  void add_buffer_inputs() {
    if (is_at_end()) return;
    add_integers(Role::CacheLength, {1});
    if (is_at_end()) return;
    add_integers(Role::BeamWidth, {1});
    add_integers(Role::CacheIndirection, {Dim::unknown(), 1, Dim::unknown()});
  }

  LanguageModel::Body finish() {
    if (!is_at_end()) fail_layout("it has too many inputs");
    return std::move(body_);
  }

  [[noreturn]] void fail_layout(std::string_view why) const {
    invalid_graph(
        "its {}, with {} inputs and {} outputs, does not suit its model_type: {}. Export the model with ONNX Runtime's "
        "convert_generation.",
        body_.name, info_.input_count, body_.output_count, why);
  }

 private:
  size_t position() const { return body_.inputs.size(); }

  const ir::DeclaredType& declared() const {
    if (is_at_end() || position() >= graph_->declared_inputs.size()) fail_layout("it has too few inputs");
    return graph_->declared_inputs[position()];
  }

  void add(Role role, const Fact& fact) {
    if (declared().element != fact.type) fail_layout(format("input {} is not declared as {}", position(), fact.type));
    body_.inputs.push_back({graph_->inputs()[position()]->name, role, fact});
  }

  BodyInfo info_;
  const ir::Graph* graph_;
  LanguageModel::Body body_;
};

/// `length` is the number of tokens in a step.
LanguageModel::Body read_gpt_decoder(BodyReader body, Dim length) {
  body.add_integers(Role::NewTokens, {Dim::unknown(), length});
  body.add_integers(Role::Positions, {Dim::unknown(), length});
  body.add_integers(Role::TokenMask);
  for (size_t i = 1; i < body.output_count(); ++i) body.add_floats(Role::Cache, 5, {0, 2, 4});
  body.add_buffer_inputs();
  return body.finish();
}

LanguageModel::Body read_encoder(BodyReader body, Family family) {
  if (family == Family::Whisper) {
    body.add_floats(Role::Source, 3, {1});
  } else {
    body.add_integers(Role::Source);
    body.add_integers(Role::SourceMask);
  }
  if (!body.is_at_end()) body.add_integers(Role::AllTokens);
  return body.finish();
}

LanguageModel::Body read_decoder_after_encoder(BodyReader body, Family family) {
  if (body.declares_one_token()) {
    body.add_integers(Role::NewTokens, {Dim::unknown(), 1});
  } else {
    body.add_integers(Role::AllTokens);
  }
  if (family == Family::T5) {
    if (body.is_at("encoder_input_ids")) body.add_integers(Role::Source);
    body.add_integers(Role::SourceMask);
  }
  if (body.is_at("encoder_hidden_states")) body.add_floats(Role::Context, 3, {2});
  for (const Role role : {Role::Cache, Role::Context}) {
    for (size_t i = 1; i < body.output_count(); ++i) body.add_floats(role, 4, {1, 3});
  }
  body.add_buffer_inputs();
  return body.finish();
}

Family read_family(NodeInfo& node, Family usual) {
  const int64_t type = node.integer("model_type", static_cast<int64_t>(usual));
  if (type < 0 || type > 2) invalid_graph("model_type is {}. It must be 0 (GPT), 1 (T5) or 2 (Whisper).", type);
  return static_cast<Family>(type);
}

void check_bodies_agree(const LanguageModel& model) {
  const size_t caches = model.cache_count();
  const bool takes_hidden_states = model.decoder.inputs_for(Role::Context).size() > caches;
  const LanguageModel::Body& first = model.encoder ? *model.encoder : model.prompt_decoder();
  size_t needed = model.decoder.output_count;
  if (model.encoder) needed = takes_hidden_states || model.encoder_decodes_prompt() ? 2 + 2 * caches : caches;
  if (first.output_count == needed) return;
  invalid_graph("its {} has {} outputs, but its decoder needs {}. Export both from the same model.", first.name,
                first.output_count, needed);
}

}  // namespace

std::vector<const LanguageModel::Input*> LanguageModel::Body::inputs_for(Role role) const {
  std::vector<const Input*> found;
  for (const Input& input : inputs) {
    if (input.role == role) found.push_back(&input);
  }
  return found;
}

LanguageModel::LanguageModel(NodeInfo& node, Family usual_family) : family(read_family(node, usual_family)) {
  if (family == Family::Gpt) {
    if (node.has("init_decoder")) initial_decoder = read_gpt_decoder({node, "init_decoder"}, Dim::unknown());
    decoder = read_gpt_decoder({node, "decoder"}, initial_decoder ? Dim(1) : Dim::unknown());
  } else {
    encoder = read_encoder({node, "encoder"}, family);
    decoder = read_decoder_after_encoder({node, "decoder"}, family);
  }
  check_bodies_agree(*this);

  const Dim logits = declared_size(node.body("decoder").declared_outputs[0], -1);
  if (!known_at_most(1, logits) || !known_at_most(logits, INT32_MAX)) {
    invalid_graph("its decoder declares {} logits for each token. Declare the size of the vocabulary there.", logits);
  }
  logit_count = logits.value();
  const int64_t asked = node.integer("vocab_size", 0);
  vocabulary = asked > 0 ? asked : logit_count;
  if (vocabulary > logit_count) {
    invalid_graph("vocab_size is {}, but its decoder gives {} logits. Leave it out.", vocabulary, logit_count);
  }
}

void LanguageModel::infer_bodies(const Inference& op) const {
  const auto infer = [&](const Body& body) {
    std::vector<Fact> facts(body.inputs.size());
    std::ranges::transform(body.inputs, facts.begin(), &Input::fact);
    op.infer_body(body.index, facts);
  };
  if (encoder) infer(*encoder);
  if (initial_decoder) infer(*initial_decoder);
  infer(decoder);
}

}  // namespace ortolan::impl::cpu
