#include "report.h"

#include "json.h"
#include "settings.h"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace hip {
namespace {

constexpr u32 MOST_REPEATS = 1000, MOST_UNREACHED = 16;
constexpr int BROKEN_MACHINE = 4;
constexpr const char* KIND_NAMES[] = {"", "race", "crash", "hang", "not_modelled", "error", "machine"};

u64 monotonic_nanoseconds() {
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return static_cast<u64>(now.tv_sec) * 1'000'000'000 + now.tv_nsec;
}

std::string access_field(const char* name, const sim_access& access) {
    return raw_field(name,
                     object(field("wave", access.wave) + field("action", access.action) +
                            field("instruction", access.instruction) + triple_field("workgroup", access.workgroup)));
}

std::string place_fields(const sim_race& race) {
    const std::string space = race.space;
    if (space == "lds") return field("lds_address", race.offset);
    return space == "register" ? field("register", race.name)
                               : field("buffer", race.name) + field("offset", race.offset);
}

// How many times the process has called write(), or 0 if the system does not say.
u64 writes_of_process() {
    char text[512] = {};
    const int descriptor = ::open("/proc/self/io", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return 0;
    const char* line = read(descriptor, text, sizeof text - 1) > 0 ? std::strstr(text, "syscw:") : nullptr;
    close(descriptor);
    return line ? std::strtoull(line + std::strlen("syscw:"), nullptr, 10) : 0;
}

// regress removes the marks from the output. A script that captures it would not.
bool regress_reads_stderr() {
    struct stat status{};
    const u64 pipe = numeric_variable("REGRESS_HIP_OUTPUT");
    return pipe && fstat(STDERR_FILENO, &status) == 0 && status.st_ino == pipe;
}

// A program that went on unreported could pass with a fault.
[[noreturn]] void cannot_report(const std::string& path) {
    std::fprintf(stderr, "regress: the simulated HIP runtime cannot write %s: %s\n", path.c_str(),
                 std::strerror(errno));
    _exit(BROKEN_MACHINE);
}

} // namespace

Report::Busy::Busy(Report& report) : counters_(report.counters()) { counters_.busy_since = monotonic_nanoseconds(); }

Report::Busy::~Busy() {
    counters_.busy_nanoseconds += monotonic_nanoseconds() - counters_.busy_since;
    counters_.busy_since = 0;
}

Report::OwnWrites::OwnWrites(Report& report)
    : report_(report), program_writes_(writes_of_process() - report.own_writes_) {}

Report::OwnWrites::~OwnWrites() { report_.own_writes_ = writes_of_process() - program_writes_; }

void Report::open() {
    if (is_open_) return;
    is_open_ = true;
    const std::string folder = variable("REGRESS_HIP_REPORT");
    if (folder.empty()) return;
    path_ = folder + "/" + std::to_string(getpid()) + "-XXXXXX";
    const int descriptor = mkostemp(path_.data(), O_CLOEXEC);
    if (descriptor < 0 && errno == ENOENT) return; // This process has outlived its attempt.
    const Counters initial{static_cast<u64>(getpid()), 0, 0, 0, 0};
    if (descriptor < 0 || ::write(descriptor, &initial, sizeof initial) != sizeof initial) cannot_report(path_);
    void* header = mmap(nullptr, sizeof initial, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (header == MAP_FAILED) cannot_report(path_);
    mapped_ = static_cast<Counters*>(header);
    close(descriptor);
}

void Report::forget_parents_file() {
    if (mapped_) munmap(mapped_, sizeof *mapped_);
    *this = {};
}

// Other frameworks than pytest tell which test is running only by what they print.
Origin Report::origin_of_call(const std::string& test, const std::string& kernel) {
    if (!test.empty()) return {test, kernel};
    std::fflush(stdout);
    const u64 writes = writes_of_process();
    if (!place_ || !writes || writes - own_writes_ != program_writes_) {
        program_writes_ = writes - own_writes_;
        place_++;
        mark_ = regress_reads_stderr() ? next_id() : "";
        if (!mark_.empty()) write(STDERR_FILENO, "[regress " + mark_ + "] launch\n");
    }
    return {test, kernel, place_, mark_};
}

void Report::add_failure(const Failure& failure, const Origin& origin) {
    has_failures = true;
    if (is_news(origin, failure.message)) add_event(failure.kind, failure.message, origin, "");
}

void Report::add_race(const sim_race& race, const Origin& origin) {
    has_races = true;
    const std::string first = race.first.instruction, second = race.second.instruction;
    if (!is_news(origin, first < second ? first + second : second + first)) return;
    const std::string fields = triple_field("workgroup", race.first.workgroup) + access_field("first", race.first) +
                               access_field("second", race.second) + field("text", race.text) + place_fields(race) +
                               raw_field("overtook", race.overtook ? "true" : "false");
    add_event(EventKind::race, race.text, origin, raw_field("race", object(fields)));
}

void Report::set_unread_refusal(const std::string& kernel, const std::string& status) {
    append(field("type", "Refusal") + field("thread", gettid()) + field("kernel", kernel) + field("status", status));
}

void Report::add_test(const std::string& test) { append(field("type", "TestLaunched") + field("test", test)); }

void Report::add_kernel(u64 id, const std::string& name, u64 launches, const sim_coverage& coverage,
                        const std::string& stale_load) {
    std::string unreached;
    for (u32 n = 0; n < coverage.unreached_count && n < MOST_UNREACHED; n++) {
        const sim_unreached& place = coverage.unreached[n];
        unreached += (n ? "," : "") + object(field("kind", place.kind) + field("instruction", place.instruction));
    }
    append(field("type", "KernelUse") + field("id", id) + field("kernel", name) + field("launches", launches) +
           field("instructions", coverage.instructions) + field("reached", coverage.reached) +
           raw_field("unreached", "[" + unreached + "]") + field("stale_load", stale_load));
}

// A loop of launches reports its race once. But if the program has printed since, another test may have begun.
bool Report::is_news(const Origin& origin, const std::string& what) {
    std::set<u64>& places = seen_[origin.test + origin.kernel + what];
    return places.size() < MOST_REPEATS && places.insert(origin.place).second;
}

std::string Report::next_id() { return std::to_string(getpid()) + "." + std::to_string(++ids_); }

void Report::add_event(EventKind kind, const std::string& message, const Origin& origin,
                       const std::string& more_fields) {
    const std::string id = next_id();
    const std::string name = KIND_NAMES[static_cast<int>(kind)];
    append(field("type", "Event") + field("id", id) + field("kind", name) + field("message", message) +
           field("time", monotonic_nanoseconds()) + field("kernel", origin.kernel) + field("test", origin.test) +
           field("submitted", origin.mark) + more_fields);
    const std::string place = origin.kernel.empty() ? "" : "in " + origin.kernel + ": ";
    const std::string shown = mapped_ ? message.substr(0, message.find('\n')) : message;
    std::fflush(stdout); // The announcement must follow what the program has printed.
    write(STDERR_FILENO, "[regress " + id + "] " + place + shown + "\n");
}

// The file is opened anew, because a program may close descriptors that it did not open.
void Report::append(const std::string& record) {
    if (!mapped_) return;
    const std::string line = object(record) + "\n";
    const int descriptor = ::open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
    if (descriptor < 0 && errno == ENOENT) return; // Its reader is done, and has removed it.
    if (descriptor < 0 || !write(descriptor, line)) cannot_report(path_);
    close(descriptor);
}

bool Report::write(int descriptor, const std::string& text) {
    own_writes_++;
    return ::write(descriptor, text.data(), text.size()) == static_cast<ssize_t>(text.size());
}

} // namespace hip
