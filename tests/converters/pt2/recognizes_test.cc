#include <string>
#include <string_view>

#include <gtest/gtest.h>

#include "converters/pt2/pt2.h"
#include "tests/support/zip.h"

namespace gconv::pt2 {
namespace {

using test::MakeZip;

Storage AsFile(std::string_view text) {
  return Storage::Copy(AsBytes(text));
}

TEST(Recognizes, AcceptsAnArchiveInAnyOrderOrCutShort) {
  EXPECT_TRUE(Recognizes(AsFile(MakeZip({{"m/byteorder", ""}, {"m/archive_format", "pt2"}}))));
  EXPECT_TRUE(Recognizes(AsFile(MakeZip({{"m/data/weights/weight_0", "1"}}).substr(0, 55))));
}

TEST(Recognizes, RejectsOtherFiles) {
  const std::string other = MakeZip({{"m/first", "alpha"}, {"m/empty", ""}, {"m/last", "omega"}});
  EXPECT_FALSE(Recognizes({}));
  EXPECT_FALSE(Recognizes(AsFile("PK\3\4")));
  EXPECT_FALSE(Recognizes(AsFile(other)));
  EXPECT_FALSE(Recognizes(AsFile(other.substr(0, 50))));
  EXPECT_FALSE(Recognizes(AsFile(MakeZip({{"m/data/0", ""}, {"m/data.pkl", ""}}))));
}

}  // namespace
}  // namespace gconv::pt2
