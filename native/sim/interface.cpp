#include "regress_sim.h"

#include "decode/catalog.h"
#include "machine/machine.h"
#include "races/report.h"

#include <cfenv>
#include <list>

using namespace sim;

struct sim_module {
    sim_module(sim_device& owner, AddressSpace& memory, std::string_view record, u64 address)
        : device(owner), loaded(memory, record, address) {}

    sim_device& device;
    Module loaded;
};

struct sim_device {
    AddressSpace memory;
    std::map<u64, Region> regions;
    std::list<sim_module> modules;
    OperationPool operations;

    // What the last call returned.
    std::string error;
    RaceReport report;
    std::vector<sim_unreached> unreached;
};

namespace {

sim_status status_of(Fault::Kind kind) {
    switch (kind) {
    case Fault::Kind::crash: return SIM_CRASH;
    case Fault::Kind::hang: return SIM_HANG;
    case Fault::Kind::unsupported: return SIM_NOT_MODELLED;
    case Fault::Kind::bad_request: return SIM_BAD_REQUEST;
    case Fault::Kind::bad_record: return SIM_BAD_RECORD;
    case Fault::Kind::out_of_time: break;
    }
    return SIM_OUT_OF_TIME;
}

template <class Call>
sim_status guarded(sim_device& device, Call call) noexcept {
    try {
        call();
        return SIM_OK;
    } catch (Fault& fault) {
        device.error = std::move(fault.message);
        return status_of(fault.kind);
    } catch (const std::exception&) { // The standard library throws only when it cannot allocate.
        device.error.clear();
        return SIM_OUT_OF_MEMORY;
    }
}

// The host program may flush subnormals, round otherwise, or trap on floating-point exceptions.
class DefaultFloatEnvironment {
public:
    DefaultFloatEnvironment() {
        std::fegetenv(&saved_);
        std::fesetenv(FE_DFL_ENV);
    }
    DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
    DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;
    ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

private:
    std::fenv_t saved_{};
};

std::string_view bytes_of(const void* record, std::size_t size) { return {static_cast<const char*>(record), size}; }

void fill_report(sim_device& device, Machine& machine, sim_report& report) {
    report.instructions = machine.executed;
    if (machine.races) device.report.fill(std::move(machine.races->found), machine.dispatch);
    report.races = device.report.races.data();
    report.race_count = static_cast<u32>(device.report.races.size());
    if (machine.caches.stale_load) report.stale_load = device.report.keep(machine.caches.stale_load->describe());
}

} // namespace

uint32_t sim_model_version() { return MODEL_VERSION; }

const char* sim_vector_width() { return vector_width(); }

const char* sim_opcodes() { return opcode_listing(); }

sim_device* sim_device_create() {
    try {
        return new sim_device;
    } catch (const std::bad_alloc&) {
        return nullptr;
    }
}

void sim_device_destroy(sim_device* device) { delete device; }

const char* sim_error(const sim_device* device) {
    return device->error.empty() ? "the simulator ran out of memory" : device->error.c_str();
}

sim_status sim_map(sim_device* device, const char* name, uint64_t address, void* host, uint64_t size, uint32_t flags) {
    using Kind = Region::Kind;
    const Kind kind = flags & SIM_READ_ONLY      ? Kind::constant
                      : flags & SIM_HOST_SERVICE ? Kind::host_service
                                                 : Kind::global;
    return guarded(*device, [&] {
        std::map<u64, Region> added{{address, {name, address, static_cast<u8*>(host), size, kind}}};
        device->memory.map(added.begin()->second);
        device->regions.merge(added);
    });
}

void sim_unmap(sim_device* device, uint64_t address) {
    if (const auto removed = device->regions.extract(address)) device->memory.unmap(removed.mapped());
}

sim_status sim_module_load(sim_device* device, const void* record, size_t size, uint64_t address, sim_module** module) {
    return guarded(*device, [&] {
        *module = &device->modules.emplace_back(*device, device->memory, bytes_of(record, size), address);
    });
}

void sim_module_unload(sim_module* module) {
    module->device.modules.remove_if([&](const sim_module& each) { return &each == module; });
}

void sim_module_reset(sim_module* module) { module->loaded.reset(); }

sim_status sim_module_symbol(sim_module* module, const char* name, uint64_t* address, uint64_t* size) {
    return guarded(module->device, [&] {
        const Module::Symbol symbol = module->loaded.symbol(name);
        *address = symbol.address;
        *size = symbol.size;
    });
}

sim_status sim_module_kernel(sim_module* module, const char* name, const sim_kernel** kernel) {
    return guarded(module->device, [&] { *kernel = &module->loaded.kernel(name).summary; });
}

sim_status sim_module_add_code(sim_module* module, const char* name, const void* record, size_t size) {
    return guarded(module->device, [&] {
        Kernel& kernel = module->loaded.kernel(name);
        kernel.code = std::make_unique<Code>(bytes_of(record, size), kernel.vgprs());
        kernel.summary.has_code = 1;
    });
}

sim_status sim_run(sim_module* module, const sim_launch* launch, sim_report* report) {
    sim_device& device = module->device;
    const DefaultFloatEnvironment environment;
    *report = {};
    device.report.clear();
    return guarded(device, [&] {
        Machine machine(device.memory, device.operations, module->loaded, *launch);
        try {
            machine.run();
        } catch (const Fault&) {
            fill_report(device, machine, *report);
            throw;
        }
        fill_report(device, machine, *report);
    });
}

sim_status sim_module_coverage(sim_module* module, const char* name, sim_coverage* coverage) {
    sim_device& device = module->device;
    *coverage = {};
    return guarded(device, [&] {
        const Code* code = module->loaded.kernel(name).code.get();
        if (!code) return;
        for (const Line& line : code->lines) {
            if (line.address < code->own_start || line.address >= code->own_end) continue;
            coverage->instructions++;
            coverage->reached += line.covered & Line::REACHED;
        }
        device.report.clear();
        device.unreached.clear();
        for (const Landmark& landmark : code->landmarks) {
            if (landmark.line->covered & landmark.needed) continue;
            device.unreached.push_back({landmark.kind.c_str(), device.report.keep(landmark.line->describe())});
        }
        coverage->unreached = device.unreached.data();
        coverage->unreached_count = static_cast<u32>(device.unreached.size());
    });
}
