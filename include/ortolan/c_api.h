#pragma once

// Ortolan's interface for C99, and for any language that can call C.
//
// A call that can fail returns a status: null for success, and otherwise an error that the caller frees. A call that
// fails leaves its out-parameters as they were. A pointer may be null only where that is stated, or if it is to an
// array of no items. Every `_free` takes null. Text is UTF-8.
//
// The structs that are defined here belong to the library, and may gain members at their ends: read them through the
// pointers that it gives, and never copy or allocate one.

#include <stddef.h>  // NOLINT(modernize-deprecated-headers)
#include <stdint.h>  // NOLINT(modernize-deprecated-headers)

#if !defined(_WIN32)
#define ORTOLAN_C_API __attribute__((visibility("default")))
#elif defined(ORTOLAN_EXPORTS)
#define ORTOLAN_C_API __declspec(dllexport)
#else
#define ORTOLAN_C_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using, readability-identifier-naming)

/// The library's release, such as "0.1.0".
ORTOLAN_C_API const char* ortolan_version(void);

// Errors.

typedef struct OrtolanStatus OrtolanStatus;

/// Later releases may add codes.
typedef int32_t OrtolanCode;
enum {
  ORTOLAN_OK = 0,
  ORTOLAN_INVALID_ARGUMENT = 1,
  ORTOLAN_NO_SUCH_FILE = 2,
  ORTOLAN_INVALID_PROTOBUF = 3,
  ORTOLAN_INVALID_GRAPH = 4,
  ORTOLAN_NOT_IMPLEMENTED = 5,
  ORTOLAN_OUT_OF_MEMORY = 6,
  ORTOLAN_CANCELLED = 7,
  ORTOLAN_INTERNAL = 8,
  ORTOLAN_OPERATOR_FAILED = 9
};

/// `ORTOLAN_OK` for null.
ORTOLAN_C_API OrtolanCode ortolan_status_code(const OrtolanStatus* status);
/// What failed, why, and how to mend it; "" for null. Valid until the status is freed.
ORTOLAN_C_API const char* ortolan_status_message(const OrtolanStatus* status);
ORTOLAN_C_API void ortolan_status_free(OrtolanStatus* status);

// Values.

/// A value of ONNX's `TensorProto.DataType`, of which these are the common ones. An element of 2, 4 or 6 bits takes a
/// byte, and lies in its low bits.
typedef int32_t OrtolanElementType;
enum {
  ORTOLAN_UNDEFINED = 0,
  ORTOLAN_FLOAT32 = 1,
  ORTOLAN_UINT8 = 2,
  ORTOLAN_INT8 = 3,
  ORTOLAN_UINT16 = 4,
  ORTOLAN_INT16 = 5,
  ORTOLAN_INT32 = 6,
  ORTOLAN_INT64 = 7,
  ORTOLAN_STRING = 8,
  ORTOLAN_BOOL = 9,
  ORTOLAN_FLOAT16 = 10,
  ORTOLAN_FLOAT64 = 11,
  ORTOLAN_UINT32 = 12,
  ORTOLAN_UINT64 = 13,
  ORTOLAN_COMPLEX64 = 14,
  ORTOLAN_COMPLEX128 = 15,
  ORTOLAN_BFLOAT16 = 16
};

/// Only a declared type is optional: its value is none, or what it holds.
typedef int32_t OrtolanKind;
enum { ORTOLAN_NONE = 0, ORTOLAN_TENSOR = 1, ORTOLAN_SEQUENCE = 2, ORTOLAN_MAP = 3, ORTOLAN_OPTIONAL = 4 };

/// A tensor, a sequence, a map, or none. It depends on no session and no other handle, and threads may share it.
typedef struct OrtolanValue OrtolanValue;

typedef struct OrtolanContents {
  OrtolanKind kind;
  /// Of a tensor's elements, of those of a sequence's items, or of a map's values.
  OrtolanElementType element_type;
  /// The elements of a tensor, the items of a sequence, or the entries of a map.
  size_t count;
  // Of a tensor. Strides count elements; those of a new result are row-major.
  size_t rank;
  const int64_t* shape;
  const int64_t* strides;
  /// Null for strings, which `ortolan_value_string` reads.
  void* data;
} OrtolanContents;

/// A tensor on the caller's memory, which must outlive it. `data` is the element at position 0 on every axis. Strides
/// count elements, and may be 0 or negative; null stands for row-major order.
ORTOLAN_C_API OrtolanStatus* ortolan_value_view(OrtolanElementType type, const void* data, size_t rank,
                                                const int64_t* shape, const int64_t* strides, OrtolanValue** value);
/// A tensor of copies of the strings, in row-major order. If `lengths` is null, each ends at a null character.
ORTOLAN_C_API OrtolanStatus* ortolan_value_from_strings(const char* const* strings, const size_t* lengths, size_t rank,
                                                        const int64_t* shape, OrtolanValue** value);
/// A sequence of tensors or of maps, all of `type`.
ORTOLAN_C_API OrtolanStatus* ortolan_value_sequence(OrtolanElementType type, size_t count, OrtolanValue* const* items,
                                                    OrtolanValue** value);
/// A map, from two vectors of one length.
ORTOLAN_C_API OrtolanStatus* ortolan_value_map(const OrtolanValue* keys, const OrtolanValue* values,
                                               OrtolanValue** value);
ORTOLAN_C_API void ortolan_value_free(OrtolanValue* value);

/// Valid until the value is freed.
ORTOLAN_C_API OrtolanStatus* ortolan_value_contents(const OrtolanValue* value, const OrtolanContents** contents);
/// An element of a tensor of strings, with a null character after it. Valid until the value is freed. `length` may be
/// null.
ORTOLAN_C_API OrtolanStatus* ortolan_value_string(const OrtolanValue* value, size_t index, const char** string,
                                                  size_t* length);
/// A new handle on an item of a sequence, or on the keys (0) or the values (1) of a map, which must not be written.
ORTOLAN_C_API OrtolanStatus* ortolan_value_item(const OrtolanValue* value, size_t index, OrtolanValue** item);

// DLPack, without a copy. A tensor that comes in is the library's to delete, unless the call fails; one that goes out
// is the caller's. One that is marked read-only stays so, and is refused as an output. The legacy form is that from
// before DLPack 1.0, and cannot hold such a tensor.

struct DLManagedTensor;
struct DLManagedTensorVersioned;

ORTOLAN_C_API OrtolanStatus* ortolan_value_from_dlpack(struct DLManagedTensorVersioned* tensor, OrtolanValue** value);
ORTOLAN_C_API OrtolanStatus* ortolan_value_to_dlpack(const OrtolanValue* value,
                                                     struct DLManagedTensorVersioned** tensor);
ORTOLAN_C_API OrtolanStatus* ortolan_value_from_legacy_dlpack(struct DLManagedTensor* tensor, OrtolanValue** value);
ORTOLAN_C_API OrtolanStatus* ortolan_value_to_legacy_dlpack(const OrtolanValue* value, struct DLManagedTensor** tensor);

// Loading.

typedef struct OrtolanSessionOptions OrtolanSessionOptions;

ORTOLAN_C_API OrtolanStatus* ortolan_session_options_new(OrtolanSessionOptions** options);
/// Sets an option from text, such as "threads" to "2". docs/options.md lists them; any other name is an error.
ORTOLAN_C_API OrtolanStatus* ortolan_session_options_set(OrtolanSessionOptions* options, const char* name,
                                                         const char* value);
ORTOLAN_C_API void ortolan_session_options_free(OrtolanSessionOptions* options);

/// A compiled model. Any number of threads may run it at once, and it stays usable after a call that failed.
typedef struct OrtolanSession OrtolanSession;

// `options` may be null. Once made, a session depends on none of the arguments, nor on the file.
ORTOLAN_C_API OrtolanStatus* ortolan_session_from_file(const char* path, const OrtolanSessionOptions* options,
                                                       OrtolanSession** session);
ORTOLAN_C_API OrtolanStatus* ortolan_session_from_bytes(const void* bytes, size_t size,
                                                        const OrtolanSessionOptions* options, OrtolanSession** session);
ORTOLAN_C_API void ortolan_session_free(OrtolanSession* session);

/// A type as a model declares it.
typedef struct OrtolanType {
  /// `ORTOLAN_NONE` if the model does not say.
  OrtolanKind kind;
  /// Of a tensor's elements, or of a map's keys.
  OrtolanElementType element_type;
  /// ONNX's spelling, such as "seq(tensor(float))".
  const char* name;
  /// -1 unless it is a tensor whose rank is known.
  int64_t rank;
  /// -1 for a dynamic axis.
  const int64_t* shape;
  /// "" for an axis without a name.
  const char* const* axis_names;
  /// What a sequence or an optional holds, or a map's values; otherwise null.
  const struct OrtolanType* item;
} OrtolanType;

/// An input or an output of a model.
typedef struct OrtolanPort {
  const char* name;
  const OrtolanType* type;
  /// Not 0 for an input that is also an initializer, and so need not be fed.
  int32_t has_default;
} OrtolanPort;

typedef struct OrtolanModel {
  size_t input_count;
  const OrtolanPort* const* inputs;
  size_t output_count;
  const OrtolanPort* const* outputs;
  const char* producer_name;
  const char* graph_name;
  const char* domain;
  const char* description;
  const char* graph_description;
  int64_t version;
  size_t property_count;
  const char* const* property_keys;
  const char* const* property_values;
  /// What loading found that a user should hear, though it does not stop the model from running.
  size_t warning_count;
  const char* const* warnings;
} OrtolanModel;

/// Valid until the session is freed.
ORTOLAN_C_API OrtolanStatus* ortolan_session_model(const OrtolanSession* session, const OrtolanModel** model);

// Running.

typedef struct OrtolanRunOptions OrtolanRunOptions;

ORTOLAN_C_API OrtolanStatus* ortolan_run_options_new(OrtolanRunOptions** options);
/// While `cancelled` is not 0, calls with these options soon fail with `ORTOLAN_CANCELLED`. Any thread may set it.
ORTOLAN_C_API OrtolanStatus* ortolan_run_options_set_cancelled(OrtolanRunOptions* options, int32_t cancelled);
ORTOLAN_C_API void ortolan_run_options_free(OrtolanRunOptions* options);

/// Computes the named outputs. `options` may be null. Inputs are borrowed, and written only if they are outputs too.
///
/// Each of `outputs` comes in as null, and then gets a new value for the caller to free; or as a tensor of numbers
/// with that output's type and shape, which is written. After a failure, the elements of such a tensor are unspecified.
ORTOLAN_C_API OrtolanStatus* ortolan_session_run(const OrtolanSession* session, const OrtolanRunOptions* options,
                                                 size_t input_count, const char* const* input_names,
                                                 OrtolanValue* const* inputs, size_t output_count,
                                                 const char* const* output_names, OrtolanValue** outputs);

// NOLINTEND(modernize-use-using, readability-identifier-naming)

#ifdef __cplusplus
}
#endif
