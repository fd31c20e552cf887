// Moves between lanes, and between registers chosen at run time.
#include "instructions/dpp.h"
#include "instructions/families.h"

namespace sim::SIM_WIDTH {
namespace {

// A source of 32 bits, copied so that the result may overwrite it.
struct Source {
    Source(Decoding& op, u32 position, Bank bank) : source(op, position, Type::u32, bank) {}

    [[nodiscard]] Row read(const Registers& wave) const {
        RowPair space;
        return *source.read(wave, space);
    }

    VectorSource source;
};

Action read_lane(Decoding& op) {
    return [from = op.vgpr_source(1, Bank::src0), lane = op.scalar(2), to = op.scalar_destination(0)](Registers& wave) {
        to.write32(wave, wave.vgprs[from][lane.read32(wave) % LANES]);
    };
}

// With no lane active it reads lane 0.
Action read_first_lane(Decoding& op) {
    return [from = op.vgpr_source(1, Bank::src0), to = op.scalar_destination(0)](Registers& wave) {
        to.write32(wave, wave.vgprs[from][std::countr_zero(wave.exec()) % LANES]);
    };
}

Action write_lane(Decoding& op) {
    return [to = op.vgpr_destination(0), value = op.scalar(1), lane = op.scalar(2)](Registers& wave) {
        wave.vgprs[to][lane.read32(wave) % LANES] = value.read32(wave);
    };
}

// `v_permlane16*` and `v_permlanex16*`, in which `op_sel` holds what DPP calls `fi` and `bound_ctrl`.
class RowPermutation {
public:
    RowPermutation(Decoding& op, bool crosses)
        : values_(op, 1, Bank::src0), target_(op.vgpr_destination(0)), other_row_(crosses ? HALF_WAVE : 0),
          reads_inactive_((op.bit_list("op_sel") & 1) != 0), invalid_is_zero_((op.bit_list("op_sel") & 2) != 0) {}

    // The low four bits of `positions` say where each lane reads, in its own row of 16 lanes or in the other.
    void apply(Registers& wave, const Row& positions) const {
        LaneMap sources;
        for (u32 lane = 0; lane < LANES; lane++)
            sources[lane] = ((lane & HALF_WAVE) ^ other_row_) + positions[lane] % HALF_WAVE;
        const u32 valid = reads_inactive_ ? ALL_LANES : lanes_that_read(sources, wave.exec());
        Row moved;
        gather(values_.read(wave), sources, valid, moved);
        copy_lanes(wave.vgprs[target_], moved, wave.exec() & (invalid_is_zero_ ? ALL_LANES : valid));
    }

private:
    Source values_;
    u32 target_;
    u32 other_row_;
    bool reads_inactive_;
    bool invalid_is_zero_;
};

// Two scalars hold a nibble for each position in a row.
template <bool crosses>
Action permute_rows_by_scalars(Decoding& op) {
    return [permutation = RowPermutation(op, crosses), low = op.scalar(2), high = op.scalar(3)](Registers& wave) {
        const u64 nibbles = low.read32(wave) | (u64{high.read32(wave)} << 32);
        Row positions;
        for (u32 n = 0; n < HALF_WAVE; n++)
            positions[n] = positions[n + HALF_WAVE] = static_cast<u32>(nibbles >> (4 * n));
        permutation.apply(wave, positions);
    };
}

template <bool crosses>
Action permute_rows_by_vector(Decoding& op) {
    return [permutation = RowPermutation(op, crosses), positions = Source(op, 2, Bank::src1)](Registers& wave) {
        permutation.apply(wave, positions.read(wave));
    };
}

// The builder of HIP's shuffles, in groups of a given width. A lane whose source is outside its group reads itself.
struct Shuffle {
    u64 (*source)(u64 position, u64 amount, u64 width);
    bool is_xor = false;

    [[nodiscard]] LaneMap sources(const Registers& wave, u32 amount, u32 width) const {
        if (!std::has_single_bit(width) || width > LANES) not_modelled(wave, "a width of " + std::to_string(width));
        // HIP lets such a mask reach an earlier group, and the hardware may not.
        if (is_xor && width <= amount && amount < LANES) not_modelled(wave, "a mask beyond the width");
        LaneMap lanes;
        for (u32 lane = 0; lane < LANES; lane++) {
            const u32 own = lane & (width - 1);
            const u64 position = source(own, amount, width);
            lanes[lane] = position < width ? lane - own + position : lane;
        }
        if ((wave.exec() & ~lanes_that_read(lanes, wave.exec())) != 0)
            not_modelled(wave, "a read from an inactive lane");
        return lanes;
    }

    Action operator()(Decoding& op) const {
        const Source values(op, 1, Bank::src0);
        return
            [*this, values, amount = op.scalar(2), width = op.scalar(3), to = op.vgpr_destination(0)](Registers& wave) {
                if (wave.exec() == 0) return;
                Row moved;
                gather(values.read(wave), sources(wave, amount.read32(wave), width.read32(wave)), ALL_LANES, moved);
                copy_lanes(wave.vgprs[to], moved, wave.exec());
            };
    }
};

// The upper 16 lanes of the first register change places with the lower 16 of the second.
Action swap_rows(Decoding& op) {
    return [first = op.vgpr_destination(0), second = op.vgpr_destination(1, 1, Bank::src0)](Registers& wave) {
        if (!runs_on_whole_wave(wave)) return;
        for (u32 n = 0; n < HALF_WAVE; n++) std::swap(wave.vgprs[first][HALF_WAVE + n], wave.vgprs[second][n]);
    };
}

template <Type type>
Action swap_registers(Decoding& op) {
    const Signature signature("u32 = u32");
    const Arithmetic move = [](u32 a) { return a; };
    Computation to_first(op, signature, move);
    to_first.sources[0] = {op, 1, type, Bank::src0};
    to_first.destination = {op, 0, type};
    Computation to_second(op, signature, move);
    to_second.sources[0] = {op, 0, type, Bank::dst};
    to_second.destination = {op, 1, type, 0, Bank::src0};
    return together(to_first, to_second);
}

// M0 is added to a register's number. Past the last register, a source is v0 and a result is dropped.
template <bool indexes_source, bool indexes_target>
Action move_relative(Decoding& op) {
    const u32 source = indexes_source ? op.vgpr_source(1, Bank::src0) : 0;
    const u32 target = op.vgpr_destination(0);
    const Source values(op, 1, Bank::src0);
    return [source, target, values, m0 = op.implicit_source(M0), count = op.vgprs](Registers& wave) {
        const u32 from = source + m0.read32(wave);
        const u32 to = target + (indexes_target ? m0.read32(wave) : 0);
        const Row moved = indexes_source ? wave.vgprs[from < count ? from : 0] : values.read(wave);
        if (to < count) copy_lanes(wave.vgprs[to], moved, wave.exec());
    };
}

// The rest go through the LDS queue. They touch no byte of LDS, but their results arrive as a load's do.

// The lane that each lane's byte address names.
struct AddressedLanes {
    explicit AddressedLanes(Decoding& op) : addresses(op.vgpr_source(1, Bank::src0)), offset(op.number("offset")) {}

    [[nodiscard]] LaneMap read(const Registers& wave) const {
        LaneMap lanes;
        const Row row = wave.vgprs[addresses];
        for (u32 lane = 0; lane < LANES; lane++) lanes[lane] = (row[lane] + offset) / 4 % LANES;
        return lanes;
    }

    u32 addresses;
    u32 offset;
};

// A lane whose source is not among the `readable` ones gets 0.
void pull_through_queue(Registers& wave, u32 from, const LaneMap& sources, u32 readable, u32 to) {
    Row moved;
    gather(wave.vgprs[from], sources, lanes_that_read(sources, readable), moved);
    write_when_complete(wave, to, moved);
}

template <bool reads_inactive>
Action pull(Decoding& op) {
    return [lanes = AddressedLanes(op), from = op.vgpr_source(2, Bank::src1),
            to = op.vgpr_destination(0)](Registers& wave) {
        pull_through_queue(wave, from, lanes.read(wave), reads_inactive ? ALL_LANES : wave.exec(), to);
    };
}

Action push(Decoding& op) {
    return [lanes = AddressedLanes(op), from = op.vgpr_source(2, Bank::src1),
            to = op.vgpr_destination(0)](Registers& wave) {
        const LaneMap targets = lanes.read(wave);
        Row received{};
        for (u32 lane = 0; lane < LANES; lane++) {
            if (has_lane(wave.exec(), lane)) received[targets[lane]] = wave.vgprs[from][lane];
        }
        write_when_complete(wave, to, received);
    };
}

Action swizzle(Decoding& op) {
    op.modifier("offset"); // The listing spells the pattern out, and the encoding is simpler to read.
    const u32 pattern = op.instruction.words[0] & 0xFFFF;
    if (pattern >= 0xC000) op.unsupported("the rotate and FFT modes");
    LaneMap sources;
    for (u32 lane = 0; lane < LANES; lane++) {
        const u32 in_quad = (lane & ~3U) + bit_field(pattern, 2 * (lane & 3), 2);
        const u32 by_masks = (((lane & pattern) | (pattern >> 5)) ^ (pattern >> 10)) % LANES;
        sources[lane] = (pattern & 0x8000) != 0 ? in_quad : by_masks;
    }
    return [sources, from = op.vgpr_source(1, Bank::src0), to = op.vgpr_destination(0)](Registers& wave) {
        pull_through_queue(wave, from, sources, wave.exec(), to);
    };
}

} // namespace

void add_lanes(Table& table) {
    table.start_family("Moves between lanes, and between registers chosen at run time");
    table.add("v_readlane_b32", &read_lane);
    table.add("v_readfirstlane_b32", &read_first_lane);
    table.add("v_writelane_b32", &write_lane);
    table.add("v_permlane16_b32", &permute_rows_by_scalars<false>);
    table.add("v_permlanex16_b32", &permute_rows_by_scalars<true>);
    table.add("v_permlane16_var_b32", &permute_rows_by_vector<false>);
    table.add("v_permlanex16_var_b32", &permute_rows_by_vector<true>);
    table.add("v_permlane16_swap_b32", &swap_rows);
    table.add("v_permlane_bcast_b32", Shuffle{[](u64, u64 lane, u64 width) { return lane & (width - 1); }});
    table.add("v_permlane_up_b32", Shuffle{[](u64 own, u64 distance, u64) { return own - distance; }});
    table.add("v_permlane_down_b32", Shuffle{[](u64 own, u64 distance, u64) { return own + distance; }});
    table.add("v_permlane_xor_b32", Shuffle{[](u64 own, u64 bits, u64) { return own ^ bits; }, true});
    table.add("v_swap_b16", &swap_registers<Type::u16>);
    table.add("v_swap_b32", &swap_registers<Type::u32>);
    table.add("v_movrels_b32", &move_relative<true, false>);
    table.add("v_movreld_b32", &move_relative<false, true>);
    table.add("v_movrelsd_b32", &move_relative<true, true>);
    table.add("ds_bpermute_b32", &pull<false>);
    table.add("ds_bpermute_fi_b32", &pull<true>);
    table.add("ds_permute_b32", &push);
    table.add("ds_swizzle_b32", &swizzle);
}

} // namespace sim::SIM_WIDTH
