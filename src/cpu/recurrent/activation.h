#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compute/elementwise/program.h"
#include "provider/node_info.h"

namespace ortolan::impl::cpu {

/// The function of one gate of a recurrent layer.
class Activation {
 public:
  /// Reads the attributes: for each direction, as many activations as there are `defaults`.
  static std::vector<Activation> read(NodeInfo& node, std::span<const std::string_view> defaults, int64_t directions);

  std::string_view name() const { return name_; }

  /// In place, for float or double.
  template <class T>
  void apply(T* x, int64_t count) const;

 private:
  using Function = double (*)(double x, double alpha, double beta);

  std::string_view name_;
  Function function_ = nullptr;
  float alpha_ = 0;
  float beta_ = 0;
  /// The same function on vectors of float32, if there is an opcode for it.
  compute::Program program_;
};

}  // namespace ortolan::impl::cpu
