#pragma once

#include <cstdint>
#include <string>

#include "ortolan/element_type.h"

// The bytes of small ONNX models.
namespace ortolan::testing {

inline std::string varint(uint64_t number) {
  return number < 128 ? std::string(1, static_cast<char>(number))
                      : static_cast<char>(number | 128) + varint(number >> 7);
}
inline std::string field(int number, int value) { return varint(number << 3) + varint(value); }
inline std::string field(int number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

inline std::string vector_type(ElementType type, const std::string& size) {
  return field(1, field(1, static_cast<int>(type)) + field(2, field(1, field(2, size))));
}
inline std::string sequence_type(const std::string& item) { return field(4, field(1, item)); }

// The fields of a graph. `more` holds further fields of the node.
inline std::string node(const std::string& type, const std::string& from, const std::string& to,
                        const std::string& more = {}) {
  return field(1, field(1, from) + field(2, to) + field(4, type) + more);
}
inline std::string input(const std::string& name, const std::string& type) {
  return field(11, field(1, name) + field(2, type));
}
inline std::string output(const std::string& name, const std::string& type = {}) {
  return field(12, field(1, name) + field(2, type));
}

inline std::string model(const std::string& graph) {
  return field(1, 10) + field(7, field(2, "tiny") + graph) + field(8, field(2, 21));
}

/// y = Gather(data, at)
inline std::string gather_model() {
  return model(node("Gather", "data", "y", field(1, "at") + field(3, "pick")) +
               input("data", vector_type(ElementType::Float32, "n")) +
               input("at", vector_type(ElementType::Int64, "k")) + output("y", vector_type(ElementType::Float32, "k")));
}

}  // namespace ortolan::testing
