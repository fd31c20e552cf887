#include "memory.h"

#include <sys/mman.h>

namespace hip {
namespace {

using Kind = Allocation::Kind;

// With the gap that follows it, so that a small overrun does not reach the next allocation.
u64 reserved_bytes(u64 size) {
    constexpr u64 UNIT = 1 << 16;
    return (size / UNIT + 2) * UNIT;
}

} // namespace

void* Memory::allocate(const char* call, size_t size, Kind kind, unsigned flags) {
    if (!size) return nullptr;
    require(size <= free_bytes(), hipErrorOutOfMemory);
    const u64 reserved = reserved_bytes(size);
    void* start = mmap(pointer_to(heap_end_), reserved, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    const std::string name = "allocation " + std::to_string(++count_) + " (" + call + ")";
    if (start == MAP_FAILED || sim_map(device_, name.c_str(), address_of(start), start, size, 0) != SIM_OK) {
        if (start != MAP_FAILED) munmap(start, reserved);
        fail(hipErrorOutOfMemory, EventKind::machine,
             "the host has no room for " + std::to_string(size) + " bytes of simulated memory");
    }
    heap_end_ += reserved;
    used_ += size;
    allocations_[address_of(start)] = {static_cast<char*>(start), size, kind, flags, name};
    return start;
}

bool Memory::add_registered(const std::string& name, void* start, size_t size, unsigned flags) {
    if (sim_map(device_, name.c_str(), address_of(start), start, size, 0) != SIM_OK) return false;
    allocations_[address_of(start)] = {static_cast<char*>(start), size, Kind::registered, flags, name};
    return true;
}

void Memory::add_variable(void* start, size_t size) {
    allocations_[address_of(start)] = {static_cast<char*>(start), size, Kind::variable, 0};
}

void Memory::release(void* start) {
    const auto removed = allocations_.extract(address_of(start));
    if (!removed || removed.mapped().kind == Kind::variable) return;
    sim_unmap(device_, removed.key());
    if (removed.mapped().kind == Kind::registered) return;
    munmap(start, reserved_bytes(removed.mapped().size));
    used_ -= removed.mapped().size;
}

void Memory::release_all_but_managed_variables() {
    for (auto next = allocations_.begin(); next != allocations_.end();) {
        const Allocation& each = next++->second;
        if (each.kind != Kind::managed || each.flags != MANAGED_VARIABLE) release(each.start);
    }
}

const Allocation* Memory::holding(const void* place) const {
    auto found = allocations_.upper_bound(address_of(place));
    if (found == allocations_.begin()) return nullptr;
    --found;
    return address_of(place) - found->first < found->second.size ? &found->second : nullptr;
}

const Allocation* Memory::starting_at(const void* place) const {
    const Allocation* found = holding(place);
    return found && found->start == place ? found : nullptr;
}

bool Memory::is_in_heap(const void* place) const {
    return address_of(place) >= HEAP_START && address_of(place) < heap_end_;
}

} // namespace hip
