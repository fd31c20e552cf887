// A library's test program. $MODE names its faults, and $REGRESS_SEED decides which attempts show them.
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <string>

static bool has(const char* fault) {
    const char* mode = getenv("MODE");
    return mode && std::string(mode).find(fault) != std::string::npos;
}

static bool one_in(unsigned count) { return strtoul(getenv("REGRESS_SEED"), nullptr, 10) % count == 0; }

static bool is_dirty;

TEST(Gemm, First) { std::ofstream("first.log", std::ios::app) << "ran\n"; }
TEST(Gemm, Flaky) {
    EXPECT_FALSE(has("flaky") && one_in(3));
    EXPECT_FALSE(has("always"));
    if (has("crash")) abort();
}
TEST(Gemm, Polluter) { is_dirty = has("pollute"); }
TEST(Gemm, Neighbour) { EXPECT_FALSE(has("neighbour")); }
TEST(Conv, Clean) {
    if (has("skip")) GTEST_SKIP() << "no such device";
}
TEST(Conv, Victim) { EXPECT_FALSE(is_dirty && one_in(2)); }
