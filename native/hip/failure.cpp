#include "failure.h"

namespace hip {

void fail(hipError_t status, EventKind kind, const std::string& message) { throw Failure{status, kind, message}; }

void not_modelled(const std::string& what) {
    fail(hipErrorNotSupported, EventKind::not_modelled, "the simulator does not model " + what);
}

} // namespace hip
