#include "dlpack.h"

#include <nanobind/ndarray.h>

#include <cstdint>
#include <vector>

namespace ortolan::python {
namespace {

namespace nb = nanobind;

using Source = nb::ndarray<nb::device::cpu>;

nb::tuple relabel(const Source& source, uint8_t code) {
  const std::vector<size_t> shape(source.shape_ptr(), source.shape_ptr() + source.ndim());
  const nb::capsule owner(new Source(source), [](void* held) noexcept { delete static_cast<Source*>(held); });
  const nb::dlpack::dtype type{code, source.dtype().bits, source.dtype().lanes};
  const nb::ndarray<nb::array_api> view(source.data(), shape.size(), shape.data(), owner, source.stride_ptr(), type,
                                        nb::device::cpu::value);
  return nb::make_tuple(nb::cast(view, nb::rv_policy::reference), source.dtype().code);
}

}  // namespace

void bind_dlpack(nb::module_& module) {
  module.def("relabel", relabel, nb::arg("source").noconvert(), nb::arg("code"),
             "The same memory under another of DLPack's type codes, and the code that it had.");
}

}  // namespace ortolan::python
