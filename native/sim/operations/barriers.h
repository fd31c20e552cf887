#pragma once

#include "machine/wave.h"

namespace sim {

// Takes a wave that has ended out of the barriers of its workgroup and, if it was the last, of its cluster.
void leave_barriers(Wave& wave);

} // namespace sim
