#include "api/options.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "api/helpers.h"
#include "api/models.h"
#include "api/option_member.h"
#include "runtime/session.h"

namespace ortolan::testing {
namespace {

TEST(Options, AnEnumerationTakesItsNamesAndListsThem) {
  enum class Level : uint8_t { Low, Middle, High };
  const api::Option option{.name = "level", .member = {.choices = {"low", "middle", "high"}}};
  EXPECT_EQ(api::option_type<Level>(), api::Option::Type::Choice);
  EXPECT_EQ(api::parse_option<Level>(option, "middle"), Level::Middle);
  EXPECT_EQ(api::print_option(option, Level::High), "high");
  EXPECT_TRUE(fails(ErrorCode::InvalidArgument, "option 'level' is given '3'. Give low, middle or high.",
                    [&] { api::parse_option<Level>(option, api::print_option(option, Level{3})); }));
}

TEST(Options, MembersAreCheckedAsTextIs) {
  const auto refuses = [](std::string_view text, const SessionOptions& options) {
    return fails(ErrorCode::InvalidArgument, text, [&] { Session::from_bytes(gather_model(), options); });
  };
  EXPECT_TRUE(refuses("'threads' is given '-1'", {.threads = -1}));
  EXPECT_TRUE(refuses("'cache_dir' holds a null character", {.cache_dir = std::string(1, '\0')}));
}

TEST(Options, TheEnvironmentSetsThoseThatAreLeftAtTheirDefaults) {
  static std::string setting = "ORTOLAN_MEMORY_LIMIT=5";
  putenv(setting.data());
  EXPECT_EQ(api::runtime_options({}).memory_limit, 5U);
  EXPECT_EQ(api::runtime_options({.memory_limit = 7}).memory_limit, 7U);
  EXPECT_EQ(api::runtime_options({.use_environment = false}).memory_limit, 0U);
  setting.pop_back();
  putenv(setting.data());
}

}  // namespace
}  // namespace ortolan::testing
