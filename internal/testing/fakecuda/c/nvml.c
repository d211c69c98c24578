// The stand-in NVML. It sees every device, visible or not, and only the jobs that the config names.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <stdio.h>
#include <string.h>

#include "spec.h"

static int users;

#define STARTED if (!users) return NVML_ERROR_UNINITIALIZED

nvmlReturn_t nvmlInit_v2(void) {
	users++;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void) {
	STARTED;
	users--;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned size) {
	STARTED;
	snprintf(version, size, "575.0.0");
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) {
	STARTED;
	for (int i = 0; i < fake_host.device_count; i++) {
		if (strcmp(specs[i].uuid, uuid)) continue;
		*device = (nvmlDevice_t)&specs[i];
		return NVML_SUCCESS;
	}
	return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_v2_t *processes) {
	STARTED;
	const struct spec *spec = (const struct spec *)device;
	unsigned room = *count;
	*count = spec->fault == BUSY || spec->fault == EXCLUSIVE;
	if (room < *count) return NVML_ERROR_INSUFFICIENT_SIZE;
	if (*count) processes[0] = (nvmlProcessInfo_v2_t){.pid = 1, .usedGpuMemory = spec->others_memory};
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
	STARTED;
	const struct spec *spec = (const struct spec *)device;
	*memory = (nvmlMemory_t){.total = spec->memory, .free = spec->memory - spec->others_memory, .used = spec->others_memory};
	return NVML_SUCCESS;
}
