// A program written for ONNX Runtime and linked with it. It prints what it sees, so that two libraries can be compared.
// usage: client SCENARIO, in a folder with the models of test_client.py

#define ORT_API_MANUAL_INIT
#include <dlfcn.h>
#include <onnxruntime_cxx_api.h>
#include <onnxruntime_entries.h>

#include <atomic>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <functional>
#include <iostream>
#include <iterator>
#include <map>
#include <set>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "library/later_api.h"

// From cpu_provider_factory.h, whose folder differs between distributions.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* options, int use_arena) noexcept;

namespace {

using Shape = std::vector<int64_t>;
using Values = std::vector<Ort::Value>;
using Names = std::vector<const char*>;

/// That of the library which CLIENT_LIBRARY names, or else of the one that the loader has found.
const OrtApiBase* api_base() {
  const char* path = std::getenv("CLIENT_LIBRARY");
  if (path == nullptr) return OrtGetApiBase();
  return reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(dlopen(path, RTLD_NOW), "OrtGetApiBase"))();
}

Ort::Env& env() {
  static Ort::Env env(ORT_LOGGING_LEVEL_FATAL, "client");
  return env;
}

Ort::Session load(const char* path, const Ort::SessionOptions& options = {}) { return {env(), path, options}; }
Ort::MemoryInfo cpu() { return Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault); }
OrtAllocator* heap() { return Ort::AllocatorWithDefaultOptions(); }

template <class... Parts>
void say(const Parts&... parts) {
  ((std::cout << parts << ' '), ...) << '\n';
}

template <class Range>
std::string list(const Range& items) {
  std::ostringstream text;
  for (const auto& item : items) text << item << ',';
  return '[' + text.str() + ']';
}

/// Messages differ between the libraries, so they go to stderr.
void attempt(const char* what, const std::function<void()>& action) {
  try {
    action();
    say(what, "succeeds");
  } catch (const Ort::Exception& error) {
    say(what, "fails with code", error.GetOrtErrorCode());
    std::cerr << error.what() << '\n';
  }
}

template <class T>
Ort::Value tensor(const std::vector<T>& elements, const Shape& shape, OrtAllocator* allocator = heap()) {
  Ort::Value value = Ort::Value::CreateTensor<T>(allocator, shape.data(), shape.size());
  std::copy(elements.begin(), elements.end(), value.GetTensorMutableData<T>());
  return value;
}

Ort::Value view(std::vector<float>& elements, const Shape& shape) {
  return Ort::Value::CreateTensor(cpu(), elements.data(), elements.size(), shape.data(), shape.size());
}

Ort::Value strings(const Names& texts) {
  const int64_t count = std::ssize(texts);
  Ort::Value value = Ort::Value::CreateTensor(heap(), &count, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  value.FillStringTensor(texts.data(), texts.size());
  return value;
}

template <class... Each>
Values values(Each... each) {
  Values result;
  (result.push_back(std::move(each)), ...);
  return result;
}

std::string describe(const Ort::TypeInfo& type) {
  switch (type.GetONNXType()) {
    case ONNX_TYPE_TENSOR: {
      const auto info = type.GetTensorTypeAndShapeInfo();
      return std::to_string(info.GetElementType()) + list(info.GetShape()) + list(info.GetSymbolicDimensions());
    }
    case ONNX_TYPE_SEQUENCE: return "sequence " + describe(type.GetSequenceTypeInfo().GetSequenceElementType());
    case ONNX_TYPE_OPTIONAL: return "optional " + describe(type.GetOptionalTypeInfo().GetOptionalElementType());
    case ONNX_TYPE_MAP:
      return "map " + std::to_string(type.GetMapTypeInfo().GetMapKeyType()) + " " +
             describe(type.GetMapTypeInfo().GetMapValueType());
    default: return "unknown";
  }
}

std::string show(const Ort::Value& value) {
  if (!value.HasValue()) return "none";
  std::vector<std::string> parts;
  if (!value.IsTensor()) {
    for (size_t i = 0; i < value.GetCount(); ++i) parts.push_back(show(value.GetValue(static_cast<int>(i), heap())));
    return describe(value.GetTypeInfo()) + list(parts);
  }
  const auto info = value.GetTensorTypeAndShapeInfo();
  for (size_t i = 0; i < info.GetElementCount(); ++i) {
    switch (info.GetElementType()) {
      case ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING: parts.push_back(value.GetStringTensorElement(i)); break;
      case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64:
        parts.push_back(std::to_string(value.GetTensorData<int64_t>()[i]));
        break;
      default: parts.push_back(std::to_string(value.GetTensorData<float>()[i]));
    }
  }
  return describe(value.GetTypeInfo()) + list(parts);
}

void run(Ort::Session& session, const Names& inputs, const Values& fed, const Names& outputs,
         const Ort::RunOptions& options = {}) {
  for (const Ort::Value& result :
       session.Run(options, inputs.data(), fed.data(), fed.size(), outputs.data(), outputs.size())) {
    say(show(result));
  }
}

Values sample() { return values(tensor<float>({1, 2, 3, 4}, {2, 2})); }

void say_ports(const Ort::Session& session) {
  for (size_t i = 0; i < session.GetInputCount(); ++i) {
    say("input", session.GetInputNames()[i], describe(session.GetInputTypeInfo(i)));
  }
  for (size_t i = 0; i < session.GetOverridableInitializerCount(); ++i) {
    say("default", session.GetOverridableInitializerNames()[i], describe(session.GetOverridableInitializerTypeInfo(i)));
  }
  for (size_t i = 0; i < session.GetOutputCount(); ++i) {
    say("output", session.GetOutputNames()[i], describe(session.GetOutputTypeInfo(i)));
  }
}

void types() {
  for (const char* path : {"affine.onnx", "containers.onnx", "text.onnx"}) say_ports(load(path));
  Ort::SessionOptions options;
  options.AddFreeDimensionOverrideByName("batch", 7);
  say_ports(load("affine.onnx", options));
  const Ort::TypeInfo type = load("affine.onnx").GetInputTypeInfo(0);
  say(type.GetTensorTypeAndShapeInfo().HasShape());
}

void metadata() {
  const Ort::ModelMetadata model = load("affine.onnx").GetModelMetadata();
  say(model.GetProducerNameAllocated(heap()).get(), model.GetGraphNameAllocated(heap()).get(),
      model.GetDomainAllocated(heap()).get(), model.GetDescriptionAllocated(heap()).get(),
      model.GetGraphDescriptionAllocated(heap()).get(), model.GetVersion());
  std::set<std::string> keys;
  for (const auto& key : model.GetCustomMetadataMapKeysAllocated(heap())) keys.insert(key.get());
  for (const auto& key : keys) say(key, model.LookupCustomMetadataMapAllocated(key.c_str(), heap()).get());
  say(model.LookupCustomMetadataMapAllocated("absent", heap()) == nullptr);
  say(load("text.onnx").GetModelMetadata().GetCustomMetadataMapKeysAllocated(heap()).size());
}

void tensors() {
  std::ifstream file("affine.onnx", std::ios::binary);
  std::string bytes(std::istreambuf_iterator<char>(file), {});
  Ort::Session session(env(), bytes.data(), bytes.size(), Ort::SessionOptions());
  bytes.assign(bytes.size(), '\0');
  run(session, {"x"}, sample(), {"shape", "y"});
  run(session, {"x"}, values(tensor<float>({}, {0, 2})), {"y"});
  run(session, {"bias", "x"}, values(tensor<float>({-1, -2}, {2}), tensor<float>({5, 6}, {1, 2})), {"y"});

  std::vector<float> memory(4);
  Values outputs = values(view(memory, {2, 2}), Ort::Value(nullptr));
  session.Run({}, Names{"x"}.data(), sample().data(), 1, Names{"y", "shape"}.data(), outputs.data(), 2);
  say(list(memory), show(outputs[1]), outputs[0].At<float>({1, 0}), outputs[0].GetTensorSizeInBytes());
  say(outputs[0].GetTensorMemoryInfo() == cpu(), outputs[1].GetTensorMemoryInfo().GetAllocatorName());
}

void text() {
  Ort::Session session = load("text.onnx");
  Values words = values(strings({"a", "", "c"}));
  words[0].FillStringTensorElement("größer than a short string", 0);
  std::copy_n("xy", 2, words[0].GetResizedStringTensorElementBuffer(2, 2));
  std::string all(words[0].GetStringTensorDataLength(), ' ');
  std::vector<size_t> offsets(3);
  words[0].GetStringTensorContent(all.data(), all.size(), offsets.data(), offsets.size());
  say(all, list(offsets));
  run(session, {"words"}, words, {"twice"});
  attempt("a short buffer", [&] { words[0].GetStringTensorContent(all.data(), 1, offsets.data(), 3); });
  attempt("a string past the end", [&] { words[0].GetStringTensorElement(3); });
}

void containers() {
  Ort::Session session = load("containers.onnx");
  Values fed =
      values(Ort::Value::CreateSequence(values(tensor<float>({1, 2, 3}, {1, 3}), tensor<float>({4, 5, 6}, {1, 3}))),
             Ort::Value::CreateMap(strings({"b", "a", "b"}), tensor<float>({2, 1, 9}, {3})));
  say(show(fed[0]), show(fed[1]));
  fed[0].GetValue(0, heap()).At<float>({0, 0}) = 99;
  run(session, {"rows", "counts"}, fed, {"longer", "scores", "vector", "same"});
  fed.push_back(tensor<float>({8}, {1}));
  run(session, {"rows", "counts", "maybe"}, fed, {"same"});
  attempt("a third part of a map", [&] { fed[1].GetValue(2, heap()); });
  attempt("the parts of a tensor", [&] { fed[2].GetCount(); });
}

void binding() {
  Ort::Session session = load("affine.onnx");
  Ort::IoBinding binding(session);
  std::vector<float> memory(4);
  say(binding.GetOutputNames().size(), binding.GetOutputValues().size());
  binding.BindInput("x", sample()[0]);
  binding.BindOutput("shape", cpu());
  binding.BindOutput("y", cpu());
  binding.BindOutput("y", view(memory, {2, 2}));
  binding.SynchronizeInputs();
  session.Run({}, binding);
  const Values results = binding.GetOutputValues();
  const std::vector<std::string> names = binding.GetOutputNames();
  binding.ClearBoundOutputs();
  say(list(names), list(memory), show(results[0]), results[1].GetTensorData<float>() == memory.data());
  attempt("no outputs", [&] { session.Run({}, binding); });
  binding.BindOutput("absent", cpu());
  attempt("an unknown output", [&] { session.Run({}, binding); });
}

/// A decoder's past and present lie in one buffer.
void cache() {
  Ort::Session session = load("decoder.onnx");
  std::vector<float> keys(3 * 8);
  std::vector<float> cached(3 * 8);
  Ort::IoBinding binding(session);
  binding.BindOutput("y", cpu());
  for (auto [past, present, memory] : {std::tuple("keys", "new_keys", &keys), {"values", "new_values", &cached}}) {
    binding.BindInput(past, view(*memory, {1, 1, 3, 8}));
    binding.BindOutput(present, view(*memory, {1, 1, 3, 8}));
  }
  for (const int step : {0, 1}) {
    binding.BindInput("x", tensor(std::vector(8, 1.0F + static_cast<float>(step)), {1, 1, 8}));
    binding.BindInput("last", tensor<int32_t>({step}, {1}));
    binding.BindInput("total", tensor<int32_t>({step + 1}, {}));
    session.Run({}, binding);
    say(std::lround(1000 * binding.GetOutputValues()[0].At<float>({0, 0, 0})), list(keys), list(cached));
  }
}

void allocators() {
  static int live = 0;
  OrtAllocator counting{.version = ORT_API_VERSION,
                        .Alloc = [](OrtAllocator*, size_t size) { return ++live, std::malloc(size); },
                        .Free = [](OrtAllocator*, void* block) { --live, std::free(block); },
                        .Info = [](const OrtAllocator*) { return heap()->Info(heap()); }};
  Ort::Session session = load("affine.onnx");
  {
    Ort::IoBinding binding(session);
    binding.BindInput("x", tensor<float>({1, 2}, {1, 2}, &counting));
    const auto name = session.GetInputNameAllocated(0, &counting);
    const int64_t size = 2;
    const auto adopted = Ort::Value::CreateTensor(&counting, counting.Alloc(&counting, 8), 8, &size, 1,
                                                  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
    say(live, name.get(), adopted.GetTensorSizeInBytes());
  }
  say(live);
  env().CreateAndRegisterAllocator(cpu(), Ort::ArenaCfg(0, -1, -1, -1));
  Ort::Allocator own(session, cpu());
  say(own.GetAllocation(100).size(), own.GetInfo().GetAllocatorName(), own.GetInfo().GetDeviceType());
}

void options() {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1).SetInterOpNumThreads(2).SetExecutionMode(ORT_PARALLEL).DisableCpuMemArena();
  options.SetGraphOptimizationLevel(ORT_DISABLE_ALL).SetLogId("id").AppendExecutionProvider_CPU(1);
  options.AddConfigEntry("session.intra_op.allow_spinning", "0").EnableProfiling("profile");
  const Ort::SessionOptions copy = options.Clone();
  say(copy.GetConfigEntry("session.intra_op.allow_spinning"), copy.HasConfigEntry("absent"));
  say(Ort::GetAvailableProviders().back());

  Ort::Session session = load("affine.onnx", copy);
  Ort::RunOptions run_options;
  run_options.SetRunTag("tag").AddConfigEntry("key", "value").SetTerminate();
  say(run_options.GetRunTag(), run_options.GetConfigEntry("key"), run_options.GetRunLogSeverityLevel());
  attempt("a terminated run", [&] { run(session, {"x"}, sample(), {"y"}, run_options); });
  run(session, {"x"}, sample(), {"y"}, run_options.UnsetTerminate());
  say(std::ifstream(session.EndProfilingAllocated(heap()).get()).get() == '[', session.GetProfilingStartTimeNs() > 0);
}

void asynchronous() {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(2);
  Ort::Session session = load("affine.onnx", options);
  const Values fed = sample();
  const char* input = "x";
  for (const char* output : {"y", "absent"}) {
    Ort::Value result(nullptr);
    std::atomic<bool> done = false;
    const auto callback = [](void* flag, OrtValue**, size_t count, OrtStatus* raw) {
      const Ort::Status status(raw);
      say(count, status.IsOK() ? ORT_OK : status.GetErrorCode());
      *static_cast<std::atomic<bool>*>(flag) = true;
    };
    session.RunAsync(Ort::RunOptions(nullptr), &input, fed.data(), 1, &output, &result, 1, callback, &done);
    while (!done) std::this_thread::yield();
    say(result == nullptr ? "no result" : show(result));
  }
}

void errors() {
  Ort::Session session = load("affine.onnx");
  std::vector<float> memory(2);
  attempt("no file", [] { load("absent.onnx"); });
  attempt("no model", [] { Ort::Session(env(), "text", 4, Ort::SessionOptions()); });
  attempt("an unknown input", [&] { run(session, {"z"}, sample(), {"y"}); });
  attempt("an unknown output", [&] { run(session, {"x"}, sample(), {"z"}); });
  attempt("a wrong type", [&] { run(session, {"x"}, values(tensor<int64_t>({1, 2}, {1, 2})), {"y"}); });
  attempt("a wrong shape", [&] { run(session, {"x"}, values(tensor<float>({1}, {1, 1})), {"y"}); });
  attempt("a null input", [&] { run(session, {"x"}, values(Ort::Value(nullptr)), {"y"}); });
  attempt("an input past the end", [&] { session.GetInputTypeInfo(1); });
  attempt("a short buffer", [&] { view(memory, {3}); });
  attempt("a negative size", [&] { view(memory, {-1, 2}); });
  attempt("an element past the end", [&] { view(memory, {2}).At<float>({2}); });
  attempt("an unknown provider", [] { Ort::SessionOptions().AppendExecutionProvider("Abacus"); });
  attempt("an unknown entry", [] { Ort::SessionOptions().GetConfigEntry("absent"); });
  run(session, {"x"}, sample(), {"y"});
}

void custom() {
  attempt("no library", [] { Ort::SessionOptions().RegisterCustomOpsLibrary("absent.so"); });
  Ort::SessionOptions options;
  options.RegisterCustomOpsLibrary("./operators.so");
  Ort::Session session = load("custom.onnx", options);
  run(session, {"x"}, sample(), {"y", "integers", "zeros", "text"});
  run(session, {"x"}, sample(), {"text"});
}

void weights() {
  std::vector<float> own = {5, 6, 7, 8};
  const Values given = values(view(own, {2, 2}));
  Ort::SessionOptions shared;
  shared.AddInitializer("w", given[0]);
  attempt("a second value", [&] { shared.AddInitializer("w", given[0]); });
  Ort::SessionOptions by_name;
  by_name.AddExternalInitializers({"w"}, given);
  Ort::SessionOptions by_file;
  by_file.AddExternalInitializersFromFilesInMemory({"./absent.bin"}, {reinterpret_cast<char*>(own.data())}, {16});
  for (auto [path, options] :
       {std::pair("affine.onnx", &shared), {"hollow.onnx", &by_name}, {"hollow.onnx", &by_file}}) {
    options->SetOptimizedModelFilePath("saved.onnx");
    Ort::Session session = load(path, *options);
    run(session, {"x"}, sample(), {"y"});
  }
  Ort::Session saved = load("saved.onnx");
  run(saved, {"x"}, sample(), {"y"});
}

void unaligned() {
  alignas(8) char memory[40] = {};
  const Shape shape{2, 2};
  const auto at = [&](int offset) {
    return Ort::Value::CreateTensor(cpu(), memory + offset, 16, shape.data(), 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  };
  Ort::Session session = load("affine.onnx");
  Ort::IoBinding binding(session);
  binding.BindInput("x", at(1));
  binding.BindOutput("y", at(19));
  for (std::vector<float> numbers : {std::vector<float>{1, 2, 3, 4}, {4, 3, 2, 1}}) {
    std::memcpy(memory + 1, numbers.data(), 16);
    session.Run({}, binding);
    std::memcpy(numbers.data(), memory + 19, 16);
    say(list(numbers), binding.GetOutputValues()[0].GetTensorRawData() == memory + 19);
  }
}

void devices() {
  const std::vector<Ort::ConstEpDevice> all = env().GetEpDevices();
  for (const Ort::ConstEpDevice& device : all) say(device.EpName(), device.Device().Type());
  Ort::SessionOptions options;
  attempt("no device", [&] { options.AppendExecutionProvider_V2(env(), {}, Ort::KeyValuePairs()); });
  options.AppendExecutionProvider_V2(env(), all, Ort::KeyValuePairs());
  const Ort::Session session = load("affine.onnx", options);
  say(session.GetOpset(""), session.GetOpset("ai.onnx.ml"));
  attempt("an unknown domain", [&] { session.GetOpset("absent"); });
}

void cancelling() {
  Ort::SessionOptions options;
  options.SetLoadCancellationFlag(true);
  attempt("a cancelled load", [&] { load("affine.onnx", options); });
  options.SetLoadCancellationFlag(false);
  attempt("the next", [&] { load("affine.onnx", options); });
}

/// ONNX Runtime takes only tensors as inputs and outputs.
template <bool WithContainers>
void building() {
  const auto floats = [](const Shape& shape, const std::vector<std::string>& names) {
    const Ort::TensorTypeAndShapeInfo info(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, shape, &names);
    return Ort::TypeInfo::CreateTensorInfo(info.GetConst());
  };
  const Ort::TypeInfo matrix = floats({-1, 2}, {"rows", ""});
  const Ort::TypeInfo map =
      Ort::TypeInfo::CreateMapTypeInfo(ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING, floats({}, {}).GetConst());
  std::vector<Ort::ValueInfo> inputs;
  inputs.emplace_back("x", matrix.GetConst());
  if (WithContainers) inputs.emplace_back("maybe", Ort::TypeInfo::CreateOptionalTypeInfo(matrix.GetConst()).GetConst());
  std::vector<Ort::ValueInfo> outputs;
  const char* result = WithContainers ? "scores" : "scaled";
  outputs.emplace_back(
      result,
      (WithContainers ? Ort::TypeInfo::CreateSequenceTypeInfo(map.GetConst()) : floats({2, 2}, {"", ""})).GetConst());
  say(inputs[0].GetName());
  Ort::Graph graph;
  graph.SetInputs(inputs);
  graph.SetOutputs(outputs);
  Ort::Value weight = tensor<float>({1, 2, 3, 4}, {2, 2});
  graph.AddInitializer("w", weight, false);

  const auto add = [&](const char* type, const char* domain, const std::vector<std::string>& from, const char* to,
                       auto... each) {
    std::vector<Ort::OpAttr> attributes;
    (attributes.push_back(std::move(each)), ...);
    Ort::Node node(type, domain, to, from, {to}, attributes);
    graph.AddNode(node);
  };
  const float numbers[] = {0.5, -300};
  const int64_t axes[] = {1, 0};
  const char* labels[] = {"a", "b"};
  add("Gemm", "", {"x", "w"}, "product", Ort::OpAttr("alpha", numbers, 1, ORT_OP_ATTR_FLOAT),
      Ort::OpAttr("transB", axes, 1, ORT_OP_ATTR_INT));
  add("Transpose", "", {"product"}, "turned", Ort::OpAttr("perm", axes, 2, ORT_OP_ATTR_INTS));
  add("Einsum", "", {"turned", "w"}, "again", Ort::OpAttr("equation", "ij,jk->ik", 9, ORT_OP_ATTR_STRING));
  add("Scaler", "ai.onnx.ml", {"again"}, "scaled", Ort::OpAttr("scale", numbers, 2, ORT_OP_ATTR_FLOATS),
      Ort::OpAttr("offset", numbers, 2, ORT_OP_ATTR_FLOATS));
  add("ZipMap", "ai.onnx.ml", {"scaled"}, "scores",
      Ort::OpAttr("classlabels_strings", static_cast<const void*>(labels), 2, ORT_OP_ATTR_STRINGS));

  Ort::Model model(std::vector<Ort::Model::DomainOpsetPair>{{"", 21}, {"ai.onnx.ml", 3}});
  model.AddGraph(graph);
  Ort::Session session(env(), model, Ort::SessionOptions());
  say_ports(session);
  run(session, {"x"}, sample(), {result});
}

/// It needs ONNX Runtime 1.32.
void later() {
  const ortolan::library::LaterApi& api = ortolan::library::later_entries(*api_base()->GetApi(32));
  say(api_base()->GetVersionString(), api.GetExperimentalFunction("absent") == nullptr);
  Ort::SessionOptions options;
  for (int round = 0; round < 2; ++round, options.DisableMemPattern().SetExecutionMode(ORT_PARALLEL)) {
    int has_pattern = -1;
    ExecutionMode mode{};
    Ort::ThrowOnError(api.GetMemPatternEnabled(options, &has_pattern));
    Ort::ThrowOnError(api.GetSessionExecutionMode(options, &mode));
    say(has_pattern, mode);
  }
  Ort::Session session = load("affine.onnx");
  Ort::RunOptions run_options;
  Ort::ThrowOnError(api.RunOptionsEnableProfiling(run_options, "run"));
  run(session, {"x"}, sample(), {"y"}, run_options);
  run(session, {"x"}, sample(), {"y"}, run_options);
  Ort::ThrowOnError(api.RunOptionsDisableProfiling(run_options));
  run(session, {"x"}, sample(), {"y"}, run_options);
}

// The scenarios from here on are for Ortolan alone.

void refusals() {
  attempt("extensions", [] { Ort::SessionOptions().EnableOrtCustomOps(); });
  attempt("a GPU", [] { Ort::SessionOptions().AppendExecutionProvider_CUDA({}); });
  attempt("a .ort file", [] {
    Ort::SessionOptions options;
    options.SetOptimizedModelFilePath("saved.ort");
    load("affine.onnx", options);
  });
  attempt("a misspelt option", [] { Ort::SessionOptions().AddConfigEntry("ortolan.skip", "1"); });
  attempt("another layout", [] { Ort::SessionOptions().AddConfigEntry("session.gqa_value_layout", "BNHS"); });
  attempt("an adapter", [] { Ort::RunOptions().AddConfigEntry("qnn.lora_config", "adapter.txt"); });
  attempt("too little memory", [] {
    Ort::SessionOptions options;
    options.AddConfigEntry("ortolan.memory_limit", "1000000");
    Ort::Session session = load("affine.onnx", options);
    run(session, {"x"}, values(tensor<float>({}, {1000000, 2})), {"y"});
  });
  attempt("compiling", [] { Ort::ModelCompilationOptions(env(), Ort::SessionOptions()); });
  attempt("4 bits", [] { Ort::Value::CreateTensor(heap(), nullptr, 0, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4); });
  attempt("2 bits", [] { Ort::Value::CreateTensor(heap(), nullptr, 0, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2); });
  attempt("a newer entry", [] {
    const auto* newer = reinterpret_cast<OrtStatus* (*const*)()>(OrtGetApiBase()->GetApi(ORT_API_VERSION + 9) + 1);
    Ort::ThrowOnError(newer[29]());
  });
}

void misbuilding() {
  const OrtModelEditorApi& editor = Ort::GetModelEditorApi();
  Ort::Model model(std::vector<Ort::Model::DomainOpsetPair>{{"", 21}});
  attempt("no graph", [&] { Ort::Session(env(), model, Ort::SessionOptions()); });
  Ort::Graph graph;
  OrtNode* node = Ort::Node("Absent", "", "node", {}, {"y"}).release();
  OrtValue* weight = tensor<float>({1}, {1}).release();
  for (const char* name : {"v", "w"}) {
    attempt("a node", [&] { Ort::ThrowOnError(editor.AddNodeToGraph(graph, node)); });
    attempt("a weight", [&] { Ort::ThrowOnError(editor.AddInitializerToGraph(graph, name, weight, false)); });
  }
  Ort::ValueInfo input("x", load("affine.onnx").GetInputTypeInfo(0).GetConst());
  OrtValueInfo* twice[] = {input, input};
  attempt("an input twice", [&] { Ort::ThrowOnError(editor.SetGraphInputs(graph, twice, 2)); });
  model.AddGraph(graph);
  Ort::Graph second;
  attempt("a second graph", [&] { model.AddGraph(second); });
  attempt("a graph as an attribute", [] { Ort::OpAttr("body", "", 1, ORT_OP_ATTR_GRAPH); });
}

void elsewhere() {
  Ort::SessionOptions options;
  options.AddConfigEntry("session.model_external_initializers_file_folder_path", "weights");
  Ort::Session session = load("affine.onnx", options);
  run(session, {"x"}, values(tensor<float>({1, 0}, {1, 2})), {"y"});
}

void logging() {
  const auto sink = [](void*, OrtLoggingLevel level, const char*, const char* id, const char*, const char* message) {
    say(level, id, message);
  };
  const Ort::Env verbose(ORT_LOGGING_LEVEL_INFO, "mine", sink, nullptr);
  Ort::SessionOptions options;
  const Ort::Session heard(verbose, "affine.onnx", options);
  options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_WARNING);
  const Ort::Session silent(verbose, "affine.onnx", options);
}

template <class Result, class... Arguments>
void call_with_zeros(const char* name, Result (*entry)(Arguments...)) {
  if constexpr (std::is_same_v<Result, OrtStatus*>) {
    const Ort::Status status(entry(Arguments()...));
    say(name, status.IsOK() ? "" : status.GetErrorMessage());
  } else {
    entry(Arguments()...);
  }
}

void zeros() {
#define ORTOLAN_CALL(entry) call_with_zeros(#entry, Ort::GetApi().entry);
  ORTOLAN_ENTRIES_OF_OrtApi(ORTOLAN_CALL);
#define ORTOLAN_CALL_LATER(entry) call_with_zeros(#entry, ortolan::library::later_entries(Ort::GetApi()).entry);
  ORTOLAN_ENTRIES_OF_LaterApi(ORTOLAN_CALL_LATER);
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> scenarios = {{"allocators", allocators},
                                                       {"asynchronous", asynchronous},
                                                       {"binding", binding},
                                                       {"cache", cache},
                                                       {"containers", containers},
                                                       {"errors", errors},
                                                       {"logging", logging},
                                                       {"metadata", metadata},
                                                       {"options", options},
                                                       {"refusals", refusals},
                                                       {"tensors", tensors},
                                                       {"text", text},
                                                       {"types", types},
                                                       {"zeros", zeros},
                                                       {"elsewhere", elsewhere},
                                                       {"custom", custom},
                                                       {"weights", weights},
                                                       {"unaligned", unaligned},
                                                       {"devices", devices},
                                                       {"cancelling", cancelling},
                                                       {"building", building<false>},
                                                       {"building_containers", building<true>},
                                                       {"misbuilding", misbuilding},
                                                       {"later", later}};
  if (argc != 2 || !scenarios.contains(argv[1])) return 2;
  Ort::InitApi(api_base()->GetApi(ORT_API_VERSION));
  say(Ort::GetBuildInfoString().starts_with("Ortolan") ? "ortolan" : "onnxruntime");
  env();
  scenarios.at(argv[1])();
}
