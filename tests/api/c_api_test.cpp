#include "ortolan/c_api.h"

#include <gtest/gtest.h>

#include <array>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "api/helpers.h"
#include "api/models.h"

namespace ortolan::testing {
namespace {

using Floats = std::vector<float>;
using Handle = std::unique_ptr<OrtolanValue, decltype([](OrtolanValue* value) { ortolan_value_free(value); })>;

::testing::AssertionResult gives(OrtolanCode code, const std::string& text, OrtolanStatus* status) {
  const std::string message = ortolan_status_message(status);
  const OrtolanCode found = ortolan_status_code(status);
  ortolan_status_free(status);
  return ::testing::AssertionResult(found == code && message.find(text) != std::string::npos)
         << found << ": " << message;
}
::testing::AssertionResult refuses(const std::string& text, OrtolanStatus* status) {
  return gives(ORTOLAN_INVALID_ARGUMENT, text, status);
}
void succeed(OrtolanStatus* status) { EXPECT_TRUE(gives(ORTOLAN_OK, "", status)); }

/// Calls a function whose last parameter takes a new value.
template <class Function, class... Arguments>
Handle made_by(Function function, Arguments... arguments) {
  OrtolanValue* value = nullptr;
  succeed(function(arguments..., &value));
  return Handle(value);
}

Handle vector_of(OrtolanElementType type, const void* data, int64_t size, int64_t stride = 1) {
  return made_by(ortolan_value_view, type, data, 1, &size, &stride);
}

const OrtolanContents& contents_of(const Handle& value) {
  const OrtolanContents* contents = nullptr;
  succeed(ortolan_value_contents(value.get(), &contents));
  return *contents;
}

Floats floats_of(const Handle& value) {
  const auto* const data = static_cast<const float*>(contents_of(value).data);
  return {data, data + contents_of(value).count};
}

class CApi : public ::testing::Test {
 protected:
  CApi() { load(gather_model()); }
  ~CApi() override { ortolan_session_free(session); }

  void load(const std::string& bytes) {
    ortolan_session_free(session);
    succeed(ortolan_session_from_bytes(bytes.data(), bytes.size(), nullptr, &session));
  }

  OrtolanStatus* gather(OrtolanValue** result, const OrtolanRunOptions* options = nullptr) const {
    const std::array inputs{data.get(), at.get()};
    return ortolan_session_run(session, options, 2, names.data(), inputs.data(), 1, &names[2], result);
  }

  OrtolanSession* session = nullptr;
  std::array<const char*, 3> names{"data", "at", "y"};
  std::array<float, 3> numbers{10, 20, 30};
  std::array<int64_t, 2> positions{2, 0};
  Handle data = vector_of(ORTOLAN_FLOAT32, numbers.data(), 3);
  Handle at = vector_of(ORTOLAN_INT64, positions.data(), 2);
};

TEST_F(CApi, DescribesTheModel) {
  load(gather_model() + field(14, field(1, "author") + field(2, "me")));
  const OrtolanModel* model = nullptr;
  succeed(ortolan_session_model(session, &model));
  ASSERT_EQ(model->input_count, 2U);
  const OrtolanType& type = *model->inputs[1]->type;
  EXPECT_STREQ(type.name, "tensor(int64)");
  EXPECT_EQ(std::tuple(type.kind, type.element_type, type.rank, type.shape[0]), std::tuple(1, 7, 1, -1));
  EXPECT_STREQ(type.axis_names[0], "k");
  EXPECT_STREQ(model->outputs[0]->name, "y");
  EXPECT_STREQ(model->graph_name, "tiny");
  ASSERT_EQ(model->property_count, 1U);
  EXPECT_STREQ(model->property_values[0], "me");
}

TEST_F(CApi, RunsIntoNewMemoryOrTheCallers) {
  OrtolanValue* result = nullptr;
  succeed(gather(&result));
  EXPECT_EQ(floats_of(Handle(result)), (Floats{30, 10}));

  Floats memory(3);
  const Handle destination = vector_of(ORTOLAN_FLOAT32, &memory[2], 2, -2);
  result = destination.get();
  succeed(gather(&result));
  EXPECT_EQ(result, destination.get());
  EXPECT_EQ(memory, (Floats{10, 0, 30}));
}

TEST_F(CApi, AFailedCallGivesNoOutputAndLeavesTheSessionUsable) {
  OrtolanRunOptions* options = nullptr;
  OrtolanValue* result = nullptr;
  succeed(ortolan_run_options_new(&options));
  succeed(ortolan_run_options_set_cancelled(options, 1));
  EXPECT_TRUE(gives(ORTOLAN_CANCELLED, "stop", gather(&result, options)));
  succeed(ortolan_run_options_set_cancelled(options, 0));
  positions[0] = 3;
  EXPECT_TRUE(refuses("Gather 'pick': index 3", gather(&result, options)));
  EXPECT_EQ(result, nullptr);
  positions[0] = 1;
  succeed(gather(&result, options));
  EXPECT_EQ(floats_of(Handle(result)), (Floats{20, 10}));
  ortolan_run_options_free(options);
}

TEST_F(CApi, PassesSequencesOfStrings) {
  load(model(node("Identity", "x", "y") + input("x", sequence_type(vector_type(ElementType::String, "n"))) +
             output("y")));
  const std::array<const char*, 2> words{"a\0b", nullptr};
  const std::array<size_t, 2> lengths{3, 0};
  const Handle tensor = made_by(ortolan_value_from_strings, words.data(), lengths.data(), 1, positions.data());
  const std::array items{tensor.get(), tensor.get()};
  const Handle sequence = made_by(ortolan_value_sequence, ORTOLAN_STRING, 2, items.data());
  const std::array inputs{sequence.get()};
  names[0] = "x";
  Handle result = made_by(ortolan_session_run, session, nullptr, 1, names.data(), inputs.data(), 1, &names[2]);
  EXPECT_EQ(contents_of(result).count, 2U);
  const Handle item = made_by(ortolan_value_item, result.get(), 1);
  result.reset();

  const char* text = nullptr;
  size_t length = 0;
  succeed(ortolan_value_string(item.get(), 0, &text, &length));
  EXPECT_EQ(std::string(text, length), std::string("a\0b", 3));
  EXPECT_TRUE(
      refuses("index 2 is asked of a value with 2 strings", ortolan_value_string(item.get(), 2, &text, nullptr)));
}

TEST_F(CApi, MakesAndReadsMaps) {
  const Handle map = made_by(ortolan_value_map, at.get(), vector_of(ORTOLAN_FLOAT32, numbers.data(), 2).get());
  EXPECT_EQ(contents_of(map).kind, ORTOLAN_MAP);
  EXPECT_EQ(contents_of(made_by(ortolan_value_item, map.get(), 0)).element_type, ORTOLAN_INT64);
  EXPECT_EQ(floats_of(made_by(ortolan_value_item, map.get(), 1)), (Floats{10, 20}));
}

TEST_F(CApi, AResultLivesOnInDlpack) {
  OrtolanValue* result = nullptr;
  succeed(gather(&result));
  DLManagedTensor* legacy = nullptr;
  succeed(ortolan_value_to_legacy_dlpack(Handle(result).get(), &legacy));
  DLManagedTensorVersioned* versioned = nullptr;
  succeed(ortolan_value_to_dlpack(made_by(ortolan_value_from_legacy_dlpack, legacy).get(), &versioned));
  auto& major_version = *reinterpret_cast<uint32_t*>(versioned);
  major_version = 2;
  EXPECT_TRUE(refuses("has version 2.", ortolan_value_from_dlpack(versioned, &result)));
  major_version = 1;
  EXPECT_EQ(floats_of(made_by(ortolan_value_from_dlpack, versioned)), (Floats{30, 10}));
}

TEST_F(CApi, AReadOnlyTensorStaysSo) {
  const auto flags_of = [](DLManagedTensorVersioned* tensor) -> uint64_t& {
    return reinterpret_cast<uint64_t*>(tensor)[3];
  };
  Floats memory{1, 2};
  DLManagedTensorVersioned* tensor = nullptr;
  succeed(ortolan_value_to_dlpack(vector_of(ORTOLAN_FLOAT32, memory.data(), 2).get(), &tensor));
  EXPECT_EQ(std::exchange(flags_of(tensor), 1), 0U);
  const Handle read_only = made_by(ortolan_value_from_dlpack, tensor);

  OrtolanValue* destination = read_only.get();
  EXPECT_TRUE(refuses("read-only", gather(&destination)));
  DLManagedTensor* legacy = nullptr;
  EXPECT_TRUE(refuses("read-only", ortolan_value_to_legacy_dlpack(read_only.get(), &legacy)));

  succeed(ortolan_value_to_dlpack(read_only.get(), &tensor));
  EXPECT_EQ(flags_of(tensor), 1U);
  const Value again = from_dlpack(tensor);
  const Operator negate({.type = "Neg", .inputs = {"x"}});
  EXPECT_TRUE(fails(ErrorCode::InvalidArgument, "read-only", [&] { negate.run_into({again}, {again}); }));
  EXPECT_EQ(memory, (Floats{1, 2}));
}

TEST_F(CApi, ChecksOptions) {
  OrtolanSessionOptions* options = nullptr;
  succeed(ortolan_session_options_new(&options));
  for (const char* name : {"threads", "optimize", "skip_padding", "memory_limit"}) {
    succeed(ortolan_session_options_set(options, name, "1"));
    for (const char* value : {"", "-1", "1x", "99999999999999999999"}) {
      EXPECT_TRUE(refuses(name, ortolan_session_options_set(options, name, value)));
    }
  }
  EXPECT_TRUE(refuses("no option 'thread'", ortolan_session_options_set(options, "thread", "1")));
  EXPECT_TRUE(gives(ORTOLAN_NO_SUCH_FILE, "absent.onnx", ortolan_session_from_file("absent.onnx", options, &session)));
  EXPECT_TRUE(gives(ORTOLAN_INVALID_PROTOBUF, "", ortolan_session_from_bytes(nullptr, 0, options, &session)));
  ortolan_session_options_free(options);
}

TEST_F(CApi, RefusesNullArguments) {
  OrtolanValue* value = nullptr;
  const OrtolanContents* contents = nullptr;
  const OrtolanModel* model = nullptr;
  const char* text = nullptr;
  const std::array inputs{data.get(), at.get()};
  for (OrtolanStatus* status : {
           ortolan_value_view(ORTOLAN_FLOAT32, nullptr, 0, nullptr, nullptr, &value),
           ortolan_value_view(ORTOLAN_FLOAT32, numbers.data(), 1, nullptr, nullptr, &value),
           ortolan_value_view(ORTOLAN_FLOAT32, numbers.data(), 0, nullptr, nullptr, nullptr),
           ortolan_value_from_strings(nullptr, nullptr, 0, nullptr, &value),
           ortolan_value_from_strings(&text, nullptr, 0, nullptr, &value),
           ortolan_value_sequence(ORTOLAN_FLOAT32, 1, nullptr, &value),
           ortolan_value_sequence(ORTOLAN_FLOAT32, 1, &value, &value),
           ortolan_value_map(at.get(), nullptr, &value),
           ortolan_value_contents(nullptr, &contents),
           ortolan_value_contents(at.get(), nullptr),
           ortolan_value_string(nullptr, 0, &text, nullptr),
           ortolan_value_item(nullptr, 0, &value),
           ortolan_value_from_dlpack(nullptr, &value),
           ortolan_value_from_legacy_dlpack(nullptr, &value),
           ortolan_value_to_dlpack(at.get(), nullptr),
           ortolan_value_to_legacy_dlpack(at.get(), nullptr),
           ortolan_session_options_new(nullptr),
           ortolan_session_options_set(nullptr, "threads", "1"),
           ortolan_session_from_file(nullptr, nullptr, &session),
           ortolan_session_from_file("absent.onnx", nullptr, nullptr),
           ortolan_session_from_bytes(nullptr, 1, nullptr, &session),
           ortolan_session_model(nullptr, &model),
           ortolan_session_model(session, nullptr),
           ortolan_run_options_new(nullptr),
           ortolan_run_options_set_cancelled(nullptr, 1),
           ortolan_session_run(nullptr, nullptr, 2, names.data(), inputs.data(), 1, &names[2], &value),
           ortolan_session_run(session, nullptr, 2, nullptr, inputs.data(), 1, &names[2], &value),
           ortolan_session_run(session, nullptr, 2, names.data(), nullptr, 1, &names[2], &value),
           ortolan_session_run(session, nullptr, 1, names.data(), &value, 1, &names[2], &value),
           ortolan_session_run(session, nullptr, 2, names.data(), inputs.data(), 1, &text, &value),
           gather(nullptr),
       }) {
    EXPECT_TRUE(refuses("null", status));
  }
  EXPECT_EQ(value, nullptr);
}

TEST_F(CApi, RefusesWrongArguments) {
  OrtolanValue* value = nullptr;
  const int64_t negative = -1;
  const char* text = nullptr;
  for (const OrtolanElementType type : {-1, 0, 100, 257}) {
    EXPECT_TRUE(refuses("not an element type", ortolan_value_view(type, numbers.data(), 0, nullptr, nullptr, &value)));
  }
  EXPECT_TRUE(refuses("from_strings", ortolan_value_view(ORTOLAN_STRING, "word", 0, nullptr, nullptr, &value)));
  EXPECT_TRUE(refuses("-1", ortolan_value_view(ORTOLAN_FLOAT32, numbers.data(), 1, &negative, nullptr, &value)));
  EXPECT_TRUE(refuses("int64", ortolan_value_string(at.get(), 0, &text, nullptr)));
  EXPECT_TRUE(refuses("is a tensor", ortolan_value_item(at.get(), 0, &value)));
  names[2] = "z";
  EXPECT_TRUE(refuses("no output 'z'", gather(&value)));
}

}  // namespace
}  // namespace ortolan::testing
