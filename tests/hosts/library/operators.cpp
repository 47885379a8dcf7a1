// A library of custom operators, written for ONNX Runtime.

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <atomic>
#include <string>
#include <vector>

// ONNX Runtime's templates call the members by these names.
// NOLINTBEGIN(readability-identifier-naming,readability-convert-member-functions-to-static,*-shadowing-*)
namespace {

std::atomic<int64_t> live_kernels = 0;

/// x * factor + offset, where the offset is an optional scalar. It has an overload for each `T`.
template <class T>
struct Scale : Ort::CustomOpBase<Scale<T>, Scale<T>> {
  Scale() = default;
  explicit Scale(const OrtKernelInfo* info) : factor(Ort::ConstKernelInfo(info).GetAttribute<int64_t>("factor")) {}

  void* CreateKernel(const OrtApi&, const OrtKernelInfo* info) const { return new Scale(info); }
  const char* GetName() const { return "Scale"; }
  size_t GetInputTypeCount() const { return 2; }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(size_t) const { return Ort::TypeToTensorType<T>::type; }
  ONNXTensorElementDataType GetOutputType(size_t) const { return Ort::TypeToTensorType<T>::type; }
  OrtCustomOpInputOutputCharacteristic GetInputCharacteristic(size_t index) const {
    return index == 0 ? INPUT_OUTPUT_REQUIRED : INPUT_OUTPUT_OPTIONAL;
  }

  void Compute(OrtKernelContext* raw) const {
    const Ort::KernelContext context(raw);
    const auto type = context.GetInput(0).GetTensorTypeAndShapeInfo();
    struct Job {
      const T* from;
      T* to;
      T factor;
      T offset;
    } job{context.GetInput(0).GetTensorData<T>(),
          context.GetOutput(0, type.GetShape()).template GetTensorMutableData<T>(), static_cast<T>(factor),
          context.GetInput(1) != nullptr ? *context.GetInput(1).GetTensorData<T>() : 0};
    const auto scale_one = [](void* state, size_t i) {
      const Job& job = *static_cast<Job*>(state);
      job.to[i] = job.from[i] * job.factor + job.offset;
    };
    context.ParallelFor(scale_one, type.GetElementCount(), 0, &job);
  }

  int64_t factor = 0;
};

/// Gives what its node is like, how often the kernel has run, and how many such kernels exist.
struct Describer {
  explicit Describer(Ort::ConstKernelInfo info) {
    text = info.GetNodeName() + " " + info.GetAttribute<std::string>("word");
    for (const float number : info.GetAttributes<float>("numbers")) text += " " + std::to_string(number);
    const Ort::Value table = info.GetTensorAttribute("table", Ort::AllocatorWithDefaultOptions());
    text += " " + std::to_string(table.GetTensorData<int64_t>()[1]);
    for (size_t i = 0; i < info.GetInputCount(); ++i) {
      const Ort::TypeInfo type = info.GetInputTypeInfo(i);
      text += " " + info.GetInputName(i) + ":" + std::to_string(type.GetTensorTypeAndShapeInfo().GetElementType());
      int is_constant = 0;
      const Ort::ConstValue value = info.GetTensorConstantInput(i, &is_constant);
      if (is_constant != 0) text += "=" + std::to_string(*value.GetTensorData<int64_t>());
    }
    text += " -> " + info.GetOutputName(0);
    ++live_kernels;
  }
  ~Describer() { --live_kernels; }

  OrtStatus* ComputeV2(OrtKernelContext* raw) {
    const Ort::KernelContext context(raw);
    if (context.GetInput(0).GetTensorTypeAndShapeInfo().GetElementCount() == 0) {
      return Ort::Status("there is nothing to describe", ORT_INVALID_ARGUMENT).release();
    }
    const std::string line = text + ", call " + std::to_string(++calls) + " of " + std::to_string(live_kernels);
    context.GetOutput(0, {1}).FillStringTensorElement(line.c_str(), 0);
    return nullptr;
  }

  std::string text;
  int calls = 0;
};

struct Describe : Ort::CustomOpBase<Describe, Describer, true> {
  OrtStatus* CreateKernelV2(const OrtApi&, const OrtKernelInfo* info, void** kernel) const {
    *kernel = new Describer(Ort::ConstKernelInfo(info));
    return nullptr;
  }
  const char* GetName() const { return "Describe"; }
  size_t GetInputTypeCount() const { return 1; }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED; }
  ONNXTensorElementDataType GetOutputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING; }
  OrtCustomOpInputOutputCharacteristic GetInputCharacteristic(size_t) const { return INPUT_OUTPUT_VARIADIC; }
  bool GetVariadicInputHomogeneity() const { return false; }
};

/// Gives the first opset of the overload that runs. Rust's `ort` says -1 for an open end, as these do.
struct Since : Ort::CustomOpBase<Since, Since> {
  explicit Since(int opset) {
    start_ver_ = opset;
    end_ver_ = -1;
  }

  void* CreateKernel(const OrtApi&, const OrtKernelInfo*) const { return new Since(start_ver_); }
  const char* GetName() const { return "Since"; }
  size_t GetInputTypeCount() const { return 1; }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  ONNXTensorElementDataType GetOutputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64; }

  void Compute(OrtKernelContext* raw) const {
    *Ort::KernelContext(raw).GetOutput(0, {1}).GetTensorMutableData<int64_t>() = start_ver_;
  }
};

/// Zeros with the shape that an attribute gives. Only its shape rule tells their type.
struct Zeros : Ort::CustomOpBase<Zeros, Zeros> {
  static OrtStatus* InferOutputShape(Ort::ShapeInferContext& context) {
    const std::vector<int64_t> sizes = context.GetAttrInts("shape");
    return context.SetOutputShape(0, {sizes.begin(), sizes.end()}, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64).release();
  }

  void* CreateKernel(const OrtApi&, const OrtKernelInfo* info) const {
    auto* kernel = new Zeros;
    kernel->shape = Ort::ConstKernelInfo(info).GetAttributes<int64_t>("shape");
    return kernel;
  }
  const char* GetName() const { return "Zeros"; }
  size_t GetInputTypeCount() const { return 1; }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  ONNXTensorElementDataType GetOutputType(size_t) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED; }

  void Compute(OrtKernelContext* raw) const {
    Ort::UnownedValue zeros = Ort::KernelContext(raw).GetOutput(0, shape);
    std::fill_n(zeros.GetTensorMutableData<char>(), zeros.GetTensorSizeInBytes(), 0);
  }

  std::vector<int64_t> shape;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                                       const OrtApiBase* base) {
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  static const Scale<float> kFloats;
  static const Scale<int64_t> kIntegers;
  static const Describe kDescribe;
  static const Zeros kZeros;
  static const Since kOld(1);
  static const Since kNew(3);
  static Ort::CustomOpDomain domain = [] {
    Ort::CustomOpDomain result("example");
    for (const OrtCustomOp* op :
         std::initializer_list<const OrtCustomOp*>{&kFloats, &kIntegers, &kDescribe, &kZeros, &kOld, &kNew}) {
      result.Add(op);
    }
    return result;
  }();
  return Ort::GetApi().AddCustomOpDomain(options, domain);
}
// NOLINTEND(readability-identifier-naming,readability-convert-member-functions-to-static,*-shadowing-*)
