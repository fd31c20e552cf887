#include "machine/wave.h"

#include "machine/machine.h"

namespace sim {

Region& Wave::scratch() {
    if (scratch_region) return *scratch_region;
    Workgroup::Scratch& own = group->scratch[number];
    const u64 size = u64{LANES} * machine->dispatch.scratch_bytes;
    own.words.assign(size / 4, machine->schedule.garbage);
    own.region.bytes = reinterpret_cast<u8*>(own.words.data());
    own.region.size = size;
    own.region.kind = Region::Kind::scratch;
    return *(scratch_region = &own.region);
}

void Wave::repeat_instruction() {
    next = step->line;
    ends_turn = true;
    machine->executed--; // It counts when it completes.
}

std::string Wave::describe() const {
    return "wave " + std::to_string(number) + " of workgroup " + sim::describe(group->position);
}

std::string describe(const Triple& position) {
    return "(" + std::to_string(position[0]) + ", " + std::to_string(position[1]) + ", " + std::to_string(position[2]) +
           ")";
}

void not_modelled(const Registers& wave, const std::string& what) {
    not_modelled(what + " of " + std::string(static_cast<const Wave&>(wave).step->opcode));
}

} // namespace sim
