// Prints the pinned bandwidth of the first visible GPU in bytes per second: to it, then from it.
// This is the plain loop that ape is compared with. Usage: copyloop BYTES
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

// Newer headers map this name to one that older drivers lack.
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *, CUevent, CUevent);

enum { BATCH = 10, SAMPLES = 7 };

#define CHECK(call) check(call, #call)

static void check(CUresult result, const char *call) {
	if (result == CUDA_SUCCESS) return;
	const char *name = NULL;
	cuGetErrorName(result, &name);
	fprintf(stderr, "%s: %s (%d)\n", call, name ? name : "an unknown error", result);
	exit(1);
}

static int ascending(const void *a, const void *b) {
	float x = *(const float *)a, y = *(const float *)b;
	return (x > y) - (x < y);
}

int main(int argc, char **argv) {
	if (argc != 2) return 2;
	size_t bytes = atol(argv[1]);
	CUdevice device;
	CUcontext context;
	CUstream stream;
	CUevent start, stop;
	CUdeviceptr memory;
	void *pinned;
	CHECK(cuInit(0));
	CHECK(cuDeviceGet(&device, 0));
	CHECK(cuDevicePrimaryCtxRetain(&context, device));
	CHECK(cuCtxSetCurrent(context));
	CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	CHECK(cuEventCreate(&start, CU_EVENT_DEFAULT));
	CHECK(cuEventCreate(&stop, CU_EVENT_DEFAULT));
	CHECK(cuMemAlloc(&memory, bytes));
	CHECK(cuMemAllocHost(&pinned, bytes));

	for (int outward = 0; outward < 2; outward++) {
		float milliseconds[1 + SAMPLES]; // the first is the warm-up
		for (int sample = 0; sample <= SAMPLES; sample++) {
			CHECK(cuEventRecord(start, stream));
			for (int i = 0; i < BATCH; i++) {
				if (outward) CHECK(cuMemcpyDtoHAsync(pinned, memory, bytes, stream));
				else CHECK(cuMemcpyHtoDAsync(memory, pinned, bytes, stream));
			}
			CHECK(cuEventRecord(stop, stream));
			CHECK(cuEventSynchronize(stop));
			CHECK(cuEventElapsedTime(&milliseconds[sample], start, stop));
		}
		qsort(milliseconds + 1, SAMPLES, sizeof *milliseconds, ascending);
		printf("%g\n", 1e3 * BATCH * bytes / milliseconds[1 + SAMPLES / 2]);
	}
	return 0;
}
