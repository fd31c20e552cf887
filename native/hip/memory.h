// The memory that kernels can reach. All of it is ordinary memory of this process, at the same address on both sides.
#pragma once

#include "failure.h"

#include <regress_sim.h>

#include <map>

namespace hip {

constexpr u64 DEVICE_MEMORY_BYTES = u64{432} << 30; // Only the pages that are touched take up the host's memory.

struct Allocation {
    enum class Kind : std::uint8_t {
        device,
        managed,
        pinned,
        registered, // The program's own memory.
        variable,   // Part of a module.
    };

    char* start;
    size_t size;
    Kind kind;
    unsigned flags;
    std::string name;

    [[nodiscard]] bool is_on_device() const { return kind == Kind::device || kind == Kind::variable; }
    [[nodiscard]] bool is_on_host() const { return kind == Kind::pinned || kind == Kind::registered; }
    [[nodiscard]] size_t bytes_from(const void* place) const { return start + size - static_cast<const char*>(place); }
};

class Memory {
public:
    explicit Memory(sim_device* device) : device_(device) {}

    // `call` names it in messages. It is null if `size` is 0.
    void* allocate(const char* call, size_t size, Allocation::Kind kind, unsigned flags = 0);
    // Returns false if it overlaps other memory.
    bool add_registered(const std::string& name, void* start, size_t size, unsigned flags);
    void add_variable(void* start, size_t size);
    void release(void* start); // Of any kind.
    void release_all_but_managed_variables();

    [[nodiscard]] const std::map<u64, Allocation>& allocations() const { return allocations_; }
    [[nodiscard]] const Allocation* holding(const void* place) const;
    [[nodiscard]] const Allocation* starting_at(const void* place) const;
    // Whether only the runtime could have given out this address.
    [[nodiscard]] bool is_in_heap(const void* place) const;
    [[nodiscard]] u64 free_bytes() const { return DEVICE_MEMORY_BYTES - used_; }

    static constexpr unsigned MANAGED_VARIABLE = 1U << 31; // A flag of the managed memory that a reset keeps.

private:
    // Fixed addresses make a seed replay even where a result depends on them. None is used twice, so that a use after
    // a free always faults.
    static constexpr u64 HEAP_START = 0x2000'4000'0000;

    sim_device* device_;
    std::map<u64, Allocation> allocations_;
    u64 heap_end_ = HEAP_START, used_ = 0, count_ = 0;
};

} // namespace hip
