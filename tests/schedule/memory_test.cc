#include "schedule/memory.h"

#include <gtest/gtest.h>

#include "base/error.h"

namespace gconv::schedule {
namespace {

// A device with room for two blocks.
class PoolTest : public testing::Test {
 protected:
  int allocations = 0;
  int live = 0;
  MemoryPool pool{[this](size_t size) -> Block {
    if (live == 2) {
      Fail(ErrorCode::kDevice, "out of memory");
    }
    ++allocations;
    ++live;
    const std::shared_ptr<std::byte> memory = Allocate(size);
    return {memory.get(), [this, memory](void*) { --live; }};
  }};
};

TEST_F(PoolTest, ReusesOnlyWhatWasReleased) {
  const Block held = pool.Take(8);
  const void* released = pool.Take(8).get();
  EXPECT_NE(released, held.get());
  EXPECT_EQ(pool.Take(8).get(), released);
  EXPECT_EQ(allocations, 2);
}

TEST_F(PoolTest, GivesUpIdleBlocksBeforeFailing) {
  pool.Take(8);
  pool.Take(16);
  const Block first = pool.Take(32);
  const Block second = pool.Take(32);
  EXPECT_THROW(pool.Take(32), Error);
}

TEST(ConstantCache, SharesAConstantWhileAnythingHoldsIt) {
  const std::vector constants = {Storage::Copy(AsBytes("weight"))};
  ConstantCache<int> cache;
  int made = 0;
  const auto make = [&](const Storage&) { return ++made; };
  auto held = cache.Share(constants, make);
  EXPECT_EQ(cache.Share(constants, make), held);
  held.clear();
  EXPECT_EQ(*cache.Share(constants, make)[0], 2);
}

}  // namespace
}  // namespace gconv::schedule
