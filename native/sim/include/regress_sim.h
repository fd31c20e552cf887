/* The C interface of the gfx1250 simulator. regress/sim/library.py mirrors it for Python.
 *
 * A device is an address space with modules loaded into it. Calls on one device must not overlap, and separate
 * devices share nothing. No call throws, and none ends the process. Whatever a call returns a pointer to belongs to
 * the device, and lasts until the next call on it unless a comment says otherwise.
 */
#ifndef REGRESS_SIM_H
#define REGRESS_SIM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct sim_device sim_device;
typedef struct sim_module sim_module;

typedef enum sim_status {
    SIM_OK,
    SIM_CRASH,        /* The kernel's fault: a stray access, a trap, a wild jump. */
    SIM_HANG,         /* The kernel's fault: a deadlock, a proved spin, or a wave past its budget. */
    SIM_NOT_MODELLED, /* From here on the kernel is not to blame. */
    SIM_BAD_REQUEST,  /* A launch that does not fit its kernel, an unknown name, or overlapping memory. */
    SIM_BAD_RECORD,   /* Damaged, or written by another version. */
    SIM_OUT_OF_TIME,
    SIM_OUT_OF_MEMORY
} sim_status;

/* Changes whenever a seed may give other bits than before. */
uint32_t sim_model_version(void);
/* "baseline", "avx2" or "avx512": the widest that the host has, or $REGRESS_SIM_WIDTH if that is narrower. */
const char* sim_vector_width(void);
/* A line for each family of instructions: its title, a tab, and its opcodes with spaces between them. */
const char* sim_opcodes(void);

sim_device* sim_device_create(void); /* Null if there is no memory. */
void sim_device_destroy(sim_device* device);
/* Why the last call failed. The first line names the fault. */
const char* sim_error(const sim_device* device);

enum {
    SIM_READ_ONLY = 1,
    SIM_HOST_SERVICE = 2 /* The host uses it while a kernel runs, so it is never stale and has no races. */
};

/* Lets kernels reach the `size` bytes at `host` as `address`, which may be `host` itself. Messages use `name`. */
sim_status sim_map(sim_device* device, const char* name, uint64_t address, void* host, uint64_t size, uint32_t flags);
void sim_unmap(sim_device* device, uint64_t address);

/* Loads a module record of regress/sim/records.py, which is copied. With an `address` of 0 the module's image lies
 * at its own host address. Its variables last from one launch to the next. */
sim_status sim_module_load(sim_device* device, const void* record, size_t size, uint64_t address, sim_module** module);
void sim_module_unload(sim_module* module);
/* Gives the variables their initial values, and forgets what has been covered. */
void sim_module_reset(sim_module* module);
sim_status sim_module_symbol(sim_module* module, const char* name, uint64_t* address, uint64_t* size);

typedef struct sim_argument {
    uint32_t offset, size;
    const char* kind; /* The metadata's `value_kind`, such as "global_buffer" or "by_value". */
} sim_argument;

typedef struct sim_kernel {
    const char* name;
    const sim_argument* arguments; /* The explicit ones. */
    uint32_t argument_count;
    uint32_t lds_bytes, scratch_bytes, vgprs, max_block;
    uint32_t cluster[3]; /* Zeros unless the kernel fixes them. */
    uint32_t has_code;
} sim_kernel;

/* The kernel with that symbol. It lasts as long as the module. */
sim_status sim_module_kernel(sim_module* module, const char* name, const sim_kernel** kernel);
/* A kernel needs its code record, which is copied, before its first launch. */
sim_status sim_module_add_code(sim_module* module, const char* name, const void* record, size_t size);

/* Addresses for the hidden arguments of these names. A kernel that uses one left at 0 ends as SIM_NOT_MODELLED, but
 * `multigrid_sync` is passed as it is, since a GPU passes null to a launch that is not cooperative. */
typedef struct sim_services {
    uint64_t printf_buffer, hostcall_buffer, heap, multigrid_sync, queue;
    /* Called when a wave sends an interrupt, with its accesses complete, and before a spin is called endless. It may
     * read and write mapped memory, and must not call the simulator. Returns whether it changed anything. */
    int (*serve)(void* context);
    void* context;
} sim_services;

enum {
    SIM_COOPERATIVE = 1,          /* All workgroups are resident together. */
    SIM_NO_RACE_DETECTION = 2,    /* Changes no result. */
    SIM_ACCUMULATE_ONE_BY_ONE = 4 /* See `accumulate` in docs/simulator.md. */
};

typedef struct sim_launch {
    const char* kernel;
    const void* arguments; /* The explicit ones, laid out. The simulator adds the hidden ones. */
    uint64_t argument_bytes;
    uint32_t grid[3]; /* In workgroups. */
    uint32_t block[3];
    uint32_t cluster[3]; /* Zeros mean what the kernel fixes, or else no cluster. */
    uint32_t shared_bytes;
    uint32_t flags;
    uint64_t seed;
    uint64_t instruction_budget;  /* For each wave. 0 means SIM_DEFAULT_BUDGET. */
    double seconds;               /* By the clock. 0 means no limit. */
    const sim_services* services; /* May be null. */
} sim_launch;

enum { SIM_DEFAULT_BUDGET = 100000000 };

typedef struct sim_access {
    uint32_t workgroup[3];
    uint32_t wave;
    const char* action;      /* "reads", "writes" or "updates". */
    const char* instruction; /* Its text and address, and its source line where that is known. */
} sim_access;

/* Two accesses that nothing orders. `first` took effect first. */
typedef struct sim_race {
    const char* space; /* "lds", "register" or "global". */
    const char* name;  /* Of the register, or of the mapped memory. */
    uint64_t offset;   /* In LDS, or in the mapped memory. */
    sim_access first, second;
    uint32_t overtook; /* Whether `second` was meant to come first, having been issued earlier. */
    const char* text;  /* All of this in a few lines, for people. */
} sim_race;

typedef struct sim_report {
    uint64_t instructions; /* Executed by all waves together. */
    const sim_race* races; /* One for each pair of instructions, the most telling first. At most eight. */
    uint32_t race_count;
    const char* stale_load; /* The last load that saw an old value in a cache, or null. */
} sim_report;

/* Runs a kernel to its end. The report is filled in whatever the status is. */
sim_status sim_run(sim_module* module, const sim_launch* launch, sim_report* report);

typedef struct sim_unreached {
    const char* kind; /* "barrier", "copy" or "loop": one that never went round. */
    const char* instruction;
} sim_unreached;

/* What no launch of a kernel has reached since its module was loaded or reset. */
typedef struct sim_coverage {
    uint32_t instructions, reached; /* Counted once each, in the kernel's own function. */
    const sim_unreached* unreached;
    uint32_t unreached_count;
} sim_coverage;

sim_status sim_module_coverage(sim_module* module, const char* name, sim_coverage* coverage);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
