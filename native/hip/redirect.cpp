// An audit library for the dynamic loader (see rtld-audit(7)). It answers every request for the HIP runtime with ours,
// whatever the RPATH and even if the request is an absolute path. Other processes load nothing more.
#include <climits>
#include <cstdio>
#include <cstring>
#include <dlfcn.h>
#include <link.h>

#pragma GCC visibility push(default)
extern "C" {

unsigned la_version(unsigned /*loaders_version*/) { return 1; }

char* la_objsearch(const char* name, uintptr_t* /*cookie*/, unsigned stage) {
    static constexpr char RUNTIME[] = "libamdhip64.so", OLD_RUNTIME[] = "libamdhip64.so.6";
    static char ours[PATH_MAX];
    const char* slash = std::strrchr(name, '/');
    const char* file = slash ? slash + 1 : name;
    Dl_info self;
    if (stage != LA_SER_ORIG || std::strncmp(file, RUNTIME, sizeof RUNTIME - 1) != 0 || !dladdr(ours, &self)) {
        return const_cast<char*>(name);
    }
    const bool is_old = std::strncmp(file, OLD_RUNTIME, sizeof OLD_RUNTIME - 1) == 0;
    const auto folder_length = static_cast<int>(std::strrchr(self.dli_fname, '/') - self.dli_fname);
    std::snprintf(ours, sizeof ours, "%.*s/%s", folder_length, self.dli_fname, is_old ? OLD_RUNTIME : RUNTIME);
    return ours;
}
}
#pragma GCC visibility pop
