// The devices as the test set them up. config.go writes their values, with the fields in this order.
#pragma once
#include <stdbool.h>
#include <stddef.h>

#define MAX_DEVICES 16

enum fault { HEALTHY, HANG, CRASH, WRONG_BYTES, WRONG_PRODUCT, OUT_OF_MEMORY, BUSY, EXCLUSIVE, WRONG_BF16, WRONG_MEMORY };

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
	double bf16_flops, memory_rate;
	bool no_bf16;
	double onset, slowdown;
};

struct host {
	const char *peak_file;
	int init_error;
	double switch_rate;
	int device_count;
};

// These are in a small library of their own, so that the others are compiled once for all configs.
extern const struct host fake_host;
extern const struct spec specs[MAX_DEVICES];
