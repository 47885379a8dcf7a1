// The whole engine, through its public interface: a model is compiled, and run on several sets of inputs.

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>

#include "feeds.h"
#include "ortolan/session.h"
#include "target.h"

namespace ortolan::fuzz {
namespace {

// An endless Loop and a huge tensor are valid, so only a call that ignores these limits is a finding.
constexpr std::chrono::milliseconds kTimeLimit{100};
constexpr std::size_t kMemoryLimit = std::size_t{16} << 20;

/// A flag that becomes true between one and two time limits from now.
const std::atomic<bool>* start_deadline() {
  static std::atomic<bool> expired = false;
  static std::atomic<bool> renewed = false;
  static const std::jthread clock([](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(kTimeLimit)) expired = !renewed.exchange(false);
  });
  renewed = true;
  expired = false;
  return &expired;
}

/// Reads the first and the last byte, so that the sanitizer checks the memory behind a result.
void touch(const Value& value) {
  if (value.kind() == Value::Kind::Sequence) {
    for (const Value& item : value.items()) touch(item);
  } else if (value.kind() == Value::Kind::Map) {
    touch(value.keys());
    touch(value.values());
  } else if (value.kind() == Value::Kind::Tensor && value.size() > 0) {
    const volatile char* bytes = static_cast<const char*>(value.data());
    static_cast<void>(bytes[0] + bytes[value.size() * size_of(value.type()) - 1]);
  }
}

void run(const Session& session, const std::vector<Feed>& feeds, List<std::string_view> outputs) {
  allow_refusal([&] {
    for (const Value& result : session.run(feeds, outputs, {.cancelled = start_deadline()})) touch(result);
  });
}

}  // namespace

void test_case(std::string_view bytes) {
  // The bytes decide every choice, so that a finding can be repeated.
  const std::size_t hash = std::hash<std::string_view>()(bytes);
  const auto one_in = [&](unsigned odds, int byte) { return (hash >> 8 * byte) % odds == 0; };
  SessionOptions options{
      .threads = 1, .optimize = !one_in(4, 0), .skip_padding = one_in(4, 1), .memory_limit = kMemoryLimit};
  if (one_in(4, 4)) options.precision = one_in(2, 5) ? Precision::High : Precision::Medium;
  const Session session = Session::from_bytes(bytes, options);
  if (one_in(16, 2)) session.explain();
  allow_refusal([&] { run(session, recorded_feeds(session, bytes), {}); });
  const std::vector<Feed> feeds = made_up_feeds(session, static_cast<unsigned>(hash >> 32));
  if (one_in(8, 3) && !session.outputs().empty()) return run(session, feeds, {session.outputs().back().name});
  run(session, feeds, {});
}

}  // namespace ortolan::fuzz
