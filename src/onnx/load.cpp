#include "onnx/load.h"

#include <utility>

#include "base/error.h"
#include "onnx/given_initializers.h"
#include "onnx/graph_builder.h"
#include "onnx/messages.h"
#include "onnx/ort_format.h"
#include "onnx/other_formats.h"

namespace ortolan::impl::onnx {
namespace {

void warn_of_versions(const ModelProto& proto, std::vector<std::string>& warnings) {
  const auto check = [&](std::string_view what, int64_t version, int newest) {
    if (version <= newest) return;
    warnings.push_back(format(
        "The model has {} {}, but the newest that Ortolan knows is {}, by whose rules it will run. Upgrade Ortolan if "
        "the model relies on a later change.",
        what, version, newest));
  };
  check("IR version", proto.ir_version, kNewestIrVersion);
  for (const auto& [domain, version] : proto.opsets) {
    if (domain == kOnnxDomain) check("opset", version, kNewestOpset);
    if (domain == kMlDomain) check("ai.onnx.ml opset", version, kNewestMlOpset);
  }
}

ir::Model load(const Stored& stored, const Origin& origin, ValueInfo value_info) {
  try {
    const auto parse = is_ort_format(stored.bytes) ? parse_ort_model : parse_model;
    ModelProto proto = parse(stored, origin, value_info == ValueInfo::Read);
    const std::vector<std::string> unused = replace_initializers(proto.graph, origin);
    ir::Model model = build_graph(proto);
    if (!unused.empty()) {
      model.warnings.push_back(
          format("The options give {} initializers that the model's main graph lacks, such as '{}'. Check their names.",
                 unused.size(), unused[0]));
    }
    warn_of_versions(proto, model.warnings);
    model.metadata = std::move(proto.metadata);
    for (const auto& [domain, version] : proto.opsets) model.metadata.opsets.emplace(domain, version);
    return model;
  } catch (const Error& error) {
    const std::string context =
        origin.model_path ? format("Cannot load '{}'", *origin.model_path) : "Cannot load the model";
    const std::string_view other = error.code() == ErrorCode::InvalidProtobuf ? explain_other_format(stored.bytes) : "";
    throw_with_context(other.empty() ? error : Error(error.code(), std::string(other)), context);
  }
}

}  // namespace

ir::Model load_file(const std::string& path, ValueInfo value_info, Origin origin) {
  const auto file = map_watched(path);
  origin.model_path = path;
  return load({file->bytes(), file}, origin, value_info);
}

ir::Model load_bytes(std::string_view bytes, ValueInfo value_info, const Origin& origin) {
  return load({bytes}, origin, value_info);
}

}  // namespace ortolan::impl::onnx
