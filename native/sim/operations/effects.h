// The moves between an operation's data, memory and registers, of which its effect is made.
#pragma once

#include "machine/wave.h"

namespace sim {

void read_accesses(Operation& operation);  // Into its data, with narrow values extended by zeros.
void write_accesses(Operation& operation); // Of lanes that write one address, the highest wins.
void deliver(Operation& operation);        // From its data to its lanes of its VGPRs.

// The effect of a tensor instruction on an LDS barrier object, to which its one access points.
void arrive_at_barrier_object(Operation& operation);

} // namespace sim
