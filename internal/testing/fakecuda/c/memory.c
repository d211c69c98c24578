// Allocations and copies.
#include <math.h>
#include <signal.h>
#include <sys/mman.h>

#include "driver.h"

// Device addresses lie outside the host's address space, so that the host cannot read them.
#define DEVICE_BIT (1ULL << 60)
// Up to this size a copy from pageable memory is staged at once, and the call returns early.
#define STAGING_BYTES 65536

static struct block {
	CUdeviceptr address; // without DEVICE_BIT it is pinned host memory
	size_t size;
	CUcontext context;
	struct block *next;
} *blocks;

static void *host_address(CUdeviceptr address) { return (void *)(address & ~DEVICE_BIT); }

static CUcontext owner_of(CUdeviceptr address, size_t size) {
	LOCKED;
	for (struct block *b = blocks; b; b = b->next)
		if (address >= b->address && size <= b->size && address - b->address <= b->size - size) return b->context;
	return NULL;
}

void *fake_resolve(CUdeviceptr address, size_t size, CUcontext *owner) {
	*owner = owner_of(address, size);
	return *owner && address & DEVICE_BIT ? host_address(address) : NULL;
}

static size_t free_bytes(CUcontext c) { return c->spec->memory - c->spec->others_memory - c->used; }

static void count_use(CUcontext c, size_t size) {
	c->used += size;
	if (c->used <= c->peak) return;
	c->peak = c->used;
	FILE *peaks = fopen(fake_host.peak_file, "a");
	if (!peaks) return;
	fprintf(peaks, "%td %zu\n", c->spec - specs, c->peak);
	fclose(peaks);
}

static CUresult allocate(CUdeviceptr *address, size_t size, CUdeviceptr device_bit) {
	IN_CONTEXT;
	LOCKED;
	REQUIRE(size, INVALID_VALUE);
	if (device_bit) REQUIRE(size <= free_bytes(fake_current) && !strikes(fake_current->spec, OUT_OF_MEMORY, size), OUT_OF_MEMORY);
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	REQUIRE(memory != MAP_FAILED, OUT_OF_MEMORY);
	struct block *b = malloc(sizeof *b);
	*b = (struct block){*address = (CUdeviceptr)memory | device_bit, size, fake_current, blocks};
	blocks = b;
	if (device_bit) count_use(fake_current, size);
	return CUDA_SUCCESS;
}

static void drop(struct block **link) {
	struct block *b = *link;
	*link = b->next;
	if (b->address & DEVICE_BIT) b->context->used -= b->size;
	munmap(host_address(b->address), b->size);
	free(b);
}

static CUresult release(CUdeviceptr address) {
	TRY(cuCtxSynchronize());
	LOCKED;
	struct block **link = &blocks;
	while (*link && (*link)->address != address) link = &(*link)->next;
	REQUIRE(*link, INVALID_VALUE);
	drop(link);
	return CUDA_SUCCESS;
}

void fake_free_all(CUcontext context) {
	fake_drain(context);
	LOCKED;
	for (struct block **link = &blocks; *link;)
		if ((*link)->context == context) drop(link);
		else link = &(*link)->next;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) { return allocate(address, size, DEVICE_BIT); }
CUresult cuMemAllocHost(void **memory, size_t size) { return allocate((CUdeviceptr *)memory, size, 0); }
CUresult cuMemFree(CUdeviceptr address) { return address & DEVICE_BIT ? release(address) : CUDA_ERROR_INVALID_VALUE; }
CUresult cuMemFreeHost(void *memory) { return release((CUdeviceptr)host_address((CUdeviceptr)memory)); }

CUresult cuMemGetInfo(size_t *available, size_t *total) {
	IN_CONTEXT;
	LOCKED;
	*available = free_bytes(fake_current);
	*total = fake_current->spec->memory;
	return CUDA_SUCCESS;
}

static void move(const struct effect *e) {
	memmove(e->to, e->from, e->size);
	if (e->size && e->value) ((char *)e->to)[e->size / 2] ^= 0x40;
}

// copy takes NULL for the host's end.
static struct work copy(void *to, const struct spec *receiver, const void *from, const struct spec *sender, size_t size, struct link link) {
	struct work work = {link.latency, size, link.rate, receiver, sender, {move, to, from, .size = size}};
	work.effect.value = sender && strikes(sender, WRONG_BYTES, size);
	const struct spec *ends[] = {sender ?: receiver, receiver ?: sender};
	for (int i = 0; i < 2; i++) {
		if (strikes(ends[i], CRASH, size)) raise(SIGKILL);
		if (strikes(ends[i], HANG, size)) work.latency = INFINITY;
	}
	return work;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
	IN_CONTEXT;
	CUcontext owner;
	void *memory = fake_resolve(to, size, &owner);
	REQUIRE(memory && from, INVALID_VALUE);
	const struct spec *spec = owner->spec;
	if (owner_of((CUdeviceptr)from, size)) return fake_enqueue(stream, copy(memory, spec, from, NULL, size, spec->to));
	struct work work = copy(memory, spec, from, NULL, size, spec->to_pageable);
	if (size > STAGING_BYTES) return fake_enqueue_and_wait(stream, work);
	work.effect.from = work.owned = memcpy(malloc(size), from, size);
	return fake_enqueue(stream, work);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
	IN_CONTEXT;
	CUcontext owner;
	void *memory = fake_resolve(from, size, &owner);
	REQUIRE(memory && to, INVALID_VALUE);
	const struct spec *spec = owner->spec;
	if (owner_of((CUdeviceptr)to, size)) return fake_enqueue(stream, copy(to, NULL, memory, spec, size, spec->from));
	return fake_enqueue_and_wait(stream, copy(to, NULL, memory, spec, size, spec->from_pageable));
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext receiver, CUdeviceptr from, CUcontext sender, size_t size, CUstream stream) {
	IN_CONTEXT;
	CUcontext to_owner, from_owner;
	void *target = fake_resolve(to, size, &to_owner), *source = fake_resolve(from, size, &from_owner);
	REQUIRE(target && source && to_owner == receiver && from_owner == sender, INVALID_VALUE);
	struct link out = sender->spec->from, in = receiver->spec->to;
	struct link staged = {out.latency + in.latency, 1 / (1 / out.rate + 1 / in.rate)};
	bool direct = sender->reaches[receiver->spec - specs] || receiver->reaches[sender->spec - specs];
	struct work work = copy(target, receiver->spec, source, sender->spec, size, direct ? fake_peer_link(sender->spec, receiver->spec) : staged);
	if (direct) work.into = work.out_of = NULL;
	return fake_enqueue(stream, work);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
	IN_CONTEXT;
	CUcontext to_owner, from_owner;
	void *target = fake_resolve(to, size, &to_owner), *source = fake_resolve(from, size, &from_owner);
	REQUIRE(target && source && to_owner == fake_current && from_owner == fake_current, INVALID_VALUE);
	const struct spec *spec = fake_current->spec;
	// Each byte is read and written.
	struct work work = copy(target, spec, source, spec, size, (struct link){spec->launch, fake_slowed(spec, spec->memory_rate) / 2});
	work.into = work.out_of = NULL;
	work.effect.value = strikes(spec, WRONG_MEMORY, size);
	return fake_enqueue(stream, work);
}

static void fill(const struct effect *e) { memset(e->to, e->value, e->size); }

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
	IN_CONTEXT;
	CUcontext owner;
	void *memory = fake_resolve(to, size, &owner);
	REQUIRE(memory, INVALID_VALUE);
	return fake_enqueue(stream, (struct work){owner->spec->launch, .effect = {fill, memory, .size = size, .value = value}});
}
