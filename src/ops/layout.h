#pragma once

#include "tensor/tensor.h"

namespace ortolan::impl::ops {

/// The order of an image's axes. ONNX has [batch, channels, spatial...]; kernels prefer [batch, spatial..., channels].
enum class Layout : uint8_t { ChannelsFirst, ChannelsLast };

/// 0 to count-1: what an operator means when it lists no axes.
inline Axes first_axes(int64_t count) {
  Axes axes;
  for (int64_t axis = 0; axis < count; ++axis) axes.push_back(axis);
  return axes;
}

/// Reorders one item for each axis of an image that has its channels first.
template <class T>
AxisVector<T> channels_last(AxisVector<T> items) {
  const T channels = items[1];
  items.erase(1);
  items.push_back(channels);
  return items;
}

/// Reorders one item for each axis of an image that has its channels last.
template <class T>
AxisVector<T> channels_first(AxisVector<T> items) {
  const T channels = items.back();
  items.pop_back();
  items.insert(1, channels);
  return items;
}

/// One item for each axis of an image in `layout`, in ONNX's order.
template <class T>
AxisVector<T> from_layout(Layout layout, const AxisVector<T>& items) {
  return layout == Layout::ChannelsLast ? channels_first(items) : items;
}

template <class T>
AxisVector<T> to_layout(Layout layout, const AxisVector<T>& items) {
  return layout == Layout::ChannelsLast ? channels_last(items) : items;
}

}  // namespace ortolan::impl::ops
