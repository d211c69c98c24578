// The stand-in NCCL as the test set it up. nccl.go writes its values, with the fields in this order.
#pragma once
#include "spec.h"

enum nccl_fault { NO_FAULT, NEVER_JOINS, JOIN_FAILS, COLLECTIVE_HANGS, COLLECTIVE_CRASHES, WRONG_SUM };

struct nccl_links {
	struct link local, remote;
};

struct nccl_spec {
	const char *interface, *network;
	enum nccl_fault fault;
	int fault_from_hosts;
	struct nccl_links links[MAX_DEVICES];
};

extern const struct nccl_spec fake_nccl;
