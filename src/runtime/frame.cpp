#include "runtime/frame.h"

#include <algorithm>
#include <chrono>

#include "base/check_cancelled.h"
#include "compute/copy/copy.h"
#include "memory/poison.h"
#include "memory/scratch.h"
#include "runtime/late_spelling.h"

namespace ortolan::impl::runtime {
namespace {

int64_t now_ns() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

/// Room to spare costs no memory until it is touched, and serves the slightly longer inputs that tend to follow.
size_t with_room_to_grow(size_t bytes) {
  constexpr size_t kMostRoom = size_t{16} << 20;
  return bytes + std::min(bytes / 4, kMostRoom);
}

/// Whether a value that is about to die has memory of this form, which nothing else can see.
bool is_spare(const Value& value, ElementType type, const Shape& shape) {
  return value.is_tensor() && value.is_sole_owner() && value.type() == type && type != ElementType::String &&
         value.tensor().is_contiguous() && value.tensor().shape() == shape;
}

/// Lists the shapes of `values`, and adds their size to `bytes`.
template <class Values>
std::string describe(const Values& values, int64_t& bytes) {
  std::vector<std::string> shapes;
  for (const Value* value : values) {
    if (value == nullptr) continue;
    shapes.push_back(to_string(Fact(*value)));
    if (value->is_tensor()) bytes += value->tensor().byte_size();
  }
  return join(shapes);
}

}  // namespace

Frame::Frame(const Plan& plan, const Threads& threads, int depth)
    : Host(threads), plan_(&plan), depth_(depth), registers_(plan.register_count), memory_(plan.buffer_count) {
  wiring_.reserve(plan.steps.size());
  for (const Step& step : plan.steps) {
    Wiring& wiring = wiring_.emplace_back();
    for (const Slot slot : step.inputs) wiring.inputs.push_back(find(slot));
    for (const Slot slot : step.outputs) {
      wiring.outputs.push_back(slot.kind == Slot::Kind::Absent ? nullptr : &registers_[slot.index]);
    }
    wiring.bodies.resize(step.spelling ? 1 : step.bodies.size());
  }
}

const Value* Frame::find(Slot slot) const {
  if (slot.kind == Slot::Kind::Absent) return nullptr;
  return slot.kind == Slot::Kind::Register ? &registers_[slot.index] : &plan_->constants[slot.index];
}

void Frame::set_argument(size_t index, const Value& value) {
  const Slot slot = plan_->arguments[index];
  if (slot.kind == Slot::Kind::Register) registers_[slot.index] = value;
}

void Frame::run(Call& call, std::span<Value> outputs) {
  call_ = &call;
  try {
    run_steps();
  } catch (...) {
    clear_registers();
    throw;
  }
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = *find(plan_->outputs[i]);
  clear_registers();
}

void Frame::clear_registers() {
  for (Value& value : registers_) value.reset();
}

void Frame::run_steps() {
  // Taking up an idle stack is an atomic exchange, which this spares each step.
  const Scratch<std::byte> keeps_the_stack(1);
  for (step_ = 0; step_ < wiring_.size(); ++step_) {
    const Step& step = plan_->steps[step_];
    const Wiring& wiring = wiring_[step_];
    check_cancelled();
    if (is_profiling()) {
      run_and_profile(step, wiring);
    } else {
      step.operation->run(wiring.inputs, wiring.outputs, *this);
    }
    for (const int dead : step.releases) registers_[dead].reset();
  }
}

void Frame::run_and_profile(const Step& step, const Wiring& wiring) {
  multiply_adds_ = 0;
  const int64_t start = now_ns() - call_->profiling_ns;
  step.operation->run(wiring.inputs, wiring.outputs, *this);
  const int64_t end = now_ns() - call_->profiling_ns;

  int64_t bytes = 0;
  std::string shapes = describe(wiring.inputs, bytes) + " -> ";
  const int64_t input_bytes = bytes;
  shapes += describe(wiring.outputs, bytes);
  if (step.operation->traits().looks_up) bytes = std::min(bytes, 2 * (bytes - input_bytes));
  const auto is_view = [&](const Value* output) {
    return output == nullptr || output->tensor().data() == wiring.inputs[0]->tensor().data();
  };
  if (step.operation->traits().views && std::ranges::any_of(wiring.outputs, is_view)) bytes = 0;
  call_->options.profile->push_back(
      {step.type, step.name, step.origins, std::move(shapes), start, end - start, multiply_adds_, bytes, depth_});
  call_->profiling_ns = now_ns() - end;
}

/// The caller's memory for a fresh value, if writing there now changes nothing that is still to be read.
const Tensor* Frame::usable_destination(const Placement& placement, ElementType type, const Shape& shape) const {
  if (depth_ > 0 || call_->destinations.empty() || placement.output < 0) return nullptr;
  if (call_->find_destination != nullptr) (*call_->find_destination)(placement, type, shape);
  const Value* destination = call_->destinations[placement.output];
  if (destination == nullptr || type == ElementType::String) return nullptr;
  const Tensor& tensor = destination->tensor();
  if (tensor.type() != type || !tensor.is_contiguous() || tensor.size() != element_count(shape)) return nullptr;
  const Tensor* updated = placement.updates ? &wiring_[step_].inputs[*placement.updates]->tensor() : nullptr;
  const bool updates =
      updated != nullptr && updated->data() == tensor.data() && updated->is_contiguous() && updated->shape() == shape;
  // It overlaps itself, and the feed that it updates.
  const auto is_in_the_way = [own = extent_of(tensor)](const Extent& other) { return other.overlaps(own); };
  const bool is_alone = std::ranges::count_if(call_->extents, is_in_the_way) == (updates ? 2 : 1);
  return is_alone ? &tensor : nullptr;
}

Tensor Frame::allocate(size_t output, ElementType type, const Shape& shape) {
  const auto bytes = static_cast<size_t>(checked_multiply(element_count(shape), element_size(type)));
  const Placement& placement = plan_->steps[step_].placements[output];
  if (placement.takes_over && is_spare(*wiring_[step_].inputs[*placement.takes_over], type, shape))
    return wiring_[step_].inputs[*placement.takes_over]->tensor();
  if (placement.buffer == Placement::kFresh || type == ElementType::String) {
    if (depth_ == 0) *call_->bytes += bytes;
    if (const Tensor* destination = usable_destination(placement, type, shape))
      return {type, shape, destination->data()};
    return Tensor::allocate(type, shape);
  }
  Memory& memory = memory_[placement.buffer];
  if (std::exchange(memory.call, call_->number) != call_->number) memory.largest_request = 0;
  if (bytes > memory.largest_request) *call_->bytes += bytes - std::exchange(memory.largest_request, bytes);
  if (memory.buffer.size() < bytes || memory.buffer.data() == nullptr) {
    memory.buffer = Buffer();
    memory.buffer = Buffer(with_room_to_grow(bytes), bytes);
  }
  memory.buffer.reuse(bytes);
  poison_beyond(memory.buffer.data(), bytes, placement.in_place ? bytes : memory.buffer.size());
  return {type, shape, memory.buffer.data()};
}

bool Frame::accepts_view(size_t output, const Tensor& view) const {
  const Placement::Views views = plan_->steps[step_].placements[output].views;
  return views == Placement::Views::Any || (views == Placement::Views::Contiguous && view.is_contiguous());
}

void Frame::run_body(size_t body, std::span<const Value> inputs, std::span<Value> outputs) {
  const Step& step = plan_->steps[step_];
  const Plan& plan = step.spelling ? step.spelling->plan_for(inputs, threads()) : step.bodies[body];
  if (inputs.size() + step.captures.size() != plan.arguments.size() || outputs.size() != plan.outputs.size()) {
    internal_error("a body was called with the wrong number of values");
  }
  std::unique_ptr<Frame>& frame = wiring_[step_].bodies[body];
  if (!frame || frame->plan_ != &plan) frame = std::make_unique<Frame>(plan, threads(), depth_ + 1);
  for (size_t i = 0; i < inputs.size(); ++i) frame->set_argument(i, inputs[i]);
  for (size_t i = 0; i < step.captures.size(); ++i) frame->set_argument(inputs.size() + i, *find(step.captures[i]));
  for (Value& output : outputs) output.reset();
  frame->run(*call_, outputs);
  for (Value& output : outputs) {
    const bool is_strided = output.is_tensor() && !output.tensor().is_contiguous();
    output = is_strided ? compute::clone(output.tensor(), threads()) : compute::owned(std::move(output), threads());
  }
}

}  // namespace ortolan::impl::runtime
