#include "launch.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace hip {
namespace {

constexpr u64 GRID_BARRIER_ADDRESS = 0x1FFF'FFFF'0000;
constexpr u32 MEMORY_SERVICE = 3;

// The hidden argument of a cooperative launch, as ROCm's device library reads it.
struct GridBarrier {
    u64 other_gpus = 0;
    u32 this_gpu = 0, gpus = 1;
    u64 threads_before = 0, threads = 0;
    u32 state = 0, blocks = 0;
};

struct QueuedLaunch {
    Function* function;
    Launch launch;
    std::string arguments;
    u64 seed;
    Origin origin;
};

u64 volume(dim3 size) { return u64{size.x} * size.y * size.z; }

void check_shape(const sim_kernel& kernel, const Launch& launch, hipError_t if_misshapen) {
    const dim3 grid = launch.grid, block = launch.block;
    const auto fits = [](u64 blocks, u64 threads) {
        return blocks && threads && threads <= MOST_THREADS && blocks * threads <= UINT32_MAX;
    };
    require(fits(grid.x, block.x) && fits(grid.y, block.y) && fits(grid.z, block.z), if_misshapen);
    require(volume(block) <= MOST_THREADS, if_misshapen);
    require(launch.shared_bytes <= LDS_BYTES && launch.shared_bytes + kernel.lds_bytes <= LDS_BYTES);
    require(!kernel.max_block || volume(block) <= kernel.max_block, hipErrorLaunchFailure);
    if (!launch.is_cooperative) return;
    const u64 room = u64{COMPUTE_UNITS} * blocks_per_unit(kernel, volume(block), launch.shared_bytes);
    require(u64{grid.x} * grid.y <= room && volume(grid) <= room, hipErrorCooperativeLaunchTooLarge);
}

std::string laid_out_arguments(const sim_kernel& kernel, const Launch& launch) {
    if (void** extra = launch.extra) {
        require(!launch.arguments);
        if (extra[0] == HIP_LAUNCH_PARAM_END && !kernel.argument_count) return {};
        require(extra[0] == HIP_LAUNCH_PARAM_BUFFER_POINTER && extra[2] == HIP_LAUNCH_PARAM_BUFFER_SIZE && extra[3]);
        const size_t size = *static_cast<const size_t*>(extra[3]);
        return size ? std::string(&checked(static_cast<const char*>(extra[1])), size) : std::string();
    }
    std::string bytes;
    for (u32 n = 0; n < kernel.argument_count; n++) {
        const sim_argument& argument = kernel.arguments[n];
        require(launch.arguments && launch.arguments[n]);
        bytes.resize(std::max<size_t>(bytes.size(), size_t{argument.offset} + argument.size));
        std::memcpy(&bytes[argument.offset], launch.arguments[n], argument.size);
    }
    return bytes;
}

// A kernel runs alone and to its end here, while on a GPU the host or another kernel could end its wait.
bool could_be_released(const Runtime& runtime, const std::string& arguments) {
    for (size_t offset = 0; offset + sizeof(void*) <= arguments.size(); offset += sizeof(void*)) {
        u64 address = 0;
        std::memcpy(&address, &arguments[offset], sizeof address);
        const Allocation* target = runtime.memory.holding(pointer_to(address));
        if (target && !target->is_on_device() && !runtime.settings.blocking) return true;
    }
    return runtime.scheduler.has_other_launch_ready();
}

Failure failure_of(const Runtime& runtime, sim_status status, const QueuedLaunch& queued) {
    const auto unmodelled = [](const std::string& what) {
        return Failure{hipErrorNotSupported, EventKind::not_modelled, "the simulator does not model " + what};
    };
    if (const u32 service = runtime.hostcall.unknown_service) {
        return unmodelled(service == MEMORY_SERVICE ? "malloc in a kernel"
                                                    : "hostcall service " + std::to_string(service));
    }
    const std::string message = sim_error(runtime.device), &assertion = runtime.hostcall.failed_assertion;
    switch (status) {
    case SIM_CRASH:
        if (!assertion.empty()) return {hipErrorAssert, EventKind::crash, assertion + "\n" + message};
        return {message.starts_with("the kernel trapped") ? hipErrorLaunchFailure : hipErrorIllegalAddress,
                EventKind::crash, message};
    case SIM_HANG:
        if (message.starts_with("endless loop") && could_be_released(runtime, queued.arguments)) {
            return unmodelled("a kernel that waits for the host or for another kernel\n" + message);
        }
        return {hipErrorLaunchTimeOut, EventKind::hang, message};
    case SIM_NOT_MODELLED: return {hipErrorNotSupported, EventKind::not_modelled, message};
    case SIM_BAD_REQUEST: return {hipErrorInvalidValue, EventKind::error, message};
    default: return {hipErrorUnknown, EventKind::machine, message};
    }
}

sim_status simulate(Runtime& runtime, const QueuedLaunch& queued, sim_report& result) {
    const Launch& launch = queued.launch;
    sim_services services{};
    services.hostcall_buffer = runtime.hostcall.prepare();
    services.serve = [](void* hostcall) -> int { return static_cast<Hostcall*>(hostcall)->serve(); };
    services.context = &runtime.hostcall;
    GridBarrier barrier{.threads = volume(launch.grid) * volume(launch.block),
                        .blocks = static_cast<u32>(volume(launch.grid))};
    if (launch.is_cooperative) {
        services.multigrid_sync = GRID_BARRIER_ADDRESS;
        sim_map(runtime.device, "the grid's barrier", GRID_BARRIER_ADDRESS, &barrier, sizeof barrier, 0);
    }
    const sim_launch request{
        .kernel = queued.function->name.c_str(),
        .arguments = queued.arguments.data(),
        .argument_bytes = queued.arguments.size(),
        .grid = {launch.grid.x, launch.grid.y, launch.grid.z},
        .block = {launch.block.x, launch.block.y, launch.block.z},
        .cluster = {launch.cluster.x, launch.cluster.y, launch.cluster.z},
        .shared_bytes = static_cast<u32>(launch.shared_bytes),
        .flags = (launch.is_cooperative ? u32{SIM_COOPERATIVE} : 0) |
                 (runtime.settings.accumulates_one_by_one ? u32{SIM_ACCUMULATE_ONE_BY_ONE} : 0),
        .seed = queued.seed,
        .instruction_budget = runtime.settings.instruction_budget,
        .seconds = 0,
        .services = &services,
    };
    const Report::Busy busy(runtime.report);
    runtime.dumper.dump(request, runtime.report, runtime.memory);
    return sim_run(queued.function->module->loaded, &request, &result);
}

void run_launch(Runtime& runtime, const QueuedLaunch& queued) {
    if (runtime.fault != hipSuccess) return;
    Function& function = *queued.function;
    runtime.report.counters().launches++;
    if (queued.origin.test != runtime.last_test_with_launch) {
        runtime.last_test_with_launch = queued.origin.test;
        if (!queued.origin.test.empty()) runtime.report.add_test(queued.origin.test);
    }
    sim_report result{};
    const sim_status status = simulate(runtime, queued, result);
    runtime.report.counters().executed += result.instructions;
    runtime.scheduler.spend(result.instructions);
    for (u32 n = 0; n < result.race_count; n++) runtime.report.add_race(result.races[n], queued.origin);
    if (result.stale_load) function.stale_load = result.stale_load;
    if (status != SIM_OK || runtime.hostcall.unknown_service) {
        runtime.note_launch_failure(failure_of(runtime, status, queued), queued.origin);
        runtime.hostcall.after_fault();
    }
    if (queued.launch.is_cooperative) sim_unmap(runtime.device, GRID_BARRIER_ADDRESS);
    // Often enough to survive an _exit, and seldom enough to cost nothing.
    if (std::has_single_bit(++function.launches)) runtime.modules.report_use(function);
}

} // namespace

void submit_launch(Runtime& runtime, Function& function, const Launch& launch, hipError_t if_misshapen) {
    Stream& stream = runtime.scheduler.stream(launch.stream);
    check_shape(*function.kernel, launch, if_misshapen);
    QueuedLaunch queued{&function, launch, laid_out_arguments(*function.kernel, launch), runtime.launch_seeds.next(),
                        runtime.origin(function.name)};
    runtime.modules.add_code(function);
    runtime.submit(
        stream, {.action = [&runtime, queued = std::move(queued)] { run_launch(runtime, queued); }, .is_launch = true});
}

u32 blocks_per_unit(const sim_kernel& kernel, u64 threads, u64 shared_bytes) {
    constexpr u32 SIMDS = 4;
    if (!threads || threads > MOST_THREADS || shared_bytes > LDS_BYTES) return 0;
    const u64 waves = std::min(WAVES_PER_UNIT, SIMDS * (VGPRS_PER_UNIT / SIMDS / std::max(kernel.vgprs, 1U)));
    const u64 by_waves = waves / ((threads + WAVE_LANES - 1) / WAVE_LANES);
    const u64 by_lds = LDS_BYTES / std::max<u64>(kernel.lds_bytes + shared_bytes, 1);
    return static_cast<u32>(std::min<u64>({by_waves, by_lds, MOST_BLOCKS_PER_UNIT}));
}

} // namespace hip
