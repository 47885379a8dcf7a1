#pragma once

#include <memory>
#include <span>
#include <vector>

#include "memory/buffer.h"
#include "runtime/destinations.h"
#include "runtime/plan.h"
#include "runtime/session.h"

namespace ortolan::impl::runtime {

/// What one call shares with the bodies that it runs.
struct Call {
  std::span<const int64_t> symbols;
  RunOptions options;
  /// Empty, or for each of the main plan's outputs the caller's memory or null.
  std::span<const Value* const> destinations;
  /// Where the feeds and the destinations lie, if there are any of the latter.
  std::span<const Extent> extents;
  /// Tells the calls of one frame apart.
  uint64_t number = 0;
  /// Counts the memory that the call needs: for buffers, and for its outputs.
  size_t* bytes = nullptr;
  /// If set, may fill in an output's entry of `destinations`, on hearing of the value that will hold its elements.
  const FunctionRef<void(const Placement&, ElementType, const Shape&)>* find_destination = nullptr;
  /// What the profiler has spent on its own notes, which its clock leaves out.
  int64_t profiling_ns = 0;
};

/// The registers and buffers on which one call at a time runs a plan. It is kept for later calls, which then allocate
/// nothing but their outputs.
class Frame final : private Host {
 public:
  Frame(const Plan& plan, const Threads& threads, int depth = 0);

  /// Sets one of the plan's arguments, which is borrowed until `run` ends.
  void set_argument(size_t index, const Value& value);
  /// The outputs may be strided, and may share memory with arguments, constants and each other.
  void run(Call& call, std::span<Value> outputs);

 private:
  struct Memory {
    Buffer buffer;
    /// The most that the last call to use it asked for, and that call's number.
    size_t largest_request = 0;
    uint64_t call = 0;
  };

  /// A step's share of the frame.
  struct Wiring {
    std::vector<const Value*> inputs;
    std::vector<Value*> outputs;
    std::vector<std::unique_ptr<Frame>> bodies;
  };

  Tensor allocate(size_t output, ElementType type, const Shape& shape) override;
  bool accepts_view(size_t output, const Tensor& view) const override;
  void run_body(size_t body, std::span<const Value> inputs, std::span<Value> outputs) override;
  std::span<const int64_t> symbols() const override { return call_->symbols; }
  bool is_profiling() const override { return call_->options.profile != nullptr; }
  void count_multiply_adds(int64_t count) override { multiply_adds_ += count; }

  const Value* find(Slot slot) const;
  const Tensor* usable_destination(const Placement& placement, ElementType type, const Shape& shape) const;
  void run_steps();
  void run_and_profile(const Step& step, const Wiring& wiring);
  void clear_registers();

  const Plan* plan_;
  int depth_;
  std::vector<Value> registers_;
  std::vector<Memory> memory_;
  std::vector<Wiring> wiring_;
  Call* call_ = nullptr;
  size_t step_ = 0;
  int64_t multiply_adds_ = 0;
};

}  // namespace ortolan::impl::runtime
