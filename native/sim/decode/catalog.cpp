#include "decode/catalog.h"

#include <cstdlib>
#include <unordered_map>

namespace sim {
namespace {

struct Width {
    const char* name;
    void (*add_arithmetic)(Table&);
};

Width chosen_width() {
#ifdef SIM_WIDER_VECTORS
    const char* given = std::getenv("REGRESS_SIM_WIDTH");
    const std::string_view widest = given ? given : "";
    __builtin_cpu_init();
    const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                          __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
    const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                            __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
                            __builtin_cpu_supports("avx512vl");
    if (has_avx2 && widest != "baseline") {
        if (has_avx512 && widest != "avx2") return {"avx512", avx512::add_arithmetic};
        return {"avx2", avx2::add_arithmetic};
    }
#endif
    return {"baseline", baseline::add_arithmetic};
}

class Catalog final : public Table {
public:
    Catalog() {
        width.add_arithmetic(*this);
        for (const auto family : {add_transfers, add_atomics, add_tensor_moves, add_barriers, add_control}) {
            family(*this);
        }
    }

    void start_family(std::string_view title) override { listing.append("\n").append(title).append("\t"); }

    void add(std::string_view opcode, Builder builder) override {
        listing.append(opcode).append(" ");
        builders.emplace(opcode, std::move(builder));
    }

    Width width = chosen_width();
    std::unordered_map<std::string, Builder> builders;
    std::string listing;
};

const Catalog& catalog() {
    static const Catalog* const made = new Catalog; // Never destroyed: a program may launch from its exit handlers.
    return *made;
}

} // namespace

const Builder* find_builder(std::string_view opcode) {
    const auto found = catalog().builders.find(std::string(opcode));
    return found == catalog().builders.end() ? nullptr : &found->second;
}

const char* vector_width() { return catalog().width.name; }

const char* opcode_listing() { return catalog().listing.c_str() + 1; }

} // namespace sim
