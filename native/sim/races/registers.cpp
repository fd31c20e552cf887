// Races between a load into a register and a later instruction of the same wave that does not wait for it.
#include "races/detector.h"

namespace sim {
namespace {

std::string register_name(u32 number) {
    if (number < RegisterUses::FIRST_SGPR) return "v" + std::to_string(number);
    const u32 code = number - RegisterUses::FIRST_SGPR;
    if (code < VCC) return "s" + std::to_string(code);
    return code < TTMP0 ? "vcc" : code < NULL_REGISTER ? "ttmp" + std::to_string(code - TTMP0) : "m0";
}

bool takes_slot_in(const Step& step, Counter counter) {
    return std::any_of(step.slots.begin(), step.slots.begin() + step.slot_count,
                       [&](Slot slot) { return slot.counter == counter; });
}

} // namespace

void RaceDetector::check_registers(const Wave& wave) {
    const Step& step = *wave.step;
    const auto check = [&](const Operation& load, RegisterUses::Run use) {
        const u32 shared = std::max<u32>(use.first, load.first_register);
        if (shared >= std::min<u32>(use.first + use.count, load.first_register + load.registers)) return;
        if (shared < RegisterUses::FIRST_SGPR && !(load.lanes & wave.exec())) return;
        // Hand-written kernels prefetch by loading into a register that they never read.
        if (use.written && takes_slot_in(step, load.counter)) return;
        Race* race = entry_for(step.line->number, load.step->line->number, true);
        if (!race) return;
        *race = {
            .space = Race::Space::registers,
            .name = register_name(shared),
            .offset = 0,
            .first = {wave.serial, step.line->number, use.written ? "writes" : "reads"},
            .second = {wave.serial, load.step->line->number, "writes"},
            .overtook = true,
        };
    };
    for (const CounterQueue& queue : wave.counters) {
        for (const Operation* load = queue.oldest; load; load = load->next_in_counter) {
            for (u32 n = 0; load->registers && n < step.uses.count; n++) check(*load, step.uses.runs[n]);
        }
    }
}

} // namespace sim
