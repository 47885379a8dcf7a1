#include "ortolan/session.h"

#include <algorithm>
#include <atomic>
#include <new>
#include <numeric>

#include "api/bridge.h"
#include "api/custom_provider.h"
#include "api/options.h"
#include "api/origin.h"
#include "api/ports.h"
#include "api/read_only.h"
#include "api/seed.h"
#include "base/call_context.h"
#include "base/cancellation.h"
#include "base/check_cancelled.h"
#include "base/error.h"
#include "base/fork.h"
#include "cpu/cpu_provider.h"
#include "files/file_watch.h"
#include "memory/blocks.h"
#include "memory/budget.h"
#include "memory/scratch.h"
#include "onnx/load.h"
#include "runtime/destinations.h"
#include "runtime/session.h"
#include "weights/intern.h"

namespace ortolan {
namespace {

using impl::invalid_argument;

using api::publish;

Metadata publish(const impl::ir::Metadata& m) {
  return {m.producer_name,     m.graph_name, m.domain,     m.description,
          m.graph_description, m.version,    m.properties, m.opsets};
}

ProfileEvent publish(impl::runtime::ProfileEvent&& e) {
  return {std::move(e.op),     std::move(e.name), std::move(e.nodes),
          std::move(e.shapes), e.start_ns,        e.duration_ns,
          e.multiply_adds,     e.bytes,           e.depth};
}

impl::onnx::ValueInfo value_info_for(const SessionOptions& options) {
  return options.custom_operators.empty() ? impl::onnx::ValueInfo::Skip : impl::onnx::ValueInfo::Read;
}

int position_of(std::string_view name, const std::vector<Port>& ports, const char* role) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  if (found != ports.end()) return static_cast<int>(found - ports.begin());
  std::vector<std::string> names;
  for (const Port& port : ports) {
    if (!port.has_default) names.push_back("'" + port.name + "'");
  }
  if (names.empty()) invalid_argument("the model has no {} '{}', and needs none. Leave it out.", role, name);
  invalid_argument("the model has no {} '{}'. Its {}s are {}; use those names.", role, name, role, impl::join(names));
}

void check_destinations(std::span<const Value> destinations, List<int> wanted, const std::vector<Port>& outputs) {
  if (destinations.size() != wanted.size()) {
    invalid_argument(
        "{} outputs are asked for, with {} destinations. Give one for each, and an empty Value for new memory.",
        wanted.size(), destinations.size());
  }
  for (size_t i = 0; i < destinations.size(); ++i) {
    const impl::Value& destination = api::inner(destinations[i]);
    const std::string& name = outputs[wanted[i]].name;
    if (destination.is_none()) continue;
    if (!destination.is_tensor()) {
      invalid_argument("output '{}' is bound to {}. Bind a tensor, or an empty Value.", name, destination.kind());
    }
    api::check_writable(destinations[i], name);
    impl::runtime::check_destination(destination.tensor(), name);
  }
}

/// Null stands for none.
void point_at(std::span<const Value> values, const impl::Scratch<const impl::Value*>& pointers) {
  std::ranges::transform(values, pointers.begin(),
                         [](const Value& value) { return value.is_none() ? nullptr : &api::inner(value); });
}

/// Keeps `Error` the one exception that a caller sees.
template <class Function>
auto reporting_memory(const char* activity, const Function& function) {
  try {
    return function();
  } catch (const std::bad_alloc&) {
    impl::fail(ErrorCode::OutOfMemory, "ran out of memory while {} the model. Free some, or raise the process's limit.",
               activity);
  }
}

void until_cancelled(const std::atomic<bool>* flag, impl::FunctionRef<void()> load) {
  if (flag == nullptr) return load();
  const impl::Cancellation cancellation(flag, nullptr);
  const impl::CallScope cancellable(&impl::CallContext::cancellation, &cancellation);
  try {
    impl::check_cancelled();
    load();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Cancelled || error.cause()) throw;
    impl::fail(ErrorCode::Cancelled, "loading was asked to stop. Clear the session options' flag to load again.");
  }
}

std::atomic<uint64_t> loads_begun{0};

/// One budget covers reading a model and compiling it.
void loading(size_t memory_limit, const std::atomic<bool>* cancelled, impl::FunctionRef<void()> work) {
  const impl::ForkDelay no_fork;
  impl::MemoryBudget budget(impl::MemoryBudget::Work::Loading, memory_limit);
  const impl::CallScope charged(&impl::CallContext::budget, &budget);
  ++loads_begun;
  const uint64_t shared_before = impl::intern_hits();
  reporting_memory("loading", [&] { until_cancelled(cancelled, work); });
  // The heap would keep the room of the copies that were made only to be compared. A first load is spared.
  if (loads_begun > 1 && impl::intern_hits() != shared_before) impl::shrink_heap();
}

}  // namespace

struct Session::State {
  State(const SessionOptions& options, impl::FunctionRef<impl::ir::Model()> read) : custom(options.custom_operators) {
    const impl::runtime::SessionOptions checked = api::runtime_options(options);
    files.load([&] {
      loading(checked.memory_limit, options.cancelled, [&] {
        impl::ir::Model model = read();
        source_files = files.paths();
        custom.instantiate(*model.graph);
        api::apply_default_seed(*model.graph, custom);
        session.emplace(std::move(model), checked, impl::Providers({&custom, &impl::cpu::provider()}));
        inputs = publish(session->inputs());
        outputs = publish(session->outputs());
        metadata = publish(session->metadata());
      });
    });
  }

  api::CustomProvider custom;
  impl::FileWatch files;
  std::optional<impl::runtime::Session> session;
  std::vector<std::string> source_files;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  Metadata metadata;
};

Session Session::from_file(const std::string& path, const SessionOptions& options) {
  const auto read = [&] { return impl::onnx::load_file(path, value_info_for(options), api::origin_of(options)); };
  return Session(std::make_shared<State>(options, read));
}

Session Session::from_bytes(std::string_view bytes, const SessionOptions& options) {
  const auto read = [&] { return impl::onnx::load_bytes(bytes, value_info_for(options), api::origin_of(options)); };
  return Session(std::make_shared<State>(options, read));
}

const std::vector<Port>& Session::inputs() const { return state_->inputs; }
const std::vector<Port>& Session::outputs() const { return state_->outputs; }
int Session::input_position(std::string_view name) const { return position_of(name, inputs(), "input"); }
int Session::output_position(std::string_view name) const { return position_of(name, outputs(), "output"); }
const Metadata& Session::metadata() const { return state_->metadata; }
const std::vector<std::string>& Session::source_files() const { return state_->source_files; }
std::vector<std::string> Session::warnings() const { return state_->session->warnings(); }
std::string Session::explain() const { return state_->session->explain(); }

std::vector<Value> Session::run(List<Feed> feeds, List<std::string_view> outputs, const RunOptions& options) const {
  std::vector<Value> ordered(inputs().size());
  for (const Feed& feed : feeds) {
    if (feed.value.is_none()) continue;
    Value& slot = ordered[input_position(feed.name)];
    if (!slot.is_none()) invalid_argument("input '{}' is fed twice. Give it one value.", feed.name);
    slot = feed.value;
  }
  std::vector<int> wanted(outputs.empty() ? state_->outputs.size() : 0);
  std::iota(wanted.begin(), wanted.end(), 0);
  for (const std::string_view name : outputs) wanted.push_back(output_position(name));
  std::vector<Value> results(wanted.size());
  run_by_position(ordered, wanted, results, options);
  return results;
}

void Session::run_by_position(List<Value> feeds, List<int> outputs, std::span<Value> results,
                              const RunOptions& options) const {
  if (feeds.size() != inputs().size()) {
    invalid_argument("{} feeds are given for {} inputs. Give one for each, and an empty Value to leave one out.",
                     feeds.size(), inputs().size());
  }
  if (results.size() != outputs.size()) {
    invalid_argument("{} outputs are asked for, with room for {} results. Give one Value for each.", outputs.size(),
                     results.size());
  }
  for (const int position : outputs) {
    if (position < 0 || position >= std::ssize(state_->outputs)) {
      invalid_argument("output {} is asked for, but the model has {}. Take positions from output_position().", position,
                       state_->outputs.size());
    }
  }
  const impl::Scratch<const impl::Value*> fed(std::ssize(feeds));
  point_at(feeds, fed);

  std::span<const Value> destinations = options.destinations;
  if (!destinations.empty()) check_destinations(destinations, outputs, state_->outputs);
  // The results of one call make natural destinations for the next, but are replaced before those are done with.
  std::vector<Value> copies;
  if (destinations.data() == results.data()) {
    copies.assign(destinations.begin(), destinations.end());
    destinations = copies;
  }
  const impl::Scratch<const impl::Value*> bound(std::ssize(destinations));
  point_at(destinations, bound);

  impl::runtime::Profile events;
  const auto run = [&] {
    state_->session->run(fed.span(), outputs, api::inner(results),
                         {.cancelled = options.cancelled,
                          .should_stop = options.should_stop ? &options.should_stop : nullptr,
                          .profile = options.profile != nullptr ? &events : nullptr,
                          .destinations = bound.span()});
  };
  reporting_memory("running", [&] { state_->files.call(run); });
  if (options.profile == nullptr) return;
  for (impl::runtime::ProfileEvent& event : events) options.profile->push_back(publish(std::move(event)));
}

}  // namespace ortolan
