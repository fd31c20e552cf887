// Vector comparisons, and scalar ones of floats.
#include "instructions/families.h"
#include "numeric/formats.h"

namespace sim::SIM_WIDTH {
namespace {

// Enters `v_cmp_*`, `v_cmpx_*` and, where they exist, `s_cmp_*` for each of `types`.
struct Comparisons {
    Catalog& catalog;
    std::string_view types;
    bool has_scalar_forms = false;

    __attribute__((noinline)) void add(std::string_view relation, const Arithmetic& test,
                                       std::string_view sources = "T T") const {
        const std::string ending = std::string(relation) + "_T";
        catalog.add("v_cmp_" + ending, spelled("mask = T", sources), test, types);
        catalog.add("v_cmpx_" + ending, spelled("exec = T", sources), test, types);
        if (has_scalar_forms) catalog.add("s_cmp_" + ending, spelled("scc = T", sources), test, types);
    }
};

template <class T>
void add_orders(const Comparisons& table) {
    table.add("eq", [](T a, T b) { return a == b; });
    table.add(std::is_integral_v<T> ? "ne" : "neq", [](T a, T b) { return a != b; });
    table.add("lt", [](T a, T b) { return a < b; });
    table.add("le", [](T a, T b) { return a <= b; });
    table.add("gt", [](T a, T b) { return a > b; });
    table.add("ge", [](T a, T b) { return a >= b; });
}

template <class T>
void add_float_orders(const Comparisons& table) {
    add_orders<T>(table);
    table.add("nlt", [](T a, T b) { return !(a < b); });
    table.add("nle", [](T a, T b) { return !(a <= b); });
    table.add("ngt", [](T a, T b) { return !(a > b); });
    table.add("nge", [](T a, T b) { return !(a >= b); });
    table.add("lg", [](T a, T b) { return std::islessgreater(a, b); });
    table.add("nlg", [](T a, T b) { return !std::islessgreater(a, b); });
    table.add("o", [](T a, T b) { return !std::isunordered(a, b); });
    table.add("u", [](T a, T b) { return std::isunordered(a, b); });
}

// From bit 0: signalling and quiet NaN, then -infinity, normal, subnormal and zero, and back up to +infinity.
template <class T>
bool is_in_class(T value, u32 classes, T smallest_normal = SMALLEST_NORMAL<T>) {
    const BitsOf<T> size = bits_of(value) & ~SIGN_BIT<T>;
    const u32 rank =
        (size > 0 ? 1 : 0) + (size >= bits_of(smallest_normal) ? 1 : 0) + (size == INFINITY_BITS<T> ? 1 : 0);
    const u32 of_number = size == bits_of(value) ? 6 + rank : 5 - rank;
    const u32 of_nan = size >= NAN_BITS<T> ? 1 : 0;
    const u32 place = size > INFINITY_BITS<T> ? of_nan : of_number;
    return static_cast<i32>(classes << (31 - place)) < 0;
}

} // namespace

void add_comparisons(Catalog& catalog) {
    catalog.table.start_family("Vector comparisons, and scalar ones of floats");
    add_orders<u32>({catalog, "u16 u32"});
    add_orders<i32>({catalog, "i16 i32"});
    add_orders<u64>({catalog, "u64"});
    add_orders<i64>({catalog, "i64"});
    add_float_orders<f32>({catalog, "f16 f32", true});
    add_float_orders<f64>({catalog, "f64"});
    constexpr f32 SMALLEST_F16 = power_of_two<f32>(1 - F16.bias());
    Comparisons{catalog, "f16"}.add(
        "class", [](f32 a, u32 set) { return is_in_class(a, set, SMALLEST_F16); }, "f16 u16");
    Comparisons{catalog, "f32"}.add("class", [](f32 a, u32 set) { return is_in_class(a, set); }, "b32 u32");
    Comparisons{catalog, "f64"}.add("class", [](f64 a, u32 set) { return is_in_class(a, set); }, "f64 u32");
}

} // namespace sim::SIM_WIDTH
