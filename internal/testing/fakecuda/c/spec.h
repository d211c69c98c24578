// The devices as the test set them up. config.go writes config.h, with the fields in this order.
#include <stdbool.h>
#include <stddef.h>

#include "config.h"

enum fault { HEALTHY, HANG, CRASH, WRONG_BYTES, WRONG_PRODUCT, OUT_OF_MEMORY, BUSY, EXCLUSIVE };

struct link {
	double latency, rate;
};

struct spec {
	const char *name, *bus_id, *uuid;
	size_t memory, others_memory;
	struct link to, from, to_pageable, from_pageable, peer;
	bool no_peer;
	int pcie_switch;
	double flops, cublas_flops, launch;
	enum fault fault;
	size_t fault_from;
};

// Weak, so that all files of a library share one array.
__attribute__((weak, visibility("hidden"))) const struct spec specs[DEVICE_COUNT + 1] = {DEVICES};
