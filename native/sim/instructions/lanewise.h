// Vector instructions in which each lane computes its own result, with their modifiers, DPP and dual issue.
//
// A signature lists the operands as the listing does: "u32 mask = u32 u32" has two results and two sources.
// Beside the names of `Type`, `mask` is a bit for each lane in an SGPR (VCC, if the listing has none), `exec` and
// `scc` are masks that go to those registers, and the source `acc` is the old value of the result.
#pragma once

#include "instructions/lane_loop.h"

#include <forward_list>

namespace sim::SIM_WIDTH {

struct Signature {
    enum class MaskResult : u8 { none, operand, exec, scc };

    Signature() = default;
    explicit Signature(std::string_view text);

    bool has_value = false;
    Type value = Type::u32;
    MaskResult mask_result = MaskResult::none;
    std::array<Type, MOST_SOURCES> sources{};
    u32 source_count = 0;
    bool accumulates = false; // The last source is `acc`.
    bool reads_mask = false;
};

// What an instruction computes.
struct Arithmetic {
    using OptionReader = u32 (*)(Decoding& op);

    Arithmetic() = default;
    template <class Function>
    Arithmetic(Function function, OptionReader reader = nullptr) // NOLINT(google-explicit-constructor)
        : loop(each_lane(function)), read_option(reader) {}

    LaneLoop loop = nullptr;
    LaneLoop saturating_loop = nullptr; // For an integer result under `clamp`.
    OptionReader read_option = nullptr;
};

// `Exact` gives the whole result of an integer operation. It wraps round, or under `clamp` saturates to a `T`.
template <class T, class Exact, class Wide, class... Parameters>
Arithmetic clampable(Wide (Exact::* /*call*/)(Parameters...) const, Arithmetic::OptionReader reader) {
    using Stored = std::conditional_t<sizeof(T) == 8, u64, u32>;
    Arithmetic arithmetic([](Parameters... sources) { return static_cast<Stored>(Exact{}(sources...)); }, reader);
    arithmetic.saturating_loop =
        each_lane([](Parameters... sources) { return static_cast<Stored>(saturated<T>(Exact{}(sources...))); });
    return arithmetic;
}

template <class T, class Exact>
Arithmetic clampable(Exact /*exact*/, Arithmetic::OptionReader reader = nullptr) {
    return clampable<T>(&Exact::operator(), reader);
}

struct Results {
    RowPair values;
    u32 mask;
};

// One lanewise instruction with its operands. Reading, computing and writing are apart, because DPP comes between
// the first two, and a pair of instructions reads all its sources before it writes.
class Computation {
public:
    using Spaces = std::array<RowPair, MOST_SOURCES>;

    // Takes the output modifiers. The operands are for the caller to set.
    Computation(Decoding& op, const Signature& signature, const Arithmetic& arithmetic);

    [[nodiscard]] Inputs read(const Registers& wave, Spaces& spaces) const;
    void compute(const Inputs& inputs, Results& results) const;
    void write(Registers& wave, Results& results, u32 lanes) const;
    void operator()(Registers& wave) const;

    std::array<VectorSource, MOST_SOURCES> sources;
    ScalarSource mask_source;
    VectorDestination destination;
    ScalarDestination mask_destination;

private:
    template <class T>
    void finish_floats(const Inputs& inputs, Row* values) const;

    LaneLoop loop_;
    Option option_{};
    f32 multiplier_ = 1;
    u8 source_count_;
    u8 float_bits_ = 0; // 32 or 64 where the value is a float.
    bool clamps_ = false;
    bool has_value_;
    bool writes_scc_;
};

// Both read their sources before either writes.
Action together(const Computation& first, const Computation& second);

// The builder of a lanewise instruction.
struct Lanewise {
    Signature signature;
    Arithmetic arithmetic;

    [[nodiscard]] Computation plan(Decoding& op) const;
    Action operator()(Decoding& op) const;
};

// Enters instructions in the table, and remembers the lanewise ones, which other forms are made from.
class Catalog {
public:
    explicit Catalog(Table& instructions) : table(instructions) {}

    // With `types`, there is an instruction for each of its words, which replaces T in the opcode and signature.
    void add(std::string_view opcode, std::string_view signature, const Arithmetic& arithmetic,
             std::string_view types = "T");
    [[nodiscard]] const Lanewise& find(std::string_view opcode) const;

    Table& table;

private:
    struct Entry {
        std::string opcode;
        Lanewise lanewise;
    };
    std::forward_list<Entry> entries_;
};

// Calls `visit` with each word of the text.
template <class Visitor>
void for_each_word(std::string_view text, Visitor visit) {
    while (!text.empty()) {
        const std::size_t length = smaller(text.find(' '), text.size());
        visit(text.substr(0, length));
        text.remove_prefix(smaller(length + 1, text.size()));
    }
}

// The pattern with `word` in place of each T.
std::string spelled(std::string_view pattern, std::string_view word);

} // namespace sim::SIM_WIDTH
