#pragma once

#include <memory>

#include "files/mapped_file.h"
#include "tensor/tensor.h"
#include "weights/packer.h"

// The sessions of a process hold one copy of each form of each weight.
namespace ortolan::impl {

template <class T>
struct Shared {
  std::shared_ptr<const T> form;
  /// For a form that another session made. It counts too, so that whether a load fits does not depend on that session.
  MemoryCharge charge;
};

/// A tensor of any type and shape whose bytes equal `contents`; if there is none, the one that `make` returns.
Shared<Tensor> share_plain(const ByteRange& contents, FunctionRef<Tensor()> make);

Shared<Buffer> share_packed(const Packer& packer, const ByteRange& stored);

}  // namespace ortolan::impl
