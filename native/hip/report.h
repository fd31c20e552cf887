// Tells regress what happens, in a way that survives the death of the process. regress/hip_runtime/report.py reads it.
#pragma once

#include "failure.h"

#include <regress_sim.h>

#include <map>
#include <set>

namespace hip {

// Where the call behind an event was made. Its work may run much later.
struct Origin {
    std::string test;   // Of pytest.
    std::string kernel; // Empty unless the call is a launch.
    u64 place = 0;      // Calls have the same place if the program printed nothing between them.
    std::string mark;   // The id of the line that marks that place in the output, if one was printed.
};

class Report {
public:
    // The header of the report file.
    struct Counters {
        u64 pid, launches, executed, busy_nanoseconds, busy_since;
    };

    // Marks time as the simulator's, so that regress does not take it for a hang.
    class Busy {
    public:
        explicit Busy(Report& report);
        Busy(const Busy&) = delete;
        Busy& operator=(const Busy&) = delete;
        ~Busy();

    private:
        Counters& counters_;
    };

    // Marks the process's writes as the runtime's own, so that they are not taken for output of the program.
    class OwnWrites {
    public:
        explicit OwnWrites(Report& report);
        OwnWrites(const OwnWrites&) = delete;
        OwnWrites& operator=(const OwnWrites&) = delete;
        ~OwnWrites();

    private:
        Report& report_;
        u64 program_writes_;
    };

    void open(); // Does nothing if it is open.
    void forget_parents_file();
    void forget_repeats() { seen_.clear(); }
    Counters& counters() { return mapped_ ? *mapped_ : unread_; }

    Origin origin_of_call(const std::string& test, const std::string& kernel = {});
    void add_failure(const Failure& failure, const Origin& origin);
    void add_race(const sim_race& race, const Origin& origin);
    void set_unread_refusal(const std::string& kernel, const std::string& status); // Empty once the thread has read it.
    void add_test(const std::string& test);
    void add_kernel(u64 id, const std::string& name, u64 launches, const sim_coverage& coverage,
                    const std::string& stale_load);

    bool has_failures = false, has_races = false;

private:
    bool is_news(const Origin& origin, const std::string& what);
    std::string next_id();
    void add_event(EventKind kind, const std::string& message, const Origin& origin, const std::string& more_fields);
    void append(const std::string& record);
    bool write(int descriptor, const std::string& text);

    bool is_open_ = false;
    std::string path_;
    Counters* mapped_ = nullptr;
    Counters unread_{}; // Used if there is no report folder.
    u64 ids_ = 0, own_writes_ = 0, program_writes_ = 0, place_ = 0;
    std::string mark_;
    std::map<std::string, std::set<u64>> seen_; // The places at which each event has been reported.
};

} // namespace hip
