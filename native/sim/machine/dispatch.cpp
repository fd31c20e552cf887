#include "machine/dispatch.h"

#include <cstring>

namespace sim {
namespace {

constexpr u64 LDS_LIMIT = 327'680, SCRATCH_LIMIT = 262'144, BLOCK_LIMIT = 1024, CLUSTER_LIMIT = 16;
constexpr u64 MOST_GROUPS_IN_Y_OR_Z = 1 << 16; // Their ids share one register.
constexpr u32 DYNAMIC_STACK_BYTES = 16'384;    // For each lane of a kernel that recurses or calls through a pointer.
constexpr u64 KERNARG_ADDRESS = 0x0200'0000'0000, PACKET_ADDRESS = 0x0300'0000'0000;
constexpr u32 KERNARG_PADDING = 64; // Compilers widen scalar loads of the last arguments.
constexpr u32 DYNAMIC_STACK = 1 << 11;

Triple triple(const u32 (&values)[3]) { return {values[0], values[1], values[2]}; }

u64 volume(const Triple& size) {
    const u64 area = u64{size[0]} * size[1];
    return area >> 32 ? area : area * size[2]; // Past 2^32 it only has to be too large.
}

Triple unflattened(u64 number, const Triple& size) {
    return {static_cast<u32>(number % size[0]), static_cast<u32>(number / size[0] % size[1]),
            static_cast<u32>(number / size[0] / size[1])};
}

u64 service(u64 address) { return address ? address : SERVICES_ADDRESS; }

[[noreturn]] void too_large(const std::string& why) {
    fail(Fault::Kind::bad_request, "the launch does not fit a gfx1250: " + why);
}

} // namespace

Dispatch::Dispatch(AddressSpace& memory, Module& module, const sim_launch& launch)
    : kernel(module.kernel(launch.kernel)), image_base(module.base()), grid(triple(launch.grid)),
      block(triple(launch.block)), cluster(triple(launch.cluster)),
      services(launch.services ? *launch.services : sim_services{}), memory_(memory) {
    module.require_linked();
    if (!kernel.code) fail(Fault::Kind::bad_request, "the code of " + kernel.name + " has not been added");
    if (kernel.wave_size != LANES) not_modelled("waves of " + std::to_string(kernel.wave_size) + " lanes");
    const u64 lds = u64{kernel.lds_bytes} + launch.shared_bytes;
    if (lds > LDS_LIMIT) too_large("it needs " + grouped(lds) + " bytes of LDS, and there are " + grouped(LDS_LIMIT));
    if (kernel.scratch_bytes > SCRATCH_LIMIT) too_large(grouped(kernel.scratch_bytes) + " bytes of scratch for a lane");
    choose_cluster(launch);
    check_shape();
    lds_bytes = static_cast<u32>(lds);
    scratch_bytes = kernel.scratch_bytes + (kernel.properties & DYNAMIC_STACK ? DYNAMIC_STACK_BYTES : 0);
    waves_per_group = static_cast<u32>((volume(block) + LANES - 1) / LANES);
    groups_per_cluster = static_cast<u32>(volume(cluster));
    clusters = volume(grid) / groups_per_cluster;
    lay_out_arguments(launch);
    lay_out_packet();
    lay_out_registers();
    memory.map(kernarg_region_);
    try {
        memory.map(packet_region_);
    } catch (...) {
        memory.unmap(kernarg_region_);
        throw;
    }
}

Dispatch::~Dispatch() {
    memory_.unmap(kernarg_region_);
    memory_.unmap(packet_region_);
}

void Dispatch::choose_cluster(const sim_launch& launch) {
    const bool is_given = volume(triple(launch.cluster)) != 0, is_fixed = volume(kernel.cluster) != 0;
    if (is_given && is_fixed && cluster != kernel.cluster) {
        misfit("it was compiled for clusters of " + describe(kernel.cluster) + ", not " + describe(cluster));
    }
    if (!is_given) cluster = is_fixed ? kernel.cluster : Triple{1, 1, 1};
    is_clustered = volume(cluster) > 1;
}

void Dispatch::check_shape() const {
    if (!volume(grid) || !volume(block)) too_large("its grid or its block is empty");
    if (volume(block) > BLOCK_LIMIT) too_large("a block has at most " + grouped(BLOCK_LIMIT) + " threads");
    if (volume(cluster) > CLUSTER_LIMIT) too_large("a cluster has at most " + grouped(CLUSTER_LIMIT) + " workgroups");
    if (std::max(grid[1] / cluster[1], grid[2] / cluster[2]) > MOST_GROUPS_IN_Y_OR_Z) {
        too_large("a grid has at most " + grouped(MOST_GROUPS_IN_Y_OR_Z) + " workgroups along y and along z");
    }
    if (kernel.max_block && volume(block) > kernel.max_block) {
        misfit("it was compiled for blocks of at most " + grouped(kernel.max_block) + " threads, not " +
               grouped(volume(block)));
    }
    if (volume(kernel.required_block) && block != kernel.required_block) {
        misfit("it was compiled for blocks of " + describe(kernel.required_block) + ", not " + describe(block));
    }
    for (u32 axis = 0; axis < 3; axis++) {
        if (grid[axis] % cluster[axis] == 0) continue;
        misfit("a grid of " + describe(grid) + " does not divide into clusters of " + describe(cluster));
    }
}

u32 Dispatch::axes() const { return grid[2] > 1 || block[2] > 1 ? 3 : grid[1] > 1 || block[1] > 1 ? 2 : 1; }

u64 Dispatch::hidden_argument(std::string_view kind, const sim_launch& launch) const {
    if (const u32 axis = kind.back() - 'x'; axis < 3) {
        if (kind.starts_with("hidden_block_count_")) return grid[axis];
        if (kind.starts_with("hidden_group_size_")) return block[axis];
    }
    if (kind == "hidden_grid_dims") return axes();
    if (kind == "hidden_dynamic_lds_size") return launch.shared_bytes;
    if (kind == "hidden_printf_buffer") return service(services.printf_buffer);
    if (kind == "hidden_hostcall_buffer") return service(services.hostcall_buffer);
    if (kind == "hidden_heap_v1") return service(services.heap);
    if (kind == "hidden_multigrid_sync_arg") return launch.services ? services.multigrid_sync : SERVICES_ADDRESS;
    if (kind == "hidden_queue_ptr") return service(services.queue);
    return kind == "hidden_default_queue" ? SERVICES_ADDRESS : 0;
}

void Dispatch::lay_out_arguments(const sim_launch& launch) {
    const auto* given = static_cast<const u8*>(launch.arguments);
    kernarg_.assign(given, given + launch.argument_bytes);
    kernarg_.resize(std::max<u64>(kernel.kernarg_bytes, launch.argument_bytes) + KERNARG_PADDING);
    for (const KernelArgument& argument : kernel.arguments) {
        if (!argument.kind.starts_with("hidden_")) continue;
        const u64 value = hidden_argument(argument.kind, launch);
        const u64 size = std::min<u64>(argument.size, sizeof value);
        if (argument.offset + size <= kernarg_.size()) std::memcpy(kernarg_.data() + argument.offset, &value, size);
    }
    kernarg_region_ = {"the kernel's arguments", KERNARG_ADDRESS, kernarg_.data(), kernarg_.size(),
                       Region::Kind::constant};
}

// An HSA kernel dispatch packet.
void Dispatch::lay_out_packet() {
    const auto put = [&](u32 offset, auto value) { std::memcpy(&packet_[offset], &value, sizeof value); };
    put(2, static_cast<u16>(axes()));
    for (u32 axis = 0; axis < 3; axis++) {
        put(4 + 2 * axis, static_cast<u16>(block[axis]));
        put(12 + 4 * axis, grid[axis] * block[axis]);
    }
    put(24, scratch_bytes);
    put(28, lds_bytes);
    put(40, KERNARG_ADDRESS);
    packet_region_ = {"the dispatch packet", PACKET_ADDRESS, packet_.data(), packet_.size(), Region::Kind::constant};
}

void Dispatch::lay_out_registers() {
    // By the bits of the descriptor's properties: each value, and how many SGPRs it takes.
    const std::array<std::pair<u64, u32>, 7> inputs{{
        {0, 4},
        {PACKET_ADDRESS, 2},
        {service(services.queue), 2},
        {KERNARG_ADDRESS, 2},
        {0, 2},
        {0, 2},
        {scratch_bytes, 1},
    }};
    for (u32 bit = 0; bit < inputs.size(); bit++) {
        auto [value, words] = inputs[bit];
        for (; kernel.properties >> bit & 1 && words; words--, value >>= 32)
            user_sgprs_.push_back(static_cast<u32>(value));
    }
    const u64 first = kernel.preload >> 7, end = std::min<u64>(first + (kernel.preload & 0x7F), kernarg_.size() / 4);
    for (u64 word = first; word < end && user_sgprs_.size() < VCC; word++) {
        std::memcpy(&user_sgprs_.emplace_back(), &kernarg_[4 * word], 4);
    }

    const u32 wanted_axes = (kernel.rsrc2 >> 11 & 3) + 1;
    work_item_ids_.resize(waves_per_group);
    for (u32 item = 0, x = 0, y = 0, z = 0; item < waves_per_group * LANES; item++) {
        work_item_ids_[item / LANES][item % LANES] =
            x | (wanted_axes > 1 ? y << 10 : 0) | (wanted_axes > 2 ? z << 20 : 0);
        if (++x < block[0]) continue;
        x = 0;
        if (++y < block[1]) continue;
        y = 0;
        z++;
    }
}

Triple Dispatch::position_of(u32 workgroup) const {
    const Triple within = unflattened(workgroup % groups_per_cluster, cluster);
    const Triple across{grid[0] / cluster[0], grid[1] / cluster[1], grid[2] / cluster[2]};
    Triple position = unflattened(workgroup / groups_per_cluster, across);
    for (u32 axis = 0; axis < 3; axis++) position[axis] = position[axis] * cluster[axis] + within[axis];
    return position;
}

void Dispatch::set_entry_registers(Wave& wave) const {
    Triple id = wave.group->position; // In a launch with clusters the registers hold the cluster's.
    u32 cluster_fields = 0;
    if (is_clustered) {
        for (u32 axis = 0; axis < 3; axis++) {
            cluster_fields |= id[axis] % cluster[axis] << 4 * axis | (cluster[axis] - 1) << (12 + 4 * axis);
            id[axis] /= cluster[axis];
        }
        cluster_fields |= (groups_per_cluster - 1) << 24;
    }
    std::ranges::copy(user_sgprs_, wave.sgprs);
    wave.sgprs[TTMP0 + 6] = cluster_fields;
    wave.sgprs[TTMP0 + 7] = id[1] | id[2] << 16;
    wave.sgprs[TTMP0 + 8] = wave.number << 25;
    wave.sgprs[TTMP0 + 9] = id[0];
    const u64 items = volume(block) - u64{wave.number} * LANES;
    wave.sgprs[EXEC] = items >= LANES ? ALL_LANES : (1U << items) - 1;
    wave.sgprs[EXEC + 1] = 0;
    wave.vgprs[0] = work_item_ids_[wave.number];
    wave.mode = (kernel.rsrc1 >> 12 & 0xFF) | (kernel.rsrc1 >> 26 & 1 ? MODE_FP16_OVERFLOW : 0);
}

} // namespace sim
