#include "machine/memory.h"

namespace sim {
namespace {

constexpr u64 NEARBY = u64{1} << 32;

bool ascends(const Access& access) {
    u64 previous = 0;
    bool ascending = true;
    for_each_lane(access.lanes, [&](u32 lane) {
        ascending &= previous <= access.offsets[lane];
        previous = access.offsets[lane];
    });
    return ascending;
}

u64 distance(u64 first, u64 second) { return std::min(first - second, second - first); }

// Free of branches, so that it is vectorised. An inactive lane stands in for the first active one.
template <class Address>
[[gnu::always_inline]] inline bool aim_lanes(Access& access, u32 active, const Address* addresses, Address start) {
    const u32 first_lane = std::countr_zero(active), size = access.size;
    const Address first = addresses[first_lane] - start, origin = first - first_lane * size;
    Address lowest = first, highest = first, gaps = 0, all_bits = 0;
    for (u32 lane = 0; lane < LANES; lane++) {
        const Address is_active = Address{0} - (active >> lane & 1), offset = addresses[lane] - start;
        const Address counted = (offset & is_active) | (first & ~is_active);
        access.offsets[lane] = offset;
        lowest = std::min(lowest, counted);
        highest = std::max(highest, counted);
        all_bits |= counted;
        gaps |= (offset ^ (origin + lane * size)) & is_active;
    }
    access.lanes = active;
    access.low = lowest;
    access.high = u64{highest} + size;
    access.is_aligned = all_bits % CELL_BYTES == 0;
    access.is_contiguous = !gaps && std::has_single_bit((u64{active} >> first_lane) + 1);
    return access.region->holds(highest, size);
}

SIM_WITH_AVX2_CLONE bool aim_narrow(Access& access, u32 active, const u32* __restrict addresses) {
    return aim_lanes<u32>(access, active, addresses, 0);
}

SIM_WITH_AVX2_CLONE bool aim_wide(Access& access, u32 active, const u64* __restrict addresses, u64 start) {
    return aim_lanes(access, active, addresses, start);
}

} // namespace

bool Access::aim(u32 active, const u32* addresses) { return aim_narrow(*this, active, addresses); }

bool Access::aim(u32 active, const u64* addresses, u64 start) { return aim_wide(*this, active, addresses, start); }

bool Access::overlaps(const Access& other) const {
    if (region != other.region || high <= other.low || other.high <= low) return false;
    if (is_contiguous && other.is_contiguous) return true;
    if (region->kind == Region::Kind::scratch || !ascends(*this) || !ascends(other)) return true;
    for (u32 mine = lanes, theirs = other.lanes; mine && theirs;) {
        const u64 my_start = offsets[std::countr_zero(mine)], their_start = other.offsets[std::countr_zero(theirs)];
        if (my_start + size <= their_start) {
            mine &= mine - 1;
        } else if (their_start + other.size <= my_start) {
            theirs &= theirs - 1;
        } else {
            return true;
        }
    }
    return false;
}

void AddressSpace::map(Region& region) {
    const auto refuse = [&](const std::string& why) { fail(Fault::Kind::bad_request, region.name + " " + why); };
    if (region.address + region.size < region.address) refuse("runs past the last address");
    const auto next = std::ranges::lower_bound(regions_, region.address, {}, &Region::address);
    if (next != regions_.end() && (*next)->address - region.address < std::max<u64>(region.size, 1)) {
        refuse("overlaps " + (*next)->name);
    }
    if (next != regions_.begin() && region.address - next[-1]->address < next[-1]->size) {
        refuse("overlaps " + next[-1]->name);
    }
    regions_.insert(next, &region);
}

void AddressSpace::unmap(const Region& region) {
    const auto found = std::ranges::lower_bound(regions_, region.address, {}, &Region::address);
    if (found != regions_.end() && *found == &region) regions_.erase(found);
}

Region& AddressSpace::holder(u64 address, u64 size, bool writes) const {
    const auto next = std::ranges::upper_bound(regions_, address, {}, &Region::address);
    if (next == regions_.begin() || !next[-1]->holds(address - next[-1]->address, size)) stray(address, size, writes);
    Region& region = *next[-1];
    if (writes && region.kind == Region::Kind::constant) {
        crash("write to read-only memory: " + region.name + ", at byte " + std::to_string(address - region.address));
    }
    return region;
}

void AddressSpace::stray(u64 address, u64 size, bool writes) const {
    if (address - SERVICES_ADDRESS < NEARBY) not_modelled("printf, assert, malloc or the runtime's queue");
    std::string fault = std::string(writes ? "write" : "read") + " outside every buffer\n" + std::to_string(size) +
                        " bytes at " + hex(address);
    const auto gap = [&](const Region* region) {
        if (region->kind == Region::Kind::host_service) return ~u64{0}; // The user's code never indexes it.
        return std::min(distance(address, region->address), distance(address, region->address + region->size));
    };
    const auto nearest = std::ranges::min_element(regions_, {}, gap);
    if (nearest != regions_.end() && gap(*nearest) <= NEARBY) {
        fault += ": byte " + std::to_string(static_cast<i64>(address - (*nearest)->address)) + " of " +
                 (*nearest)->name + ", which has " + std::to_string((*nearest)->size);
    }
    crash(fault);
}

} // namespace sim
