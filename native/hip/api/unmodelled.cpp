// The calls that are not modelled. CMakeLists.txt makes a weak stub for every name in symbols.txt.
#include "runtime.h"

using namespace hip;

extern "C" int report_unmodelled_call(const char* name) {
    return api_despite_fault([&](Runtime&) { not_modelled(std::string("the call ") + name); });
}

// A stub's status would be no valid result for these.
HIP_ENTRY const char* hiprtcGetErrorString(int /*result*/) { return "the simulator does not model hiprtc"; }

HIP_ENTRY const char* hipApiName(u32 /*id*/) { return "unknown"; }

struct ChannelFormat {
    int x, y, z, w, kind;
};

HIP_ENTRY ChannelFormat hipCreateChannelDesc(int x, int y, int z, int w, int kind) { return {x, y, z, w, kind}; }
