#include "operations/addressing.h"

#include "machine/machine.h"

namespace sim {
namespace {

constexpr u32 SCRATCH_LANE_SHIFT = 52; // Where a flat pointer to scratch names its lane.

u64 sign_extended(u32 value) { return static_cast<u64>(i64{static_cast<i32>(value)}); }

bool is_off(const Decoding& op, u32 position) {
    return position >= op.operand_count() || op.operand(position).text == "off";
}

template <class Test>
u32 lanes_where(u32 lanes, Test test) {
    u32 chosen = 0;
    for_each_lane(lanes, [&](u32 lane) { chosen |= static_cast<u32>(test(lane)) << lane; });
    return chosen;
}

[[noreturn]] void outside_scratch(u64 offset, u32 size, u64 limit) {
    crash("access outside the lane's scratch\n" + std::to_string(size) + " bytes at " +
          std::to_string(static_cast<i64>(offset)) + ", where it has " + std::to_string(limit));
}

Access& new_access(Operation& operation, Region& region, u32 size, bool writes, u32 first_row) {
    Access& access = operation.accesses.emplace_back();
    access.region = &region;
    access.size = size;
    access.writes = writes;
    access.first_row = first_row;
    operation.writes |= writes;
    return access;
}

// `offsets` become relative to the scratch of the whole wave.
template <class OwnerOf>
void add_scratch_access(Operation& operation, u32 lanes, u32 size, bool writes, u64* offsets, OwnerOf owner_of) {
    if (!lanes) return;
    const u64 limit = operation.wave->machine->dispatch.scratch_bytes;
    for_each_lane(lanes, [&](u32 lane) {
        if (size > limit || offsets[lane] > limit - size) outside_scratch(offsets[lane], size, limit);
        offsets[lane] += owner_of(lane) * limit;
    });
    new_access(operation, operation.wave->scratch(), size, writes, 0).aim(lanes, offsets);
}

SIM_WITH_AVX2_CLONE void add_indexes(u64* __restrict addresses, u64 start, const Row& indexes, i32 scale) {
    for (u32 lane = 0; lane < LANES; lane++) {
        addresses[lane] = start + static_cast<u64>(i64{static_cast<i32>(indexes[lane])} * scale);
    }
}

} // namespace

void outside_lds(const Wave& wave, u64 address, u64 size, bool writes) {
    const u64 has = wave.group->lds.size;
    if (!has) {
        misfit("it uses LDS, and the launch gives it none; set `shared_bytes` (for Triton, to the kernel's "
               "metadata.shared)");
    }
    crash(std::string(writes ? "write" : "read") + " outside the workgroup's LDS\n" + std::to_string(size) +
          " bytes at " + hex(address) + ", where it has " + std::to_string(has) +
          "; if the kernel needs more dynamic LDS, raise `shared_bytes`");
}

void add_lds_access(Operation& operation, const u32* addresses, u32 lanes, u32 size, bool writes, u32 first_row) {
    if (!lanes) return;
    Access& access = new_access(operation, operation.wave->group->lds, size, writes, first_row);
    if (!access.aim(lanes, addresses)) {
        outside_lds(*operation.wave, access.high - size, size, writes);
    }
}

void add_global_accesses(Operation& operation, const u64* addresses, u32 lanes, u32 size, bool writes, u32 first_row) {
    while (lanes) {
        Region& region = operation.wave->machine->memory.holder(addresses[std::countr_zero(lanes)], size, writes);
        Access& access = new_access(operation, region, size, writes, first_row);
        if (access.aim(lanes, addresses, region.address)) return;
        const auto is_inside = [&](u32 lane) { return region.holds(addresses[lane] - region.address, size); };
        access.aim(lanes_where(lanes, is_inside), addresses, region.address);
        lanes &= ~access.lanes;
    }
}

BufferExtent buffer_extent(const Wave& wave, u32 descriptor) {
    // Bits 56:0 are the base and 101:57 the size. The stride, in 121:108, adds nothing to an access with no index,
    // unless bit 125 brings it into the range check. Bit 124 turns swizzling on, and 127:126 are the type.
    const u32* words = &wave.sgprs[descriptor];
    const bool checks_stride = words[3] >> 29 & 1 && words[3] >> 12 & 0x3FFF;
    if (words[3] & 0xD000'0000 || checks_stride)
        not_modelled(wave, "a structured, swizzled or typed buffer descriptor");
    return {.base = words[0] | u64{words[1] & 0x1FF'FFFF} << 32,
            .size = words[1] >> 25 | u64{words[2]} << 7 | u64{words[3] & 0x3F} << 39};
}

Addressing Addressing::lds(Decoding& op, u32 position, u32 size, bool writes, Bank bank) {
    Addressing made(Space::lds, size, writes);
    made.vgpr_ = op.vgpr_source(position, bank);
    made.offset_ = static_cast<u64>(op.number("offset"));
    return made;
}

Addressing Addressing::lds_pair(Decoding& op, u32 position, u32 size, bool writes, u32 stride) {
    Addressing made = lds(op, position, size, writes);
    made.is_pair_ = true;
    made.offset_ = static_cast<u64>(op.number("offset0")) * size * stride;
    made.second_offset_ = static_cast<u64>(op.number("offset1")) * size * stride;
    return made;
}

Addressing Addressing::pointer(Decoding& op, Space space, u32 vector, u32 scalar, u32 size, bool writes) {
    Addressing made(space, size, writes);
    const bool is_scratch = space == Space::scratch;
    made.offset_ = static_cast<u64>(op.number("offset"));
    made.has_base_ = !is_off(op, scalar);
    if (made.has_base_) made.base_ = op.scalar(scalar, is_scratch ? Type::u32 : Type::u64);
    if ((is_scratch || made.has_base_) && op.flag("scale_offset")) made.scale_ = size;
    if (!is_scratch || !is_off(op, vector)) {
        made.vgpr_ = op.vgpr_source(vector, Bank::src0, is_scratch || made.has_base_ ? 1 : 2);
    }
    return made;
}

Addressing Addressing::buffer(Decoding& op, u32 size, bool writes, bool whole) {
    Addressing made(Space::buffer, size, writes);
    made.is_whole_ = whole;
    made.offset_ = static_cast<u64>(op.number("offset"));
    if (op.flag("offen")) made.vgpr_ = op.vgpr_source(1, Bank::src0);
    made.descriptor_ = op.sgprs(2, 4);
    made.base_ = op.scalar(3);
    return made;
}

void Addressing::locate(Operation& operation) const {
    if (!operation.lanes) return;
    switch (space_) {
    case Space::lds: return locate_in_lds(operation);
    case Space::scratch: return locate_in_scratch(operation);
    case Space::flat: return locate_flat(operation);
    case Space::buffer: return locate_in_buffer(operation);
    case Space::global: break;
    }
    u64 addresses[LANES];
    global_addresses(*operation.wave, addresses);
    add_global_accesses(operation, addresses, operation.lanes, size_, writes_);
}

void Addressing::global_addresses(const Wave& wave, u64* addresses) const {
    const Row& low = wave.vgprs[vgpr_];
    if (has_base_) {
        add_indexes(addresses, base_.read64(wave) + offset_, low, static_cast<i32>(scale_));
    } else {
        const Row& high = wave.vgprs[vgpr_ + 1];
        const u64 offset = offset_;
        for (u32 lane = 0; lane < LANES; lane++) addresses[lane] = (low[lane] | u64{high[lane]} << 32) + offset;
    }
}

// The sum wraps at 32 bits, which compilers rely on for a negative base.
void Addressing::locate_in_lds(Operation& operation) const {
    const Wave& wave = *operation.wave;
    const Region& lds = wave.group->lds;
    const Row& bases = wave.vgprs[vgpr_];
    const auto offset = static_cast<u32>(offset_);
    Row addresses;
    u32 all_bits = 0;
    for (u32 lane = 0; lane < LANES; lane++) all_bits |= addresses[lane] = bases[lane] + offset;
    const bool may_mask =
        masking_ == Masking::outside ? !lds.holds(all_bits, size_) : masking_ == Masking::far && all_bits >> 30;
    if (may_mask && lds.size) {
        operation.lanes = lanes_where(operation.lanes, [&](u32 lane) {
            const u32 address = addresses[lane];
            return masking_ == Masking::outside ? lds.holds(address, size_) : address - (1U << 30) >= 2U << 30;
        });
    }
    add_lds_access(operation, addresses.lanes, operation.lanes, size_, writes_);
    if (!is_pair_) return;
    const auto distance = static_cast<u32>(second_offset_ - offset_);
    for (u32& address : addresses.lanes) address += distance;
    add_lds_access(operation, addresses.lanes, operation.lanes, size_, writes_, size_ / 4);
}

void Addressing::locate_in_scratch(Operation& operation) const {
    const Wave& wave = *operation.wave;
    const u64 start = offset_ + sign_extended(base_.read32(wave));
    u64 offsets[LANES];
    for (u32 lane = 0; lane < LANES; lane++) {
        offsets[lane] = start + (vgpr_ == NO_VGPR ? 0 : sign_extended(wave.vgprs[vgpr_][lane]) * scale_);
    }
    add_scratch_access(operation, operation.lanes, size_, writes_, offsets, [](u32 lane) { return lane; });
}

void Addressing::locate_flat(Operation& operation) const {
    u64 pointers[LANES];
    global_addresses(*operation.wave, pointers);
    const auto in_aperture = [&](u64 aperture) {
        return lanes_where(operation.lanes, [&](u32 lane) { return pointers[lane] >> APERTURE_SHIFT == aperture; });
    };
    if (operation.counter == Counter::ds) {
        operation.lanes = in_aperture(LDS_APERTURE);
        Row addresses;
        for (u32 lane = 0; lane < LANES; lane++) addresses[lane] = static_cast<u32>(pointers[lane]);
        return add_lds_access(operation, addresses.lanes, operation.lanes, size_, writes_);
    }
    operation.lanes &= ~in_aperture(LDS_APERTURE);
    const u32 in_scratch = in_aperture(SCRATCH_APERTURE);
    u64 offsets[LANES];
    for (u32 lane = 0; lane < LANES; lane++) offsets[lane] = sign_extended(static_cast<u32>(pointers[lane]));
    add_scratch_access(operation, in_scratch, size_, writes_, offsets,
                       [&](u32 lane) { return (pointers[lane] >> SCRATCH_LANE_SHIFT) % LANES; });
    add_global_accesses(operation, pointers, operation.lanes & ~in_scratch, size_, writes_);
}

// What lies outside the buffer reads as zero, and is not written. The scalar offset counts towards its size.
void Addressing::locate_in_buffer(Operation& operation) const {
    const Wave& wave = *operation.wave;
    const BufferExtent buffer = buffer_extent(wave, descriptor_);
    const u64 start = buffer.base + offset_ + base_.read32(wave), end = buffer.base + buffer.size;
    u64 addresses[LANES];
    for (u32 lane = 0; lane < LANES; lane++) addresses[lane] = start + (vgpr_ == NO_VGPR ? 0 : wave.vgprs[vgpr_][lane]);
    const auto inside = [&](u32 lanes, u32 size) {
        return lanes_where(lanes,
                           [&](u32 lane) { return addresses[lane] >= buffer.base && addresses[lane] + size <= end; });
    };
    const u32 whole = inside(operation.lanes, size_);
    add_global_accesses(operation, addresses, whole, size_, writes_);
    if (whole == operation.lanes) return;
    if (is_whole_) {
        if (operation.registers) not_modelled(wave, "the result for an address outside the buffer");
        return;
    }
    if (!writes_) std::ranges::fill(operation.data, Row{});
    for (u32 row = 0, cut = operation.lanes & ~whole; row + 1 < size_ / 4 && (cut = inside(cut, 4)); row++) {
        add_global_accesses(operation, addresses, cut, 4, writes_, row);
        for (u64& address : addresses) address += 4;
    }
}

} // namespace sim
