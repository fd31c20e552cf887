/* A stand-in for the HIP runtime. It is no GPU: launches go to regress's simulator, through launches.py in the
 * Python process that loaded it.
 *
 *   STAND_IN_GPUS    the architecture of each GPU, with commas between
 *   STAND_IN_STATE   a folder. While it holds lost-N, GPU N is off the bus, and those after it move up.
 *                    With spoilt-PID that process aborts in a copy, and with stuck hipInit hangs
 *   STAND_IN_LOAD    what loading a module gives: a status, or "abort"
 *   STAND_IN_PARTITIONS  if set, the GPUs are partitions of one card
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_DEVICE = 101 };
enum { HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2 };
enum { MOST_GPUS = 8, MOST_BUFFERS = 64 };
#define FIRST_ADDRESS 0x200040000000ull /* Device addresses are of no use to the host. */
#define SPACING (1ull << 36)
#define UNLESS_SPOILT if (sticky) return sticky

int PyGILState_Ensure(void);
void PyGILState_Release(int);
int PyRun_SimpleString(const char *);

/* Shared with launches.py. */
struct buffer { uint64_t address; char *data; size_t size; } buffers[MOST_BUFFERS];
int (*load_module)(const void *image, void **module);
int (*find_function)(void *module, const char *name, void **function);
int (*launch)(int gpu, void *function, const unsigned *shape, const void *kernarg, size_t size);

static char archs[MOST_GPUS][64];
static int visible[MOST_GPUS], count, current, sticky;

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
  char copy[512], path[4096];
  int gpu = 0;
  count = 0;
  snprintf(path, sizeof path, "%s/stuck", getenv("STAND_IN_STATE"));
  if (!access(path, F_OK)) sleep(3600);
  snprintf(copy, sizeof copy, "%s", getenv("STAND_IN_GPUS"));
  for (char *arch = strtok(copy, ","); arch && gpu < MOST_GPUS; arch = strtok(NULL, ","), gpu++) {
    snprintf(archs[gpu], sizeof archs[gpu], "%s", arch);
    snprintf(path, sizeof path, "%s/lost-%d", getenv("STAND_IN_STATE"), gpu);
    if (access(path, F_OK)) visible[count++] = gpu;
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

static char *held(uint64_t address, size_t size) {
  for (struct buffer *each = buffers; each < buffers + MOST_BUFFERS; each++)
    if (each->data && each->address == address && size <= each->size) return each->data;
  return NULL;
}

int hipMalloc(uint64_t *address, size_t size) {
  UNLESS_SPOILT;
  for (int i = 0; i < MOST_BUFFERS; i++)
    if (!buffers[i].data) {
      buffers[i] = (struct buffer){FIRST_ADDRESS + i * SPACING, memset(malloc(size), 0xcd, size), size};
      *address = buffers[i].address;
      return SUCCESS;
    }
  return OUT_OF_MEMORY;
}

int hipFree(uint64_t address) {
  UNLESS_SPOILT;
  if (!held(address, 0)) return INVALID_VALUE;
  free(held(address, 0));
  buffers[(address - FIRST_ADDRESS) / SPACING].data = NULL;
  return SUCCESS;
}

int hipMemcpy(void *to, void *from, size_t size, int kind) {
  char path[4096];
  snprintf(path, sizeof path, "%s/spoilt-%d", getenv("STAND_IN_STATE"), getpid());
  if (!access(path, F_OK)) abort();
  UNLESS_SPOILT;
  if (kind == HOST_TO_DEVICE) to = held((uint64_t)to, size);
  else from = kind == DEVICE_TO_HOST ? held((uint64_t)from, size) : NULL;
  if (!to || !from) return INVALID_VALUE;
  memcpy(to, from, size);
  return SUCCESS;
}

int hipMemset(uint64_t address, int value, size_t size) {
  UNLESS_SPOILT;
  if (!held(address, size)) return INVALID_VALUE;
  memset(held(address, size), value, size);
  return SUCCESS;
}

int hipModuleLoadData(void **module, const void *image) {
  UNLESS_SPOILT;
  const char *status = getenv("STAND_IN_LOAD");
  if (status && !strcmp(status, "abort")) abort();
  if (status) return atoi(status);
  if (!load_module) {
    int state = PyGILState_Ensure();
    PyRun_SimpleString("import os, runpy; _stand_in = runpy.run_path(os.environ['ROCM_PATH'] + '/launches.py')");
    PyGILState_Release(state);
  }
  return load_module(image, module);
}

int hipModuleUnload(void *module) { return sticky; }
int hipModuleGetFunction(void **function, void *module, const char *name) {
  return find_function(module, name, function);
}

/* As on a GPU, the launch itself succeeds, and every later call reports its fault. */
int hipModuleLaunchKernel(void *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                          unsigned bz, unsigned lds, void *stream, void **parameters, void **extra) {
  UNLESS_SPOILT;
  unsigned shape[] = {gx, gy, gz, bx, by, bz, lds};
  if (parameters || (extra && (extra[0] != (void *)1 || extra[2] != (void *)2 || extra[4] != (void *)3)))
    return INVALID_VALUE;
  int status = launch(visible[current], function, shape, extra ? extra[1] : "", extra ? *(size_t *)extra[3] : 0);
  if (status == INVALID_VALUE) return status;
  sticky = status;
  return SUCCESS;
}

int hipDeviceSynchronize(void) { return sticky; }
int hipEventCreate(struct timespec **event) { *event = malloc(sizeof **event); return sticky; }
int hipEventRecord(struct timespec *event, void *stream) { clock_gettime(CLOCK_MONOTONIC, event); return sticky; }
int hipEventDestroy(struct timespec *event) { free(event); return sticky; }

int hipEventElapsedTime(float *milliseconds, struct timespec *start, struct timespec *stop) {
  *milliseconds = (stop->tv_sec - start->tv_sec) * 1e3 + (stop->tv_nsec - start->tv_nsec) / 1e6;
  return sticky;
}
