// Finds accesses that nothing orders, whether or not they changed a result. It never changes one itself.
//
// Two accesses to a byte, one of them a write, are ordered if the first was retired before its wave signalled a barrier
// or set a flag, and the second was issued after its wave had passed that barrier or seen that flag. Within a wave the
// first must be retired before the second is issued, unless their path keeps them in order. Where the detector has to
// approximate, it takes accesses to be ordered.
#pragma once

#include "machine/dispatch.h"
#include "races/shadow.h"

#include <deque>
#include <unordered_map>

namespace sim {

// How an access takes part in synchronisation.
enum class Role : u8 {
    plain,  // Atomic if its scope is wider than the workgroup.
    update, // An atomic read-modify-write.
    lock,   // A swap or compare-and-swap, which plain stores legitimately race with when they unlock.
};

struct Race {
    enum class Space : u8 { lds, registers, global };
    struct Side {
        u32 wave; // Its serial number.
        u32 line;
        const char* action;
    };

    Space space;
    std::string name; // Of the register or the region.
    u64 offset;
    Side first, second;
    bool overtook;
};

class RaceDetector {
public:
    explicit RaceDetector(const Dispatch& dispatch);
    RaceDetector(const RaceDetector&) = delete;
    RaceDetector& operator=(const RaceDetector&) = delete;
    ~RaceDetector();

    // Each is called as its operation takes effect. `unchanged` has the lanes that stored what was there already.
    void read(const Operation& operation, const Access& access);
    void write(const Operation& operation, const Access& access, u32 unchanged, Role role = Role::plain);
    void read(const Operation& operation, Region& region, u64 offset, u64 size);
    // Before the write, which stores `values`, or zeros if that is null.
    void write(const Operation& operation, Region& region, u64 offset, u64 size, const u8* values);

    // The wave is about to execute an instruction that uses a register with a load pending.
    void check_registers(const Wave& wave);
    static void invalidated(Wave& wave);
    // Adds all that the wave knows to be complete.
    static void release(const Wave& wave, Clock& clock);

    const Clock first_clock;
    std::vector<Race> found;

private:
    class Check;
    struct Published {
        u32 since; // The moment of the cluster's first release.
        Clock clock;
    };

    Shadow& shadow_of(Region& region);
    void release(const Operation& operation, const Access& access, bool is_atomic);
    void acquire(const Operation& operation, const Access& access);
    [[nodiscard]] bool is_published(const Mark& mark, u32 moment) const;
    Race* entry_for(u32 first_line, u32 second_line, bool overtook);

    const Code& code_;
    u32 waves_per_group_, waves_per_cluster_;
    u32 moment_ = 0; // Counts the clusters that have released anything to others.
    std::unordered_map<u32, Published> published_;
    std::deque<Shadow> shadows_;
    std::vector<Region*> global_regions_; // Those that have a shadow.
};

} // namespace sim
