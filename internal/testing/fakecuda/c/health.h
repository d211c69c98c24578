// The board and each device's health as the test set them up. health.go writes their values, with the fields in this order.
#pragma once
#include <time.h>

#include "spec.h"

struct board {
	int nvlinks;
	bool nvswitch;
	int per_socket;
	double pcie_peer_rate, cross_socket_rate;
	bool c2c;
};

enum fabric { FABRIC_READY, FABRIC_WAITING, FABRIC_FAILED, FABRIC_DEGRADED };

// A condition is what may change with time. The first three fields hold under load.
struct condition {
	unsigned megahertz, celsius, throttle;
	int links_down, uncorrected_ecc;
	bool remap_pending, remap_failed, needs_reset;
	double corrected_ecc_rate, pcie_replay_rate, nvlink_error_rate, nvlink_recovery_rate;
	enum fabric fabric;
	int xid;
	bool lost, hang;
};

struct health {
	unsigned power_limit;
	bool mig, unseen;
	int old_errors;
	double after;
	struct condition at_first, later;
};

extern const struct board fake_board;
extern const struct health fake_healths[MAX_DEVICES];

// The driver tells NVML of this process's contexts: how many each device has now, and whether it ever had one.
extern _Atomic int fake_contexts[MAX_DEVICES];
extern _Atomic bool fake_ever_used[MAX_DEVICES];
extern double fake_loaded_at;

static inline double fake_uptime(void) {
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

static inline const struct health *fake_health(const struct spec *spec) { return &fake_healths[spec - specs]; }

static inline const struct condition *fake_condition(const struct spec *spec) {
	const struct health *health = fake_health(spec);
	return fake_uptime() - fake_loaded_at >= health->after ? &health->later : &health->at_first;
}

// fake_bridged_to is the place of the device at the other end of a bridge.
static inline int fake_bridged_to(const struct spec *spec) { return (spec - specs) ^ 1; }

static inline bool fake_same_socket(const struct spec *a, const struct spec *b) {
	return (a - specs) / fake_board.per_socket == (b - specs) / fake_board.per_socket;
}

// A link of a bridge that is down is so at both ends.
static inline int fake_links_up(const struct spec *spec) {
	int down = fake_condition(spec)->links_down, other = fake_bridged_to(spec);
	if (fake_health(spec)->mig || (!fake_board.nvswitch && other >= fake_host.device_count)) return 0;
	if (!fake_board.nvswitch) down += fake_condition(&specs[other])->links_down;
	return fake_board.nvlinks > down ? fake_board.nvlinks - down : 0;
}

#ifdef DEFINE_HEALTH
_Atomic int fake_contexts[MAX_DEVICES];
_Atomic bool fake_ever_used[MAX_DEVICES];
double fake_loaded_at;
__attribute__((constructor)) static void note_loading(void) { fake_loaded_at = fake_uptime(); }
#endif
