#pragma once

#include <deque>
#include <string>
#include <vector>

#include "ortolan/c_api.h"
#include "ortolan/session.h"

namespace ortolan::api::c {

/// What a session tells of its model, as C structs. They point into the session, which outlives them.
class Description {
 public:
  explicit Description(const Session& session);
  Description(const Description&) = delete;
  Description& operator=(const Description&) = delete;

  const OrtolanModel& model() const { return model_; }

 private:
  const OrtolanType* add(const Type& type);
  const OrtolanPort* const* add(const std::vector<Port>& ports);

  std::vector<std::string> warnings_;
  // Deques, whose items stay where they are.
  std::deque<OrtolanType> types_;
  std::deque<OrtolanPort> ports_;
  std::deque<std::vector<const OrtolanPort*>> port_lists_;
  std::deque<std::vector<int64_t>> shapes_;
  std::deque<std::vector<const char*>> text_lists_;
  OrtolanModel model_{};
};

}  // namespace ortolan::api::c
