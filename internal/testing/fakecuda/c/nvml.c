// The stand-in NVML. It sees every device, visible or not, and only the jobs that the config names.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "health.h"

static _Atomic int users;

// A device's handle points at its spec, and that of its MIG slice one byte further.
static bool is_slice(nvmlDevice_t device) { return (size_t)device & 1; }
static const struct spec *spec_of(nvmlDevice_t device) { return (const struct spec *)((size_t)device & ~(size_t)1); }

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
		bool mig = fake_healths[i].mig;
		if (fake_healths[i].unseen || strncmp(uuid, mig ? "MIG" : "GPU", 3) || strcmp(specs[i].uuid + 3, uuid + 3)) continue;
		if (fake_condition(&specs[i])->lost) return NVML_ERROR_GPU_IS_LOST;
		*device = (nvmlDevice_t)((size_t)&specs[i] + mig);
		return NVML_SUCCESS;
	}
	return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_v2_t *processes) {
	STARTED;
	const struct spec *spec = spec_of(device);
	unsigned room = *count;
	*count = spec->fault == BUSY || spec->fault == EXCLUSIVE;
	if (room < *count) return NVML_ERROR_INSUFFICIENT_SIZE;
	if (*count) processes[0] = (nvmlProcessInfo_v2_t){.pid = 1, .usedGpuMemory = spec->others_memory};
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
	STARTED;
	const struct spec *spec = spec_of(device);
	*memory = (nvmlMemory_t){.total = spec->memory, .free = spec->memory - spec->others_memory, .used = spec->others_memory};
	return NVML_SUCCESS;
}

// nth counts only the devices that the kernel's driver started.
static const struct spec *nth(unsigned index) {
	for (int i = 0; i < fake_host.device_count; i++)
		if (!fake_healths[i].unseen && !index--) return &specs[i];
	return NULL;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
	STARTED;
	for (*count = 0; nth(*count);) ++*count;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
	STARTED;
	if (!nth(index)) return NVML_ERROR_INVALID_ARGUMENT;
	if (fake_condition(nth(index))->lost) return NVML_ERROR_GPU_IS_LOST;
	*device = (nvmlDevice_t)nth(index);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetDeviceHandleFromMigDeviceHandle(nvmlDevice_t slice, nvmlDevice_t *device) {
	STARTED;
	if (!is_slice(slice)) return NVML_ERROR_INVALID_ARGUMENT;
	*device = (nvmlDevice_t)spec_of(slice);
	return NVML_SUCCESS;
}

// WHOLE begins a call that a slice does not answer. It declares spec, health and now.
#define WHOLE \
	STARTED; \
	if (!device || is_slice(device)) return NVML_ERROR_INVALID_ARGUMENT; \
	const struct spec *spec = spec_of(device); \
	const struct health *health __attribute__((unused)) = fake_health(spec); \
	const struct condition *now = fake_condition(spec); \
	if (now->lost) return NVML_ERROR_GPU_IS_LOST

// SENSING begins a call that has to ask the device itself.
#define SENSING WHOLE; while (now->hang) pause()
#define LOADED (fake_contexts[spec - specs] > 0)
#define ANSWER(place, value) do { *(place) = (value); return NVML_SUCCESS; } while (0)
#define SUPPORTED(condition) if (!(condition)) return NVML_ERROR_NOT_SUPPORTED
#define ARGUMENT(condition) if (!(condition)) return NVML_ERROR_INVALID_ARGUMENT

static nvmlPciInfo_t pci_info(const char *bus_id) {
	nvmlPciInfo_t pci = {0};
	sscanf(bus_id, "%x:%x:%x", &pci.domain, &pci.bus, &pci.device);
	snprintf(pci.busId, sizeof pci.busId, NVML_DEVICE_PCI_BUS_ID_FMT, NVML_DEVICE_PCI_BUS_ID_FMT_ARGS(&pci));
	return pci;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci) {
	WHOLE;
	ANSWER(pci, pci_info(spec->bus_id));
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) {
	WHOLE;
	ANSWER(current, *pending = health->mig ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE);
}

nvmlReturn_t nvmlDeviceGetC2cModeInfoV(nvmlDevice_t device, nvmlC2cModeInfo_v1_t *mode) {
	WHOLE;
	SUPPORTED(fake_board.c2c);
	ANSWER(&mode->isC2cEnabled, 1);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *megahertz) {
	SENSING;
	SUPPORTED(type == NVML_CLOCK_SM);
	ANSWER(megahertz, LOADED ? now->megahertz : 345);
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned *celsius) {
	SENSING;
	ARGUMENT(sensor == NVML_TEMPERATURE_GPU);
	ANSWER(celsius, LOADED ? now->celsius : 30);
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *milliwatts) {
	SENSING;
	ANSWER(milliwatts, health->power_limit * (LOADED ? 1000 : 100));
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned *milliwatts) {
	SENSING;
	ANSWER(milliwatts, health->power_limit * 1000);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long *reasons) {
	SENSING;
	ANSWER(reasons, LOADED ? now->throttle : nvmlClocksEventReasonGpuIdle);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long *reasons) {
	return nvmlDeviceGetCurrentClocksEventReasons(device, reasons);
}

// count goes by the host's uptime, so that all processes see the same counter.
static unsigned long long count(const struct health *health, double rate) { return health->old_errors + rate * fake_uptime(); }

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type, nvmlEccCounterType_t since, unsigned long long *errors) {
	SENSING;
	SUPPORTED(since == NVML_VOLATILE_ECC);
	ANSWER(errors, type == NVML_MEMORY_ERROR_TYPE_CORRECTED ? count(health, now->corrected_ecc_rate) : now->uncorrected_ecc);
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned *corrected, unsigned *uncorrected, unsigned *pending, unsigned *failed) {
	SENSING;
	SUPPORTED(!health->mig);
	*corrected = health->old_errors > 0, *uncorrected = now->remap_pending, *pending = now->remap_pending;
	ANSWER(failed, now->remap_failed);
}

// A device that remaps rows retires no pages.
nvmlReturn_t nvmlDeviceGetRetiredPagesPendingStatus(nvmlDevice_t device, nvmlEnableState_t *pending) {
	SENSING;
	return NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetPcieReplayCounter(nvmlDevice_t device, unsigned *replays) {
	SENSING;
	ANSWER(replays, count(health, now->pcie_replay_rate));
}

nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t device, nvmlDevice_t other, nvmlGpuTopologyLevel_t *level) {
	WHOLE;
	ARGUMENT(other && !is_slice(other));
	if (!fake_same_socket(spec, spec_of(other))) ANSWER(level, NVML_TOPOLOGY_SYSTEM);
	ANSWER(level, spec->pcie_switch && spec->pcie_switch == spec_of(other)->pcie_switch ? NVML_TOPOLOGY_SINGLE : NVML_TOPOLOGY_NODE);
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t *info) {
	SENSING;
	if (info->version != nvmlGpuFabricInfo_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	*info = (nvmlGpuFabricInfoV_t){.version = info->version, .state = NVML_GPU_FABRIC_STATE_NOT_SUPPORTED};
	if (!fake_board.nvswitch) return NVML_SUCCESS;
	info->status = now->fabric == FABRIC_FAILED ? NVML_ERROR_UNKNOWN : NVML_SUCCESS;
	info->healthMask = now->fabric == FABRIC_DEGRADED ? NVML_GPU_FABRIC_HEALTH_MASK_DEGRADED_BW_TRUE : NVML_GPU_FABRIC_HEALTH_MASK_DEGRADED_BW_FALSE;
	ANSWER(&info->state, now->fabric == FABRIC_WAITING ? NVML_GPU_FABRIC_STATE_IN_PROGRESS : NVML_GPU_FABRIC_STATE_COMPLETED);
}

#define ON_LINK SENSING; ARGUMENT(link < NVML_NVLINK_MAX_LINKS); SUPPORTED(fake_board.nvlinks)
#define ON_LINK_UP ON_LINK; SUPPORTED(link < fake_links_up(spec))

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t *state) {
	ON_LINK;
	ANSWER(state, link < fake_links_up(spec) ? NVML_FEATURE_ENABLED : NVML_FEATURE_DISABLED);
}

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, unsigned link, nvmlIntNvLinkDeviceType_t *type) {
	ON_LINK_UP;
	ANSWER(type, fake_board.nvswitch ? NVML_NVLINK_DEVICE_TYPE_SWITCH : NVML_NVLINK_DEVICE_TYPE_GPU);
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, unsigned link, nvmlPciInfo_t *pci) {
	ON_LINK_UP;
	ANSWER(pci, pci_info(fake_board.nvswitch ? "0000:07:00.0" : specs[fake_bridged_to(spec)].bus_id));
}

// Like an H100, the stand-in gives its links' errors only as fields.
nvmlReturn_t nvmlDeviceGetNvLinkErrorCounter(nvmlDevice_t device, unsigned link, nvmlNvLinkErrorCounter_t counter, unsigned long long *errors) {
	ON_LINK_UP;
	return NVML_ERROR_NOT_SUPPORTED;
}

// All errors are on link 1, so that a reader has to set the scope.
static nvmlReturn_t link_errors(nvmlDevice_t device, nvmlFieldValue_t *field, double rate) {
	unsigned link = field->scopeId;
	ON_LINK_UP;
	field->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
	ANSWER(&field->value.ullVal, link == 1 ? count(health, rate) : 0);
}

static nvmlReturn_t read_field(nvmlDevice_t device, nvmlFieldValue_t *field) {
	SENSING;
	field->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
	field->value.ullVal = -1; // the part of the union that is not set holds anything
	switch (field->fieldId) {
	case NVML_FI_DEV_NVSWITCH_CONNECTED_LINK_COUNT: ANSWER(&field->value.uiVal, fake_board.nvswitch ? fake_links_up(spec) : 0);
	case NVML_FI_DEV_GET_GPU_RECOVERY_ACTION:
		ANSWER(&field->value.uiVal, now->needs_reset ? NVML_GPU_RECOVERY_ACTION_GPU_RESET : NVML_GPU_RECOVERY_ACTION_NONE);
	case NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY:
	case NVML_FI_DEV_NVLINK_ERROR_DL_CRC: return link_errors(device, field, now->nvlink_error_rate);
	case NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY: return link_errors(device, field, now->nvlink_recovery_rate);
	}
	return NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *fields) {
	SENSING;
	for (int i = 0; i < count; i++) fields[i].nvmlReturn = read_field(device, &fields[i]);
	return NVML_SUCCESS;
}

struct nvmlEventSet_st {
	bool awaits[MAX_DEVICES];
};

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set) {
	STARTED;
	ANSWER(set, calloc(1, sizeof **set));
}

// An Xid that came before the watcher is not announced to it.
static bool xid_has_come(int i) { return fake_ever_used[i] && fake_condition(&specs[i])->xid; }

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types, nvmlEventSet_t set) {
	WHOLE;
	SUPPORTED(types == nvmlEventTypeXidCriticalError);
	ANSWER(&set->awaits[spec - specs], !xid_has_come(spec - specs));
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *event, unsigned milliseconds) {
	STARTED;
	for (int i = 0; i < fake_host.device_count; i++) {
		if (!set->awaits[i] || !xid_has_come(i)) continue;
		set->awaits[i] = false;
		ANSWER(event, ((nvmlEventData_t){(nvmlDevice_t)&specs[i], nvmlEventTypeXidCriticalError, fake_condition(&specs[i])->xid, -1, -1}));
	}
	usleep(1000 * milliseconds);
	return NVML_ERROR_TIMEOUT;
}
