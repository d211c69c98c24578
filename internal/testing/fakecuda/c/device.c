// Devices, their contexts, and the names of errors.
#include <math.h>

#include "driver.h"
#include "health.h"

pthread_mutex_t fake_lock = PTHREAD_MUTEX_INITIALIZER;
__thread CUcontext fake_current;

static struct CUctx_st visible[MAX_DEVICES];
static int visible_count;

#define STARTED REQUIRE(visible_count, NOT_INITIALIZED)
#define VALID(device) STARTED; REQUIRE(device >= 0 && device < visible_count, INVALID_DEVICE)

// find takes an entry of CUDA_VISIBLE_DEVICES: an index, or the start of a UUID.
static const struct spec *find(const char *entry) {
	char *end;
	long index = strtol(entry, &end, 10);
	if (end != entry) return index >= 0 && index < fake_host.device_count ? &specs[index] : NULL;
	for (int i = 0; i < fake_host.device_count; i++)
		if (strlen(entry) > 4 && !strncmp(specs[i].uuid, entry, strlen(entry))) return &specs[i];
	return NULL;
}

// As in the real driver, the list ends at its first bad entry.
static void list_named(void) {
	const char *setting = getenv("CUDA_VISIBLE_DEVICES");
	if (!setting) {
		for (int i = 0; i < fake_host.device_count; i++) visible[visible_count++].spec = &specs[i];
		return;
	}
	char *rest = strdupa(setting), *entry;
	while (visible_count < fake_host.device_count && (entry = strsep(&rest, ",")) && find(entry))
		visible[visible_count++].spec = find(entry);
}

// With MIG on, a process sees one slice and no other device.
static void list_visible(void) {
	list_named();
	int named = visible_count;
	visible_count = 0;
	for (int i = 0; i < named; i++) {
		const struct spec *spec = visible[i].spec;
		if (fake_health(spec)->mig) {
			visible[0].spec = spec, visible_count = 1;
			return;
		}
		if (!fake_health(spec)->unseen) visible[visible_count++].spec = spec;
	}
}

CUresult cuInit(unsigned flags) {
	LOCKED;
	REQUIRE(!flags, INVALID_VALUE);
	TRY((CUresult)fake_host.init_error);
	if (!visible_count) list_visible();
	REQUIRE(visible_count, NO_DEVICE);
	return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
	*version = CUDA_VERSION;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
	STARTED;
	*count = visible_count;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
	VALID(ordinal);
	*device = ordinal;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
	VALID(device);
	snprintf(name, size, "%s", visible[device].spec->name);
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice device) {
	VALID(device);
	snprintf(id, size, "%s", visible[device].spec->bus_id);
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
	VALID(device);
	const char *text = visible[device].spec->uuid + strlen("GPU");
	for (int i = 0; i < 16; i++, text += 2) {
		text += *text == '-';
		REQUIRE(sscanf(text, "%2hhx", (unsigned char *)&uuid->bytes[i]) == 1, UNKNOWN);
	}
	return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
	VALID(device);
	*bytes = visible[device].spec->memory;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
	VALID(device);
	switch (attribute) {
	case CU_DEVICE_ATTRIBUTE_INTEGRATED: *value = 0; break;
	case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES: *value = fake_board.c2c; break;
	case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
		*value = visible[device].spec->fault == EXCLUSIVE ? CU_COMPUTEMODE_EXCLUSIVE_PROCESS : CU_COMPUTEMODE_DEFAULT;
		break;
	case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: *value = 256 << 10; break;
	default: return CUDA_ERROR_INVALID_VALUE;
	}
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
	LOCKED;
	VALID(device);
	REQUIRE(visible[device].spec->fault != EXCLUSIVE, DEVICE_UNAVAILABLE);
	*context = &visible[device];
	(*context)->retained++;
	fake_contexts[(*context)->spec - specs]++;
	fake_ever_used[(*context)->spec - specs] = true;
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
	VALID(device);
	CUcontext context = &visible[device];
	REQUIRE(context->retained, INVALID_CONTEXT);
	fake_contexts[context->spec - specs]--;
	if (__atomic_sub_fetch(&context->retained, 1, __ATOMIC_SEQ_CST)) return CUDA_SUCCESS;
	fake_free_all(context);
	memset(context->reaches, 0, sizeof context->reaches);
	for (int i = 0; i < visible_count; i++) visible[i].reaches[context->spec - specs] = false;
	return CUDA_SUCCESS;
}

static bool is_context(CUcontext context) { return context >= visible && context < visible + visible_count; }

CUresult cuCtxSetCurrent(CUcontext context) {
	STARTED;
	REQUIRE(!context || is_context(context), INVALID_CONTEXT);
	fake_current = context;
	return CUDA_SUCCESS;
}

CUresult fake_check_context(void) {
	STARTED;
	REQUIRE(fake_current, INVALID_CONTEXT);
	REQUIRE(fake_current->retained, CONTEXT_IS_DESTROYED);
	return CUDA_SUCCESS;
}

static bool can_reach(CUcontext a, CUcontext b) { return a != b && !a->spec->no_peer && !b->spec->no_peer; }

// The slower end sets the pace, whichever sends.
struct link fake_peer_link(const struct spec *sender, const struct spec *receiver) {
	struct link link = {fmax(sender->peer.latency, receiver->peer.latency), fmin(sender->peer.rate, receiver->peer.rate)};
	double up = fmin(fake_links_up(sender), fake_links_up(receiver));
	double over_pcie = fake_same_socket(sender, receiver) ? fake_board.pcie_peer_rate : fake_board.cross_socket_rate;
	if (up && (fake_board.nvswitch || fake_bridged_to(sender) == receiver - specs)) link.rate *= up / fake_board.nvlinks;
	else if (over_pcie) link.rate = over_pcie;
	return link;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
	VALID(device);
	VALID(peer);
	*can = can_reach(&visible[device], &visible[peer]);
	return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
	IN_CONTEXT;
	REQUIRE(!flags, INVALID_VALUE);
	REQUIRE(is_context(peer) && peer->retained, INVALID_CONTEXT);
	REQUIRE(can_reach(fake_current, peer), PEER_ACCESS_UNSUPPORTED);
	REQUIRE(!fake_current->reaches[peer->spec - specs], PEER_ACCESS_ALREADY_ENABLED);
	fake_current->reaches[peer->spec - specs] = true;
	return CUDA_SUCCESS;
}

#define NAMED(error) case CUDA_ERROR_##error: *name = "CUDA_ERROR_" #error; return CUDA_SUCCESS;

CUresult cuGetErrorName(CUresult error, const char **name) {
	switch (error) {
		NAMED(INVALID_VALUE) NAMED(OUT_OF_MEMORY) NAMED(NOT_INITIALIZED) NAMED(STUB_LIBRARY)
		NAMED(DEVICE_UNAVAILABLE) NAMED(NO_DEVICE) NAMED(INVALID_DEVICE) NAMED(INVALID_CONTEXT)
		NAMED(PEER_ACCESS_UNSUPPORTED) NAMED(INVALID_PTX) NAMED(INVALID_HANDLE) NAMED(NOT_FOUND)
		NAMED(NOT_READY) NAMED(ILLEGAL_ADDRESS) NAMED(PEER_ACCESS_ALREADY_ENABLED) NAMED(CONTEXT_IS_DESTROYED)
		NAMED(SYSTEM_NOT_READY) NAMED(SYSTEM_DRIVER_MISMATCH) NAMED(UNKNOWN)
	default: *name = NULL; return CUDA_ERROR_INVALID_VALUE;
	}
}

CUresult cuGetErrorString(CUresult error, const char **text) {
	TRY(cuGetErrorName(error, text));
	*text = "reported by the stand-in driver";
	return CUDA_SUCCESS;
}
