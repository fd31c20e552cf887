// The instructions of a kernel and its callees. Each becomes a step when a wave first reaches it.
#pragma once

#include "decode/decoding.h"

#include <memory>
#include <vector>

namespace sim {

struct Line;

// How far an access is coherent. An instruction with no `scope:` has the narrowest.
enum class Scope : u8 { workgroup, cluster, device };

// An instruction, ready to execute under one value of MODE.
struct Step {
    // The registers that it uses, as bits of the words of `Wave::loading`.
    struct UsedWord {
        u64 bits;
        u32 word;
    };

    Action action;
    u32 mode = 0;
    std::vector<UsedWord> used_words;
    Line* line = nullptr;
    std::array<Slot, 2> slots{};
    u32 slot_count = 0;
    Scope scope = Scope::workgroup;
    RegisterUses uses;
    std::string_view opcode;
    std::unique_ptr<Step> other_mode;
};

struct Line {
    // The bits of `covered`.
    static constexpr u8 REACHED = 1, BRANCHED = 2, FELL_THROUGH = 4;

    std::unique_ptr<Step> step;
    u8 covered = 0;
    bool polls = false; // A load that waits for a flag, or starts a compare-and-swap loop.
    u32 number = 0;
    u64 address = 0, end = 0;
    Line* target = nullptr; // Of a direct branch, once it has been taken.
    std::string_view text, source;
    std::string_view details; // Empty for the line that stands where the code runs out.

    [[nodiscard]] std::string describe() const;
};

// A barrier, copy or loop back edge, which counts as covered once its line has the bit `needed`.
struct Landmark {
    const Line* line;
    u8 needed;
    std::string kind;
};

class Code {
public:
    static constexpr u32 MOST_LINES = 1 << 24;

    Code(std::string_view record, u32 vgprs);
    Code(const Code&) = delete;
    Code& operator=(const Code&) = delete;

    const Step& step(Line& line, u32 mode) {
        return line.step && line.step->mode == mode ? *line.step : find_or_build(line, mode);
    }
    Line& line_at(u64 address); // Crashes the kernel if no instruction starts there.
    void use_settings(Settings settings);
    void forget_coverage();

    std::vector<Line> lines;
    std::vector<Landmark> landmarks;
    u64 own_start = 0, own_end = 0; // The addresses of the kernel's own function.
    bool acquires = false;          // Whether any instruction can see a flag that another wave has set.

private:
    const Step& find_or_build(Line& line, u32 mode);
    [[nodiscard]] std::unique_ptr<Step> build(Line& line, u32 mode) const;
    Line* find_line(u64 address);

    std::string record_;
    u32 vgprs_;
    Settings settings_;
};

} // namespace sim
