// What the runtime and the hardware set up before a kernel's first instruction.
#pragma once

#include "machine/wave.h"

namespace sim {

class Dispatch {
public:
    // Refuses a launch that does not fit. Maps the kernel's arguments for as long as it lives.
    Dispatch(AddressSpace& memory, Module& module, const sim_launch& launch);
    Dispatch(const Dispatch&) = delete;
    Dispatch& operator=(const Dispatch&) = delete;
    ~Dispatch();

    // Workgroups are numbered in the order in which they start: cluster by cluster.
    [[nodiscard]] Triple position_of(u32 workgroup) const;
    void set_entry_registers(Wave& wave) const;

    Kernel& kernel;
    u64 image_base;
    Triple grid, block, cluster;
    bool is_clustered = false;
    u32 lds_bytes = 0, scratch_bytes = 0; // The second is for each lane.
    u32 waves_per_group = 0, groups_per_cluster = 0;
    u64 clusters = 0;
    sim_services services;

private:
    void choose_cluster(const sim_launch& launch);
    void check_shape() const;
    void lay_out_arguments(const sim_launch& launch);
    [[nodiscard]] u64 hidden_argument(std::string_view kind, const sim_launch& launch) const;
    void lay_out_packet();
    void lay_out_registers();
    [[nodiscard]] u32 axes() const;

    AddressSpace& memory_;
    std::vector<u8> kernarg_;
    std::array<u8, 64> packet_{};
    Region kernarg_region_, packet_region_;
    std::vector<u32> user_sgprs_;
    std::vector<Row> work_item_ids_; // v0 of each wave.
};

} // namespace sim
