// Tensor loads and stores. One moves a whole tile between global memory and LDS, once for the wave and whatever EXEC
// is. Its descriptor is in two or four groups of SGPRs.
#include "decode/catalog.h"
#include "machine/machine.h"
#include "operations/addressing.h"
#include "operations/effects.h"

#include <cstring>

namespace sim {
namespace {

constexpr u32 GROUPS = 4, DIMENSIONS = 5, NO_GROUP = ~0U;
constexpr std::array<u32, GROUPS> GROUP_WORDS{4, 8, 4, 4};

struct Field {
    u32 group, first_bit, bits;
};

constexpr Field COUNT{0, 0, 2};  // 0 moves nothing.
constexpr Field TYPE{0, 126, 2}; // Any but 2 moves nothing either. AMD's kernels clear it to switch a prefetch off.
constexpr Field WIDE_INDEXES{0, 30, 1}, GATHERS{0, 31, 1}, LDS_ADDRESS{0, 32, 32}, GLOBAL_ADDRESS{0, 64, 57};
constexpr Field MULTICAST_MASK{1, 0, 16}, LOG_ELEMENT_BYTES{1, 16, 2}, ARRIVES{1, 18, 1}, ITERATES{1, 19, 1};
constexpr Field PADDED{1, 20, 1}, PAD_INTERVAL{1, 22, 3}, PAD_AMOUNT{1, 25, 7}, BARRIER_QWORD{1, 32, 16};
// By dimension. The first is contiguous, and so has no stride.
constexpr Field TILE[DIMENSIONS] = {{1, 112, 16}, {1, 128, 16}, {1, 144, 16}, {2, 112, 16}, {3, 80, 16}};
constexpr Field EXTENTS[DIMENSIONS] = {{1, 48, 32}, {1, 80, 32}, {2, 0, 32}, {2, 32, 32}, {3, 48, 32}};
constexpr Field STRIDES[DIMENSIONS] = {{}, {1, 160, 48}, {1, 208, 48}, {2, 64, 48}, {3, 0, 48}};

class Descriptor {
public:
    Descriptor(const Wave& wave, const std::array<u32, GROUPS>& first_sgprs) {
        for (u32 group = 0; group < GROUPS; group++) {
            if (first_sgprs[group] == NO_GROUP) continue;
            std::copy_n(&wave.sgprs[first_sgprs[group]], GROUP_WORDS[group], words_[group]);
        }
    }

    u64 operator[](Field field) const {
        const u32* words = &words_[field.group][field.first_bit / 32];
        return (words[0] | u64{words[1]} << 32) >> field.first_bit % 32 & ((u64{1} << field.bits) - 1);
    }

    // The last two groups of a gather or scatter hold its rows.
    [[nodiscard]] u32 index_bits() const { return (*this)[WIDE_INDEXES] ? 32 : 16; }
    [[nodiscard]] u64 row_index(u32 number) const {
        const u32 bit = number * index_bits();
        return (*this)[{2 + bit / 128, bit % 128, index_bits()}];
    }

private:
    u32 words_[GROUPS][9] = {};
};

// Turns the rows of a tile, in the order of LDS, into runs.
class RunMaker {
public:
    RunMaker(Operation& operation, const Descriptor& descriptor, bool stores)
        : operation_(operation), stores_(stores), element_bytes_(u64{1} << descriptor[LOG_ELEMENT_BYTES]),
          row_bytes_(descriptor[TILE[0]] * element_bytes_),
          inside_bytes_(std::min(row_bytes_, descriptor[EXTENTS[0]] * element_bytes_)),
          global_(descriptor[GLOBAL_ADDRESS]), lds_(descriptor[LDS_ADDRESS]) {
        // A store ignores padding. Triton relies on that: it leaves the bit set, and widens the tile.
        if (!descriptor[PADDED] || stores) return;
        pad_interval_ = until_padding_ = u64{8} << descriptor[PAD_INTERVAL];
        pad_bytes_ = 4 * (descriptor[PAD_AMOUNT] + 1);
    }

    void require_room(u64 rows) const {
        const u64 has = operation_.wave->group->lds.size;
        if (rows <= has / row_bytes_) return;
        if (!has) outside_lds(*operation_.wave, lds_, row_bytes_, !stores_);
        crash("a tile larger than the workgroup's LDS\n" + grouped(rows) + " rows of " + grouped(row_bytes_) +
              " bytes, where it has " + grouped(has));
    }

    void add_row(u64 first_element, bool is_inside) {
        const u64 inside = is_inside ? inside_bytes_ : 0, address = global_ + first_element * element_bytes_;
        if (inside) {
            Region& region = operation_.wave->machine->memory.holder(address, inside, stores_);
            add_bytes(&region, address - region.address, inside);
        }
        add_bytes(nullptr, 0, row_bytes_ - inside);
    }

private:
    void add_bytes(Region* region, u64 offset, u64 left) {
        while (left) {
            const u64 size = std::min(left, until_padding_);
            if (region || !stores_) {
                if (!operation_.wave->group->lds.holds(lds_, size)) outside_lds(*operation_.wave, lds_, size, !stores_);
                operation_.runs.push_back({region, offset, static_cast<u32>(lds_), static_cast<u32>(size)});
            }
            left -= size;
            offset += size;
            lds_ += size;
            until_padding_ -= size;
            if (until_padding_) continue;
            lds_ += pad_bytes_;
            until_padding_ = pad_interval_;
        }
    }

    Operation& operation_;
    bool stores_;
    u64 element_bytes_, row_bytes_, inside_bytes_, global_, lds_;
    u64 pad_interval_ = NEVER, until_padding_ = NEVER, pad_bytes_ = 0;
};

void add_gathered_rows(const Wave& wave, const Descriptor& descriptor, RunMaker& runs) {
    const u64 rows = descriptor[TILE[1]];
    if (rows * descriptor.index_bits() > 256) not_modelled(wave, "a gather of more rows than it has indexes for");
    runs.require_room(rows);
    for (u32 number = 0; number < rows; number++) {
        const u64 row = descriptor.row_index(number);
        runs.add_row(row * descriptor[STRIDES[1]], row < descriptor[EXTENTS[1]]);
    }
}

// A size of 0 marks a dimension that is not used.
void add_dense_rows(const Descriptor& descriptor, RunMaker& runs) {
    struct Axis {
        u64 size, extent, stride, at;
    };
    std::array<Axis, DIMENSIONS> axes{};
    u64 rows = 1;
    u32 used = 0;
    for (u32 dimension = 1; dimension < DIMENSIONS; dimension++) {
        const u64 size = descriptor[TILE[dimension]];
        if (size) axes[used++] = {size, descriptor[EXTENTS[dimension]], descriptor[STRIDES[dimension]], 0};
        rows *= std::max<u64>(size, 1);
    }
    for (runs.require_room(rows); rows; rows--) {
        u64 first_element = 0;
        bool is_inside = true;
        for (u32 n = 0; n < used; n++) {
            first_element += axes[n].at * axes[n].stride;
            is_inside &= axes[n].at < axes[n].extent;
        }
        runs.add_row(first_element, is_inside);
        for (u32 n = 0; n < used && ++axes[n].at == axes[n].size; n++) axes[n].at = 0;
    }
}

void load(Operation& operation) {
    Machine& machine = *operation.wave->machine;
    Region& lds = operation.wave->group->lds;
    for (const TensorRun& run : operation.runs) {
        u8* target = lds.bytes + run.lds_offset;
        const u8* source = run.region ? run.region->bytes + run.offset : nullptr;
        if (machine.races && source) machine.races->read(operation, *run.region, run.offset, run.size);
        if (machine.races) machine.races->write(operation, lds, run.lds_offset, run.size, source);
        if (!source) {
            std::memset(target, 0, run.size);
            continue;
        }
        std::memcpy(target, source, run.size);
        if (machine.caches.may_be_old(operation, *run.region)) {
            machine.caches.after_read(operation, *run.region, run.offset, run.size, target);
        }
    }
    machine.changes++;
    arrive_at_barrier_object(operation);
}

void store(Operation& operation) {
    Machine& machine = *operation.wave->machine;
    Region& lds = operation.wave->group->lds;
    for (const TensorRun& run : operation.runs) {
        const u8* source = lds.bytes + run.lds_offset;
        if (machine.races) machine.races->read(operation, lds, run.lds_offset, run.size);
        if (machine.races) machine.races->write(operation, *run.region, run.offset, run.size, source);
        machine.caches.before_write(operation, *run.region, run.offset, run.size);
        std::memcpy(run.region->bytes + run.offset, source, run.size);
    }
    machine.changes++;
    arrive_at_barrier_object(operation);
}

void move_tile(Wave& wave, const std::array<u32, GROUPS>& first_sgprs, bool stores) {
    Operation& operation = new_operation(wave);
    const Descriptor descriptor(wave, first_sgprs);
    if (!descriptor[COUNT] || descriptor[TYPE] != 2) return issue(operation, nullptr);
    if (descriptor[COUNT] > 1) not_modelled(wave, "a count above 1");
    if (descriptor[ITERATES] && !descriptor[GATHERS]) not_modelled(wave, "the iterate mode");
    // Each workgroup of a multicast makes its own request, so in a cluster the mask changes no value.
    if (descriptor[MULTICAST_MASK] > 1 && !stores && !wave.machine->dispatch.is_clustered) {
        misfit("it multicasts to other workgroups, and the launch has no clusters; set `cluster`");
    }
    operation.runs.clear();
    RunMaker runs(operation, descriptor, stores);
    if (descriptor[TILE[0]] && descriptor[GATHERS]) add_gathered_rows(wave, descriptor, runs);
    if (descriptor[TILE[0]] && !descriptor[GATHERS]) add_dense_rows(descriptor, runs);
    const Row barrier{{static_cast<u32>(8 * descriptor[BARRIER_QWORD])}};
    if (descriptor[ARRIVES]) add_lds_access(operation, barrier.lanes, 1, 8, true);
    issue(operation, stores ? store : load);
}

Action build(Decoding& op) {
    std::array<u32, GROUPS> first_sgprs{};
    for (u32 group = 0; group < GROUPS; group++) {
        const bool is_absent = group >= 2 && (group >= op.operand_count() || op.operand(group).text == "null");
        first_sgprs[group] = is_absent ? NO_GROUP : op.sgprs(group, GROUP_WORDS[group]);
    }
    return [first_sgprs, stores = op.instruction.opcode == "tensor_store_from_lds"](Registers& wave) {
        move_tile(wave_of(wave), first_sgprs, stores);
    };
}

} // namespace

void add_tensor_moves(Table& table) {
    table.start_family("Tensor loads and stores");
    table.add("tensor_load_to_lds", &build);
    table.add("tensor_store_from_lds", &build);
}

} // namespace sim
