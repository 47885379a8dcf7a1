#pragma once

#include "ortolan/c_api.h"
#include "ortolan/value.h"

/// Its tensors of strings are contiguous. It never moves, since its contents point into it.
struct OrtolanValue {
  explicit OrtolanValue(ortolan::Value held);
  OrtolanValue(const OrtolanValue&) = delete;
  OrtolanValue& operator=(const OrtolanValue&) = delete;

  ortolan::Value value;
  OrtolanContents contents;
};
