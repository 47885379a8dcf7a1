#pragma once

#include <optional>

#include "cpu/ml/post_transform.h"
#include "provider/kernel.h"

namespace ortolan::impl::cpu {

/// What most operators of ai.onnx.ml take.
inline constexpr TypeSet kFeatureTypes = kNativeFloats | kIndices;

/// A model that scores each row of a table by itself. A vector is one row.
/// A regressor gives the scores; a classifier gives a label for each row, and then the scores.
class Predictor : public Kernel {
 public:
  using Kernel::Kernel;

  void infer(Inference& op) const final;
  void execute(Execution& op) const final;

 protected:
  struct Signature {
    int64_t feature_count = 0;
    int64_t score_count = 0;
    /// The work in one row, for `parallel_for`.
    int64_t row_cost = 0;
    PostTransform transform = PostTransform::None;
    /// A classifier's vector of int64 or strings.
    std::optional<Tensor> labels;
    /// Rows may have further features, which go unread.
    bool takes_wider_rows = false;
    /// Rows of float64 reach `predict` as they are. All others arrive as float32.
    bool takes_float64 = false;
    /// Scores have the type of the rows, in place of float32.
    bool keeps_type = false;
  };

  /// Some rows and the room for their raw scores, as contiguous matrices.
  struct Block {
    Tensor rows;
    Tensor scores;
    /// For a classifier, the room for each row's position among the labels.
    int64_t* classes;
    const Threads* threads;
  };

  /// The constructor of a derived class calls this.
  void declare(Signature signature) { signature_ = std::move(signature); }

  virtual void predict(const Block& block) const = 0;

  /// For a classifier: gives each row the first class with the highest score.
  static void choose_highest(const Block& block);

 private:
  void run_block(const Execution& op, int64_t first, int64_t count) const;

  Signature signature_;
};

/// Reads a classifier's labels, of which there is at least one.
Tensor read_labels(NodeInfo& node, std::string_view integers_name);

}  // namespace ortolan::impl::cpu
