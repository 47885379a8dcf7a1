#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

#include "ortolan/session.h"

// Between Python objects and Ortolan's values. The only code that sees NumPy's C interface.
namespace ortolan::python {

namespace nb = nanobind;

void import_numpy();

/// Bytes that are not UTF-8 survive as lone surrogates, as in file names.
nb::str to_text(std::string_view bytes);

inline std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
/// The inverse, for `str` or `bytes`. False for any other object.
bool from_text(nb::handle text, std::string& bytes);

template <class Range, class Describe>
nb::list list_of(const Range& items, const Describe& describe) {
  nb::list list;
  for (const auto& item : items) list.append(describe(item));
  return list;
}

/// Sets `value` if `object` already has the form that `type` asks for: an array of that element type, a list of such,
/// or for a map a tuple of keys and values. Numbers are borrowed, and stay valid while `keeper` lives.
/// `ortolan._feeds.convert` gives any other object that form.
bool try_borrow(nb::handle object, const Type& type, Value& value, nb::object& keeper);

/// An array with the strides of a tensor of numbers, which shares in owning its elements.
nb::object view_array(const Value& tensor);

/// An array, a list, a dict or None for each. Tensors are contiguous and own their elements, which arrays take over.
nb::list to_list(std::span<const Value> values);

}  // namespace ortolan::python
