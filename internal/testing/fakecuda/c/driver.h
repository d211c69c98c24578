// What the parts of the stand-in driver share.
#include <cuda.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "spec.h"

#define TRY(call) do { CUresult result_ = (call); if (result_) return result_; } while (0)
#define REQUIRE(condition, error) do { if (!(condition)) return CUDA_ERROR_##error; } while (0)

// LOCKED holds the one lock until the end of the block.
extern pthread_mutex_t fake_lock;
static inline void unlock(int *unused) { pthread_mutex_unlock(&fake_lock); }
#define LOCKED int held_ __attribute__((cleanup(unlock), unused)) = pthread_mutex_lock(&fake_lock)

// A device has its primary context and no other.
struct CUctx_st {
	const struct spec *spec;
	int retained;
	size_t used, peak;
	bool reaches[MAX_DEVICES];
	CUstream default_stream;
};

extern __thread CUcontext fake_current;
CUresult fake_check_context(void);
#define IN_CONTEXT TRY(fake_check_context())

// fake_past_onset reports whether the device's fault and slowdown have begun. The first call starts the device's clock.
bool fake_past_onset(const struct spec *);

// fake_slowed is what is left, by now, of one of the device's rates.
static inline double fake_slowed(const struct spec *spec, double rate) {
	return fake_past_onset(spec) ? rate * (1 - spec->slowdown) : rate;
}

static inline bool strikes(const struct spec *spec, enum fault fault, size_t bytes) {
	return fake_past_onset(spec) && spec->fault == fault && bytes >= spec->fault_from;
}

// An effect is what work does to memory. Doing the same one twice in a row changes nothing more.
struct effect {
	void (*apply)(const struct effect *);
	void *to;
	const void *from, *other;
	size_t size;
	long value;
};

// Work first waits out its latency, then gets through its amount (bytes or FLOP) at its rate.
struct work {
	double latency, amount, rate;
	const struct spec *into, *out_of; // the PCIe links that it loads
	struct effect effect;
	void *owned; // freed after the effect
};

CUresult fake_enqueue(CUstream, struct work);
CUresult fake_enqueue_and_wait(CUstream, struct work);
void fake_drain(CUcontext);

// fake_peer_link is the direct link between two devices.
struct link fake_peer_link(const struct spec *sender, const struct spec *receiver);

// fake_resolve gives the memory behind a device range, or NULL if no one allocation holds it.
void *fake_resolve(CUdeviceptr, size_t, CUcontext *owner);
void fake_free_all(CUcontext);

enum multiplier { OWN_KERNEL, CUBLAS_FLOAT32, CUBLAS_BF16 };

// fake_multiply queues c = a b for square row-major matrices.
CUresult fake_multiply(CUstream, CUdeviceptr a, CUdeviceptr b, CUdeviceptr c, size_t n, enum multiplier);
