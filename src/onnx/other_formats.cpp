#include "onnx/other_formats.h"

#include <algorithm>
#include <array>

namespace ortolan::impl::onnx {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view magic;
  std::string_view explanation;
};

constexpr std::string_view kPickle =
    "it is a Python pickle, such as a PyTorch checkpoint, not an ONNX model. Export the model with torch.onnx.export, "
    "or with skl2onnx for scikit-learn.";

constexpr std::array kSignatures{
    Signature{0, "version https://git-lfs",
              "it is a Git LFS pointer, not the model itself. Run `git lfs pull` in its repository."},
    Signature{0, "PK\3\4",
              "it is a zip archive, such as a PyTorch checkpoint, not an ONNX model. Unpack it, or export the model "
              "with torch.onnx.export."},
    Signature{0, "\x80\2", kPickle},
    Signature{0, "\x80\3", kPickle},
    Signature{0, "\x80\4", kPickle},
    Signature{0, "\x80\5", kPickle},
    Signature{0, "GGUF", "it is a GGUF file, for llama.cpp, not an ONNX model. Download the model's ONNX export."},
    Signature{0, "\x1f\x8b", "it is compressed with gzip. Unpack it first."},
    Signature{0, "\x89HDF", "it is an HDF5 file, such as a Keras model, not an ONNX model. Convert it with tf2onnx."},
    Signature{4, "TFL3", "it is a TensorFlow Lite model, not an ONNX model. Convert it with tf2onnx."},
    // The high half of the header's length, and the start of the header.
    Signature{4, "\0\0\0\0{"sv,
              "it is a safetensors file, which holds weights but no graph. Download the model's ONNX export, or make "
              "one with `optimum-cli export onnx`."},
};

}  // namespace

std::string_view explain_other_format(std::string_view bytes) {
  if (bytes.empty()) return "it is empty. Download or export the model again.";
  for (const auto& [offset, magic, explanation] : kSignatures) {
    if (bytes.size() > offset && bytes.substr(offset).starts_with(magic)) return explanation;
  }
  constexpr std::string_view kSpaceOrByteOrderMark = " \t\r\n\xef\xbb\xbf";
  const std::string_view text = bytes.substr(std::min(bytes.find_first_not_of(kSpaceOrByteOrderMark), bytes.size()));
  if (text.starts_with('<')) {
    return "it is an HTML page or an XML file, not an ONNX model. Download the file itself, not the page about it (on "
           "Hugging Face, /resolve/ in place of /blob/).";
  }
  if (text.starts_with('{')) return "it is JSON text, not an ONNX model. Give the .onnx file.";
  return {};
}

}  // namespace ortolan::impl::onnx
