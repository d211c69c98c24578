// What the parts of the stand-in NCCL share.
#include <nccl.h>
#include <netinet/in.h>

#include "driver.h"
#include "nccl_spec.h"

// member is what a rank tells the others of itself.
struct member {
	int rank, ranks, device;
	// process stands for the host, since the ranks of a test's hosts may share a name and an address.
	int process;
	char uuid[48];
	struct sockaddr_in address;
	struct nccl_links links;
};

struct ncclComm {
	int rank, ranks, hosts;
	CUcontext context;
	struct member *members;
	int *sockets; // one to each other rank
	enum nccl_fault fault;
	_Atomic ncclResult_t failure;
};

ncclResult_t fake_nccl_fail(ncclResult_t, const char *why);
