#include <algorithm>

#include "call.h"
#include "table.h"
#include "value.h"

struct OrtIoBinding {
  struct Bound {
    std::string name;
    /// For an output, none stands for new memory in every run.
    ortolan::Value value;
  };

  const OrtSession* session;
  std::vector<Bound> inputs;
  std::vector<Bound> outputs;
  /// One for each output. A run changes them, though ONNX Runtime declares its binding const.
  mutable std::vector<ortolan::Value> results;
};

namespace ortolan::library {
namespace {

using Bound = OrtIoBinding::Bound;

/// A name that is bound again keeps its place, which is the result.
size_t bind_name(std::vector<Bound>& list, std::string_view name, const Value& value) {
  const size_t place = std::ranges::find(list, name, &Bound::name) - list.begin();
  if (place == list.size()) list.push_back({std::string(name)});
  list[place].value = value;
  return place;
}

void bind_input(OrtIoBinding& binding, std::string_view name, const OrtValue& value) {
  binding.session->input_position(name);
  bind_name(binding.inputs, name, value.held);
}

/// As in ONNX Runtime, it is the run that checks the name.
void bind_output(OrtIoBinding& binding, std::string_view name, const Value& value) {
  const size_t place = bind_name(binding.outputs, name, value);
  binding.results.resize(binding.outputs.size());
  binding.results[place] = value;
}

void run(OrtSession& session, const OrtRunOptions* options, const OrtIoBinding& binding) {
  Call call(session, binding.outputs.size());
  for (const Bound& input : binding.inputs) call.feed(input.name, input.value);
  for (const Bound& output : binding.outputs) call.request(output.name, &output.value);
  binding.results = call.run(options);
}

size_t get_names(const OrtIoBinding& binding, OrtAllocator& allocator, char*& text, size_t*& lengths) {
  const std::vector<Bound>& outputs = binding.outputs;
  std::string names;
  Allocated<size_t> sizes = allocate<size_t>(allocator, outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    names += outputs[i].name;
    sizes[i] = outputs[i].name.size();
  }
  text = outputs.empty() ? nullptr : allocate_string(allocator, names);
  lengths = sizes.release();
  return outputs.size();
}

size_t get_values(const OrtIoBinding& binding, OrtAllocator& allocator, OrtValue**& values) {
  std::vector<std::unique_ptr<OrtValue>> copies;
  copies.reserve(binding.results.size());
  for (const Value& result : binding.results) copies.push_back(std::make_unique<OrtValue>(OrtValue{result}));
  values = allocate<OrtValue*>(allocator, copies.size()).release();
  std::ranges::transform(copies, values, [](std::unique_ptr<OrtValue>& copy) { return copy.release(); });
  return copies.size();
}

}  // namespace

void define_bindings(Table& table) {
  table.define<&OrtApi::CreateIoBinding>([](OrtSession& session) { return new OrtIoBinding{&session}; });
  table.define<&OrtApi::ReleaseIoBinding>(destroy<OrtIoBinding>);
  table.define<&OrtApi::BindInput>(bind_input);
  table.define<&OrtApi::BindOutput>([](OrtIoBinding& binding, std::string_view name, const OrtValue& value) {
    bind_output(binding, name, value.held);
  });
  table.define<&OrtApi::BindOutputToDevice>(
      [](OrtIoBinding& binding, std::string_view name, const OrtMemoryInfo& memory) {
        check_on_cpu(memory);
        bind_output(binding, name, Value());
      });
  table.define<&OrtApi::ClearBoundInputs>([](OrtIoBinding& binding) { binding.inputs.clear(); });
  table.define<&OrtApi::ClearBoundOutputs>([](OrtIoBinding& binding) {
    binding.outputs.clear();
    binding.results.clear();
  });
  table.define<&OrtApi::RunWithBinding>(run);
  table.define<&OrtApi::GetBoundOutputNames>(get_names);
  table.define<&OrtApi::GetBoundOutputValues>(get_values);
  table.accept<&OrtApi::SynchronizeBoundInputs, &OrtApi::SynchronizeBoundOutputs>();
}

}  // namespace ortolan::library
