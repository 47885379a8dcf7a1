#pragma once

#include <optional>
#include <string>
#include <vector>

#include "provider/kernel.h"
#include "provider/node_info.h"

namespace ortolan::impl::cpu {

/// The bodies of a search operator, and what each of their inputs stands for. ONNX Runtime fixes their order:
///
///     GPT      decoder  tokens, positions, mask, caches...
///     T5       encoder  source, mask, [tokens]
///              decoder  tokens, [source], mask, [hidden states], caches..., cross-attention's keys and values...
///     Whisper  encoder  source, tokens
///              decoder  tokens, [hidden states], caches..., cross-attention's keys and values...
///
/// A decoder gives logits and the next caches. An encoder gives cross-attention's keys and values; if it also decodes
/// the prompt, logits, hidden states and caches come before those. A decoder whose caches are buffers of a fixed size
/// then takes how much of them is filled, and perhaps a beam width and a cache indirection.
struct LanguageModel {
  /// By the values of the attribute `model_type`.
  enum class Family : uint8_t { Gpt, T5, Whisper };

  enum class Role : uint8_t {
    /// Those that the caches do not cover yet.
    NewTokens,
    AllTokens,
    Positions,
    TokenMask,
    /// What the encoder reads: token ids, or audio features.
    Source,
    SourceMask,
    /// A result of the encoder that stays as it is.
    Context,
    Cache,
    CacheLength,
    BeamWidth,
    CacheIndirection,
  };

  struct Input {
    std::string name;
    Role role;
    /// What holds in every step.
    Fact fact;
  };

  struct Body {
    std::string name;
    size_t index;
    std::vector<Input> inputs;
    size_t output_count;

    std::vector<const Input*> inputs_for(Role role) const;
  };

  LanguageModel(NodeInfo& node, Family usual_family);

  /// While compiling, tells the bodies what they will be given.
  void infer_bodies(const Inference& op) const;

  /// The decoder for the first step.
  const Body& prompt_decoder() const { return initial_decoder ? *initial_decoder : decoder; }
  size_t cache_count() const { return decoder.output_count - 1; }
  bool encoder_decodes_prompt() const { return encoder && encoder->output_count > cache_count(); }
  /// The axis of a cache that has a row for each sequence. GPT stacks keys and values before it.
  int cache_row_axis() const { return family == Family::Gpt ? 1 : 0; }

  Family family;
  std::optional<Body> encoder;
  std::optional<Body> initial_decoder;
  Body decoder;
  /// The length of the logits' last axis, and how many of those stand for tokens.
  int64_t logit_count;
  int64_t vocabulary;
};

}  // namespace ortolan::impl::cpu
