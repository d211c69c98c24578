// The stand-in NCCL's collectives and messages. Each is work on a stream, whose effect moves the bytes.
#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "nccl_comm.h"

// Faults spare calls below this size, so that the ranks get as far as timing something.
#define FAULT_FROM 4096
#define MAX_MESSAGES 256

struct message {
	void *data;
	size_t size;
	long peer, sends;
};

struct group {
	ncclComm_t comm;
	CUstream stream;
	long count;
	struct message messages[MAX_MESSAGES];
};

// As in the real library, work whose peer is gone never ends, and only ncclCommGetAsyncError tells.
static void stall(ncclComm_t c, ncclResult_t failure) {
	c->failure = failure;
	for (;;) pause();
}

static void strike(ncclComm_t c, size_t size) {
	if (size >= FAULT_FROM && c->fault == COLLECTIVE_CRASHES) raise(SIGKILL);
	if (size >= FAULT_FROM && c->fault == COLLECTIVE_HANGS) stall(c, ncclSuccess);
}

// exchange passes messages at the same time, at most one each way with each peer. It uses up the list.
static void exchange(ncclComm_t c, struct message *messages, int count) {
	struct message *own[2] = {0};
	for (int i = 0; i < count; i++)
		if (messages[i].peer == c->rank) own[messages[i].sends] = &messages[i];
	if (own[0] && own[1]) memmove(own[0]->data, own[1]->data, own[0]->size), own[0]->size = own[1]->size = 0;
	for (struct pollfd waits[MAX_MESSAGES];;) {
		int waiting = 0;
		for (struct message *m = messages; m < messages + count; m++) {
			if (!m->size) continue;
			int s = c->sockets[m->peer];
			ssize_t moved = m->sends ? send(s, m->data, m->size, MSG_DONTWAIT | MSG_NOSIGNAL) : recv(s, m->data, m->size, MSG_DONTWAIT);
			if (!moved || (moved < 0 && errno != EAGAIN && errno != EINTR)) stall(c, fake_nccl_fail(ncclRemoteError, "Connection closed by remote peer"));
			if (moved > 0) m->data += moved, m->size -= moved;
			if (m->size) waits[waiting++] = (struct pollfd){s, m->sends ? POLLOUT : POLLIN};
		}
		if (!waiting) return;
		poll(waits, waiting, -1);
	}
}

static void with_all(ncclComm_t c, void *to, const void *from, size_t from_stride, size_t size) {
	struct message messages[MAX_MESSAGES];
	for (int peer = 0; peer < c->ranks; peer++) {
		messages[2 * peer] = (struct message){to + peer * size, size, peer, false};
		messages[2 * peer + 1] = (struct message){(void *)from + peer * from_stride, size, peer, true};
	}
	exchange(c, messages, 2 * c->ranks);
}

static void with_one(ncclComm_t c, const void *data, size_t size, int peer, bool sends) {
	exchange(c, &(struct message){(void *)data, size, peer, sends}, 1);
}

// An effect's value says how to reduce.
#define REDUCTION(type, op) ((type) << 8 | (op))

static void reduce(void *to, const void *from, size_t size, long how) {
	float *a = to;
	const float *b = from;
	if (how == REDUCTION(ncclFloat16, ncclSum))
		for (size_t i = 0; i < size / 2; i++) ((_Float16 *)to)[i] += ((const _Float16 *)from)[i];
	else
		for (size_t i = 0; i < size / 4; i++) a[i] = how == REDUCTION(ncclFloat32, ncclMax) ? fmaxf(a[i], b[i]) : a[i] + b[i];
}

static void allreduce(const struct effect *e) {
	ncclComm_t c = (ncclComm_t)e->other;
	strike(c, e->size);
	if (c->rank) {
		with_one(c, e->from, e->size, 0, true);
		with_one(c, e->to, e->size, 0, false);
	} else {
		void *theirs = malloc(e->size);
		memmove(e->to, e->from, e->size);
		for (int peer = 1; peer < c->ranks; peer++) with_one(c, theirs, e->size, peer, false), reduce(e->to, theirs, e->size, e->value);
		for (int peer = 1; peer < c->ranks; peer++) with_one(c, e->to, e->size, peer, true);
		free(theirs);
	}
	if (c->fault == WRONG_SUM && e->size >= FAULT_FROM) ((char *)e->to)[e->size - 1] ^= 1;
}

static void allgather(const struct effect *e) { with_all((ncclComm_t)e->other, e->to, e->from, 0, e->size); }

static void reduce_scatter(const struct effect *e) {
	ncclComm_t c = (ncclComm_t)e->other;
	void *all = malloc(e->size * c->ranks);
	with_all(c, all, e->from, e->size, e->size);
	memcpy(e->to, all, e->size);
	for (int peer = 1; peer < c->ranks; peer++) reduce(e->to, all + peer * e->size, e->size, e->value);
	free(all);
}

static void pass_group(const struct effect *e) {
	struct group g = *(const struct group *)e->from;
	exchange(g.comm, g.messages, g.count);
}

static struct link worse(struct link a, struct link b) { return (struct link){fmax(a.latency, b.latency), fmin(a.rate, b.rate)}; }

static struct link between(const struct member *a, const struct member *b) {
	return a->process == b->process ? worse(a->links.local, b->links.local) : worse(a->links.remote, b->links.remote);
}

static struct link slowest(ncclComm_t c) {
	struct link link = {0, INFINITY};
	for (struct member *m = c->members; m < c->members + c->ranks; m++) link = worse(link, c->hosts > 1 ? worse(m->links.local, m->links.remote) : m->links.local);
	return link;
}

static void *on_device(ncclComm_t c, const void *address, size_t size) {
	CUcontext owner;
	void *memory = fake_resolve((CUdeviceptr)address, size, &owner);
	return owner == c->context ? memory : NULL;
}

static ncclResult_t queue(ncclComm_t c, CUstream stream, struct link link, double bytes, struct effect effect) {
	if (!effect.to || !effect.from) return fake_nccl_fail(ncclInvalidArgument, "a buffer is not on the rank's device, or is too small");
	if (fake_current != c->context) return fake_nccl_fail(ncclInvalidUsage, "another context is current");
	return fake_enqueue(stream, (struct work){link.latency, bytes, link.rate, .effect = effect}) ? ncclUnhandledCudaError : ncclSuccess;
}

#define WANT(condition) if (!(condition)) return fake_nccl_fail(ncclInvalidArgument, "the stand-in wants " #condition)

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t c, cudaStream_t stream) {
	WANT((type == ncclFloat32 && op == ncclMax) || ((type == ncclFloat32 || type == ncclFloat16) && op == ncclSum));
	size_t size = count * (type == ncclFloat32 ? 4 : 2);
	struct effect effect = {allreduce, on_device(c, to, size), on_device(c, from, size), c, size, REDUCTION(type, op)};
	return queue(c, stream, slowest(c), 2.0 * size * (c->ranks - 1) / c->ranks, effect);
}

ncclResult_t ncclAllGather(const void *from, void *to, size_t count, ncclDataType_t type, ncclComm_t c, cudaStream_t stream) {
	WANT(type == ncclFloat32);
	size_t size = 4 * count;
	return queue(c, stream, slowest(c), size * (c->ranks - 1), (struct effect){allgather, on_device(c, to, size * c->ranks), on_device(c, from, size), c, size});
}

ncclResult_t ncclReduceScatter(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t op, ncclComm_t c, cudaStream_t stream) {
	WANT(type == ncclFloat32 && op == ncclSum);
	size_t size = 4 * count;
	struct effect effect = {reduce_scatter, on_device(c, to, size), on_device(c, from, size * c->ranks), c, size, REDUCTION(type, op)};
	return queue(c, stream, slowest(c), size * (c->ranks - 1), effect);
}

static __thread int depth;
static __thread struct group open_group;

ncclResult_t ncclGroupStart(void) {
	depth++;
	return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void) {
	WANT(depth > 0);
	if (--depth || !open_group.count) return ncclSuccess;
	// A repeat of a group must be the same effect, so that it costs the host nothing. Groups are therefore kept.
	static __thread struct group *last;
	if (!last || memcmp(last, &open_group, sizeof *last)) last = memcpy(malloc(sizeof *last), &open_group, sizeof *last);
	memset(&open_group, 0, sizeof open_group);
	ncclComm_t c = last->comm;
	struct link link = {0, INFINITY};
	double bytes[2] = {0};
	for (struct message *m = last->messages; m < last->messages + last->count; m++) {
		link = worse(link, between(&c->members[c->rank], &c->members[m->peer]));
		bytes[m->sends] += m->peer == c->rank ? 0 : m->size;
	}
	return queue(c, last->stream, link, fmax(bytes[0], bytes[1]), (struct effect){pass_group, last, last});
}

static ncclResult_t add_message(const void *data, size_t count, ncclDataType_t type, int peer, bool sends, ncclComm_t c, CUstream stream) {
	WANT(type == ncclFloat32 && peer >= 0 && peer < c->ranks && on_device(c, data, 4 * count) && open_group.count < MAX_MESSAGES);
	ncclGroupStart();
	open_group.comm = c, open_group.stream = stream;
	open_group.messages[open_group.count++] = (struct message){on_device(c, data, 4 * count), 4 * count, peer, sends};
	return ncclGroupEnd();
}

ncclResult_t ncclSend(const void *from, size_t count, ncclDataType_t type, int peer, ncclComm_t c, cudaStream_t stream) {
	return add_message(from, count, type, peer, true, c, stream);
}

ncclResult_t ncclRecv(void *to, size_t count, ncclDataType_t type, int peer, ncclComm_t c, cudaStream_t stream) {
	return add_message(to, count, type, peer, false, c, stream);
}
