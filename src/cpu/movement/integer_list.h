#pragma once

#include <optional>
#include <string_view>

#include "provider/registry.h"

namespace ortolan::impl::cpu {

/// A list of integers, such as axes, that was an attribute until some opset made it an input.
class IntegerList {
 public:
  IntegerList(NodeInfo& node, std::string_view attribute, size_t input, int first_opset_with_input);
  IntegerList(const IntegerList&) = delete;
  IntegerList& operator=(const IntegerList&) = delete;

  bool is_given() const { return given_; }
  /// Throws unless the list is given.
  void require(std::string_view attribute) const;

  /// Of a list that is given; nothing if its length is unknown.
  std::optional<Integers> read(const Inference& op) const;
  /// Of a list that is given; perhaps strided.
  const Tensor& read(const Execution& op) const { return fact_.known ? attribute_.tensor() : op.input(input_); }

  /// For a list of axes: the axes in 0..rank-1, or the first `default_count` if the list is not given.
  std::optional<Axes> axes(const Inference& op, int rank, int64_t default_count) const;

 private:
  size_t input_;
  bool given_;
  Value attribute_;
  Fact fact_;
};

/// An input of any shape with a size for each axis of a result; nothing if their number is unknown. Throws on a
/// negative size.
std::optional<Dims> read_sizes(const Inference& op, size_t input);

}  // namespace ortolan::impl::cpu
