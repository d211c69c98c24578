// How the ranks of the stand-in NCCL meet: each tells the id's maker its address, gets all the others', and connects to them.
#include <errno.h>
#include <ifaddrs.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "nccl_comm.h"

// An id is an address, and after it bytes that show whether all of it was passed.
static char filler(size_t i) { return 37 * i + 1; }

static char last_error[256];

ncclResult_t fake_nccl_fail(ncclResult_t result, const char *why) {
	snprintf(last_error, sizeof last_error, "%s", why);
	return result;
}

const char *ncclGetLastError(ncclComm_t comm) { return last_error; }
const char *ncclGetErrorString(ncclResult_t result) { return "reported by the stand-in NCCL"; }

ncclResult_t ncclGetVersion(int *version) {
	*version = NCCL_VERSION_CODE;
	return ncclSuccess;
}

// listen_on_interface takes the first name in NCCL_SOCKET_IFNAME, in its exact form.
static int listen_on_interface(struct sockaddr_in *address) {
	const char *setting = getenv("NCCL_SOCKET_IFNAME") ?: fake_nccl.interface;
	char *name = strdupa(setting + (*setting == '='));
	name = strsep(&name, ",");
	struct ifaddrs *all;
	if (getifaddrs(&all)) return -1;
	*address = (struct sockaddr_in){0};
	for (struct ifaddrs *i = all; i && !address->sin_family; i = i->ifa_next)
		if (i->ifa_addr && i->ifa_addr->sa_family == AF_INET && !strcmp(i->ifa_name, name)) *address = *(struct sockaddr_in *)i->ifa_addr;
	freeifaddrs(all);
	if (!address->sin_family) return -1;
	socklen_t size = sizeof *address;
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	bool failed = bind(listener, (void *)address, size) || listen(listener, SOMAXCONN) || getsockname(listener, (void *)address, &size);
	return failed ? -1 : listener;
}

static int call(const struct sockaddr_in *address) {
	int s = socket(AF_INET, SOCK_STREAM, 0);
	return TEMP_FAILURE_RETRY(connect(s, (const void *)address, sizeof *address)) ? -1 : s;
}

static bool put(int s, const void *data, size_t size) { return TEMP_FAILURE_RETRY(send(s, data, size, MSG_NOSIGNAL)) == size; }

static bool get(int s, void *data, size_t size) {
	for (ssize_t got = 0; size; size -= got, data += got)
		if ((got = TEMP_FAILURE_RETRY(recv(s, data, size, 0))) <= 0) return false;
	return true;
}

static void *introduce(void *argument) {
	int listener = (long)argument, ranks = 1, *sockets = NULL;
	struct member *members = NULL, next;
	for (int joined = 0; joined < ranks; joined++) {
		int s = TEMP_FAILURE_RETRY(accept(listener, NULL, NULL));
		if (!get(s, &next, sizeof next)) return NULL;
		if (!members) ranks = next.ranks, members = calloc(ranks, sizeof next), sockets = calloc(ranks, sizeof s);
		if (next.ranks != ranks || sockets[next.rank]) abort();
		members[next.rank] = next, sockets[next.rank] = s;
	}
	for (int rank = 0; rank < ranks; rank++) put(sockets[rank], members, ranks * sizeof next), close(sockets[rank]);
	close(listener), free(members), free(sockets);
	return NULL;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
	struct sockaddr_in address;
	long listener = listen_on_interface(&address);
	if (listener < 0) return fake_nccl_fail(ncclInternalError, "no socket interface found");
	for (size_t i = 0; i < sizeof *id; i++) id->internal[i] = filler(i);
	memcpy(id, &address, sizeof address);
	pthread_t thread;
	pthread_create(&thread, NULL, introduce, (void *)listener);
	pthread_detach(thread);
	return ncclSuccess;
}

static bool connect_all(ncclComm_t c, int listener) {
	for (int peer = 0; peer < c->rank; peer++)
		if (!put(c->sockets[peer] = call(&c->members[peer].address), &c->rank, sizeof c->rank)) return false;
	for (int left = c->ranks - 1 - c->rank, peer; left; left--) {
		int s = TEMP_FAILURE_RETRY(accept(listener, NULL, NULL));
		if (!get(s, &peer, sizeof peer)) return false;
		c->sockets[peer] = s;
	}
	for (int peer = 0; peer < c->ranks; peer++)
		if (peer != c->rank) setsockopt(c->sockets[peer], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	return !close(listener);
}

static void log_network(void) {
	const char *level = getenv("NCCL_DEBUG"), *path = getenv("NCCL_DEBUG_FILE");
	FILE *log = level && path && !strcmp(level, "INFO") ? fopen(path, "a") : NULL;
	if (!log) return;
	fprintf(log, "host:%d:%d [0] NCCL INFO Using network %s\n", getpid(), gettid(), fake_nccl.network);
	fclose(log);
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int ranks, ncclUniqueId id, int rank) {
	if (fake_check_context()) return fake_nccl_fail(ncclUnhandledCudaError, "no context is current");
	if (rank < 0 || rank >= ranks) return fake_nccl_fail(ncclInvalidArgument, "no such rank");
	struct sockaddr_in root;
	memcpy(&root, &id, sizeof root);
	for (size_t i = sizeof root; i < sizeof id; i++)
		if (id.internal[i] != filler(i)) return fake_nccl_fail(ncclInvalidArgument, "the id is damaged");
	int device = fake_current->spec - specs;
	struct member self = {rank, ranks, device, getpid(), .links = fake_nccl.links[device]};
	snprintf(self.uuid, sizeof self.uuid, "%s", specs[device].uuid);
	ncclComm_t c = malloc(sizeof *c);
	*c = (struct ncclComm){rank, ranks, 0, fake_current, calloc(ranks, sizeof self), calloc(ranks, sizeof(int))};
	int listener = listen_on_interface(&self.address), s = call(&root);
	if (listener < 0 || !put(s, &self, sizeof self) || !get(s, c->members, ranks * sizeof self)) return fake_nccl_fail(ncclSystemError, "the root did not answer");
	close(s);
	for (int i = 0; i < ranks; i++) {
		c->hosts += !i || c->members[i].process != c->members[i - 1].process;
		if (i != rank && !strcmp(c->members[i].uuid, self.uuid)) return fake_nccl_fail(ncclInvalidUsage, "Duplicate GPU detected");
	}
	c->fault = !device && c->hosts >= fake_nccl.fault_from_hosts ? fake_nccl.fault : NO_FAULT;
	while (c->fault == NEVER_JOINS) pause();
	if (c->fault == JOIN_FAILS) return fake_nccl_fail(ncclSystemError, "Call to ibv_modify_qp failed");
	if (!connect_all(c, listener)) return fake_nccl_fail(ncclSystemError, "a peer did not answer");
	log_network();
	*comm = c;
	return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *failure) {
	*failure = comm->failure;
	return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
	fake_drain(comm->context);
	for (int peer = 0; peer < comm->ranks; peer++)
		if (peer != comm->rank) close(comm->sockets[peer]);
	free(comm->members), free(comm->sockets), free(comm);
	return ncclSuccess;
}
