/* A stand-in for a host's HIP runtime. It is no GPU: memory, modules and launches are the simulated runtime's. It adds
 * what that one lacks, which is several GPUs that fail on request.
 *
 *   STAND_IN_RUNTIME the simulated runtime
 *   STAND_IN_GPUS    the architecture of each GPU, with commas between
 *   STAND_IN_STATE   a folder. While it holds lost-N, GPU N is off the bus, and those after it move up.
 *                    With spoilt-PID that process aborts in a copy, and with stuck hipInit hangs.
 *                    Launches are numbered from 0 across all processes, and fault-N makes launch N go wrong
 *   STAND_IN_LOAD    what loading a module gives: a status, or "abort"
 *   STAND_IN_PARTITIONS  if set, the GPUs are partitions of one card
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { SUCCESS = 0, NO_DEVICE = 100, INVALID_DEVICE = 101, ILLEGAL_ADDRESS = 700, LAUNCH_FAILURE = 719 };
enum { MOST_GPUS = 8 };

/* Calls the simulated runtime's function of that name, unless an injected fault has broken this process. */
#define FORWARD(name, ...) \
  (sticky ? sticky : ((__typeof__(name) *)dlsym(dlopen(getenv("STAND_IN_RUNTIME"), RTLD_NOW), #name))(__VA_ARGS__))

static char archs[MOST_GPUS][64];
static int visible[MOST_GPUS], count, current, sticky;

/* `name` may have a %d for the number. */
static FILE *open_state(const char *name, int number, const char *mode) {
  char file[64], path[4096];
  snprintf(file, sizeof file, name, number);
  snprintf(path, sizeof path, "%s/%s", getenv("STAND_IN_STATE"), file);
  return fopen(path, mode);
}

static int has_state(const char *name, int number) {
  FILE *file = open_state(name, number, "r");
  return file && !fclose(file);
}

static void uuid_of(int gpu, char *text) { sprintf(text, "%016x", 0xabc0 + gpu); }

/* Keeps the GPUs that the list names, in its order, up to its first bad entry. */
static void filter(const char *list) {
  int kept[MOST_GPUS], n = 0;
  char copy[256], uuid[17];
  snprintf(copy, sizeof copy, "%s", list);
  for (char *word = strtok(copy, ","); word && n < MOST_GPUS; word = strtok(NULL, ",")) {
    int index = strncmp(word, "GPU-", 4) ? atoi(word) : -1;
    for (int i = 0; i < count && !strncmp(word, "GPU-", 4); i++) {
      uuid_of(visible[i], uuid);
      if (!strcmp(word + 4, uuid)) index = i;
    }
    if (index < 0 || index >= count) break;
    kept[n++] = visible[index];
  }
  memcpy(visible, kept, n * sizeof *kept);
  count = n;
}

int hipInit(unsigned flags) {
  char copy[512];
  int gpu = 0;
  count = 0;
  if (has_state("stuck", 0)) sleep(3600);
  snprintf(copy, sizeof copy, "%s", getenv("STAND_IN_GPUS"));
  for (char *arch = strtok(copy, ","); arch && gpu < MOST_GPUS; arch = strtok(NULL, ","), gpu++) {
    snprintf(archs[gpu], sizeof archs[gpu], "%s", arch);
    if (!has_state("lost-%d", gpu)) visible[count++] = gpu;
  }
  const char *outer = getenv("ROCR_VISIBLE_DEVICES"), *inner = getenv("HIP_VISIBLE_DEVICES");
  if (outer) filter(outer);
  if (inner && *inner) filter(inner);
  return count ? SUCCESS : NO_DEVICE;
}

int hipRuntimeGetVersion(int *version) { *version = 71500042; return SUCCESS; }
int hipGetDeviceCount(int *out) { *out = count; return SUCCESS; }
int hipSetDevice(int index) { current = index; return index < count ? SUCCESS : INVALID_DEVICE; }

int hipGetDevicePropertiesR0600(char *properties, int index) {
  if (index >= count) return INVALID_DEVICE;
  memset(properties, 0, 1472);
  strcpy(properties, "Stand-in GPU, no silicon");
  uuid_of(visible[index], properties + 256);
  strcpy(properties + 1160, archs[visible[index]]);
  *(int *)(properties + 1468) = 1;
  return SUCCESS;
}

int hipDeviceGetPCIBusId(char *text, int size, int index) {
  if (getenv("STAND_IN_PARTITIONS")) snprintf(text, size, "ffff:00:00.%d", visible[index]);
  else snprintf(text, size, "ffff:%02x:00.0", visible[index]);
  return SUCCESS;
}

int hipFree(void *pointer) { return FORWARD(hipFree, pointer); }
int hipMemset(void *pointer, int value, size_t size) { return FORWARD(hipMemset, pointer, value, size); }
int hipModuleUnload(void *module) { return FORWARD(hipModuleUnload, module); }
int hipDeviceSynchronize(void) { return FORWARD(hipDeviceSynchronize); }
int hipEventCreate(void **event) { return FORWARD(hipEventCreate, event); }
int hipEventRecord(void *event, void *stream) { return FORWARD(hipEventRecord, event, stream); }
int hipEventDestroy(void *event) { return FORWARD(hipEventDestroy, event); }
int hipEventElapsedTime(float *time, void *start, void *stop) { return FORWARD(hipEventElapsedTime, time, start, stop); }

/* A GPU's new memory need not be zeros. */
int hipMalloc(void **pointer, size_t size) {
  int status = FORWARD(hipMalloc, pointer, size);
  return status ? status : hipMemset(*pointer, 0xcd, size);
}

int hipMemcpy(void *to, void *from, size_t size, int kind) {
  if (has_state("spoilt-%d", getpid())) abort();
  return FORWARD(hipMemcpy, to, from, size, kind);
}

int hipModuleLoadData(void **module, const void *image) {
  const char *status = getenv("STAND_IN_LOAD");
  if (status && !strcmp(status, "abort")) abort();
  return status ? atoi(status) : FORWARD(hipModuleLoadData, module, image);
}

int hipModuleGetFunction(void **function, void *module, const char *name) {
  return FORWARD(hipModuleGetFunction, function, module, name);
}

/* Adds a line to the log that all processes share, and gives how many launches came before. */
static int record_launch(int gpu) {
  FILE *log = open_state("log", 0, "a"), *counter = open_state("count", 0, "a");
  flock(fileno(log), LOCK_EX);
  fseek(counter, 0, SEEK_END);
  int number = ftell(counter);
  fputc('.', counter);
  fclose(counter);
  fprintf(log, "%d %d\n", gpu, getpid());
  fclose(log);
  return number;
}

static void abort_for(const char *reason) {
  fprintf(stderr, "Memory access fault by GPU node-2 (Agent handle: 0x55d0) on address 0x7f00. Reason: %s.\n", reason);
  abort();
}

static int injected_status(int number, int gpu) {
  char fault[1024] = "";
  FILE *file = open_state("fault-%d", number, "r");
  if (file && fread(fault, 1, sizeof fault - 1, file)) fclose(file);
  if (has_state("lost-%d", gpu)) return LAUNCH_FAILURE;
  if (!strcmp(fault, "lose")) return fclose(open_state("lost-%d", gpu, "w")), LAUNCH_FAILURE;
  if (!strcmp(fault, "sticky")) return ILLEGAL_ADDRESS;
  if (!strncmp(fault, "status ", 7)) return atoi(fault + 7);
  if (!strncmp(fault, "print ", 6)) fprintf(stderr, "%s\n", fault + 6);
  if (!strcmp(fault, "abort")) abort_for("Page not present or supervisor privilege");
  if (!strcmp(fault, "kill")) raise(SIGKILL);
  if (!strcmp(fault, "hang")) sleep(3600);
  if (strcmp(fault, "ecc")) return SUCCESS;
  /* HIP 7 gives a memory fault's status, and prints the reason only on request. */
  const char *skips = getenv("HIP_SKIP_ABORT_ON_GPU_ERROR");
  if (skips && !strcmp(skips, "0")) abort_for("DRAM ECC failure");
  return ILLEGAL_ADDRESS;
}

/* As on a GPU, the launch itself succeeds, and every later call reports its fault. */
int hipModuleLaunchKernel(void *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                          unsigned bz, unsigned lds, void *stream, void **parameters, void **extra) {
  if (sticky) return sticky;
  sticky = injected_status(record_launch(visible[current]), visible[current]);
  return sticky ? SUCCESS : FORWARD(hipModuleLaunchKernel, function, gx, gy, gz, bx, by, bz, lds, stream, parameters, extra);
}
