#include "decode/code.h"

#include "decode/catalog.h"
#include "decode/record_reader.h"

#include <algorithm>

namespace sim {
namespace {

Line read_line(RecordReader& reader) {
    Line line;
    reader.fields(6);
    line.address = reader.natural(u64{1} << 48);
    line.end = line.address + reader.natural(64);
    line.text = reader.bytes();
    line.source = reader.bytes();
    line.polls = reader.flag();
    line.details = reader.bytes();
    return line;
}

Line end_of_code(u64 address) {
    Line line;
    line.address = line.end = address;
    return line;
}

Scope scope_of(Decoding& op) {
    const Modifier* scope = op.modifier("scope");
    if (!scope || scope->text == "SCOPE_CU") return Scope::workgroup;
    return scope->text == "SCOPE_SE" ? Scope::cluster : Scope::device;
}

std::vector<Step::UsedWord> words_of(const RegisterUses& uses) {
    std::vector<Step::UsedWord> words;
    for (u32 n = 0; n < uses.count; n++) {
        const RegisterUses::Run run = uses.runs[n];
        for (u32 number = run.first; number < u32{run.first} + run.count; number++) {
            auto found = std::ranges::find(words, number / 64, &Step::UsedWord::word);
            if (found == words.end()) found = words.insert(found, {0, number / 64});
            found->bits |= u64{1} << number % 64;
        }
    }
    return words;
}

[[noreturn]] void refuse_undecoded(const Instruction& instruction) {
    fail(Fault::Kind::unsupported,
         "the disassembler cannot decode the word " + hex(instruction.words[0]) + "; a newer toolchain may know it");
}

} // namespace

std::string Line::describe() const {
    if (text.empty()) return hex(address);
    const std::string described = "`" + std::string(text) + "` at " + hex(address);
    return source.empty() ? described : described + " (" + std::string(source) + ")";
}

Code::Code(std::string_view record, u32 vgprs) : record_(record), vgprs_(vgprs) {
    RecordReader reader(record_);
    reader.header(5);
    own_start = reader.natural(~u64{0});
    own_end = reader.natural(~u64{0});
    acquires = reader.flag();
    for (u32 left = reader.list(MOST_LINES / 2 - 1); left; left--) {
        Line line = read_line(reader);
        if (!lines.empty() && line.address < lines.back().end) damaged_record();
        if (!lines.empty() && line.address > lines.back().end) lines.push_back(end_of_code(lines.back().end));
        lines.push_back(std::move(line));
    }
    lines.push_back(end_of_code(lines.empty() ? 0 : lines.back().end));
    for (u32 number = 0; number < lines.size(); number++) lines[number].number = number;
    for (u32 left = reader.list(); left; left--) {
        reader.fields(3);
        const Line* line = find_line(reader.natural(~u64{0}));
        if (!line) damaged_record();
        landmarks.push_back({line, static_cast<u8>(reader.natural(Line::FELL_THROUGH)), std::string(reader.bytes())});
    }
}

Line* Code::find_line(u64 address) {
    const auto found = std::ranges::lower_bound(lines, address, {}, &Line::address);
    return found != lines.end() && found->address == address ? &*found : nullptr;
}

Line& Code::line_at(u64 address) {
    Line* line = find_line(address);
    if (!line) crash("jump to an address where no instruction starts");
    return *line;
}

void Code::use_settings(Settings settings) {
    if (settings.accumulate_one_by_one == settings_.accumulate_one_by_one) return;
    settings_ = settings;
    for (Line& line : lines) line.step.reset();
}

void Code::forget_coverage() {
    for (Line& line : lines) line.covered = 0;
}

const Step& Code::find_or_build(Line& line, u32 mode) {
    // A kernel has a few values of MODE. The limit keeps one that makes up values from using all memory.
    constexpr u32 MOST_MODES = 256;
    std::unique_ptr<Step>* place = &line.step;
    for (u32 tried = 0; *place; place = &(*place)->other_mode) {
        if ((*place)->mode == mode) return **place;
        if (++tried == MOST_MODES) not_modelled("so many values of MODE at one instruction");
    }
    *place = build(line, mode);
    return **place;
}

std::unique_ptr<Step> Code::build(Line& line, u32 mode) const {
    if (line.details.empty()) crash("execution ran past the end of the code");
    auto step = std::make_unique<Step>();
    RecordReader reader(line.details);
    const bool is_pair = reader.list(2) == 2;
    const Instruction first = read_instruction(reader, line.address);
    const Instruction second = is_pair ? read_instruction(reader, line.address) : Instruction{};
    if (first.opcode == ".long") refuse_undecoded(first);
    const Builder* builder = find_builder(is_pair ? "v_dual" : first.opcode);
    if (!builder) not_modelled(std::string(first.opcode));

    Decoding op(first, mode, vgprs_, settings_, step->uses), other(second, mode, vgprs_, settings_, step->uses);
    if (is_pair) op.dual = &other;
    step->action = (*builder)(op);
    step->scope = scope_of(op);
    op.check_all_read();
    other.check_all_read();
    step->mode = mode;
    step->used_words = words_of(step->uses);
    step->line = &line;
    step->slots = first.slots;
    step->slot_count = first.slot_count;
    step->opcode = first.opcode;
    return step;
}

} // namespace sim
