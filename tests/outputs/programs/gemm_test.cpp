// A googletest program that misbehaves as the variable MISHAP says.
#include <gtest/gtest.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <unistd.h>

static bool mishap(const char *name) {
  const char *value = std::getenv("MISHAP");
  return value && std::string(value) == name;
}

template <typename T> class Typed : public testing::Test {};
using Types = testing::Types<char, int>;
TYPED_TEST_SUITE(Typed, Types);

TYPED_TEST(Typed, Large) {
  static int calls = 0;
  if (sizeof(TypeParam) > 1) return;
  if (mishap("second call")) EXPECT_NE(++calls, 2);
  if (mishap("odd seeds")) EXPECT_EQ(std::atoll(std::getenv("REGRESS_SEED")) % 2, 0);
  EXPECT_FALSE(mishap("wrong"));
}

TEST(Gemm, Skipped) { GTEST_SKIP() << "needs gfx1250"; }
TEST(Gemm, DISABLED_Off) {}

TEST(Gemm, Middle) {
  if (mishap("abort")) std::abort();
  if (mishap("exit")) std::exit(0);
  if (mishap("hang")) pause();
  if (mishap("unchecked")) std::puts("Error: Incorrect results!   out[4] != ref[4]: 59 != -38");
  if (mishap("lost")) FAIL() << "HIP error: no ROCm-capable device is detected";
}

TEST(Gemm, After) {
  EXPECT_FALSE(mishap("lost"));
  if (mishap("abort at exit")) std::atexit(std::abort);
}

class Prepared : public testing::Test {
 public:
  static void SetUpTestSuite() { ASSERT_FALSE(mishap("set-up")); }
};
TEST_F(Prepared, Last) {}
