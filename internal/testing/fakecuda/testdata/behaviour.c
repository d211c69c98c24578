// Uses the stand-ins as a program would, rightly and wrongly. The first argument names the case.
#include <assert.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define OK(call) assert((call) == 0)

enum { SIZE = 1 << 20 };

struct gpu {
	CUcontext context;
	CUevent start, stop;
	CUdeviceptr memory;
	void *pinned;
};

static struct gpu open_gpu(int device) {
	struct gpu g;
	OK(cuDevicePrimaryCtxRetain(&g.context, device));
	OK(cuCtxSetCurrent(g.context));
	OK(cuEventCreate(&g.start, 0));
	OK(cuEventCreate(&g.stop, 0));
	OK(cuMemAlloc(&g.memory, SIZE));
	OK(cuMemAllocHost(&g.pinned, SIZE));
	return g;
}

static double now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec + t.tv_nsec * 1e-9;
}

static void round_trip(void) {
	struct gpu g = open_gpu(0);
	void *back;
	OK(cuMemAllocHost(&back, SIZE));
	memset(g.pinned, 7, SIZE);
	double start = now();
	OK(cuMemcpyHtoDAsync(g.memory, g.pinned, SIZE, NULL));
	OK(cuMemcpyDtoHAsync(back, g.memory, SIZE, NULL));
	assert(memcmp(back, g.pinned, SIZE));
	assert(cuMemcpyHtoDAsync(g.memory + 1, g.pinned, SIZE, NULL) == CUDA_ERROR_INVALID_VALUE);
	OK(cuStreamSynchronize(NULL));
	assert(!memcmp(back, g.pinned, SIZE));
	printf("%g\n", now() - start);
}

// Prints the time of a copy to each of three devices at once.
static void together(void) {
	struct gpu gpus[] = {open_gpu(0), open_gpu(1), open_gpu(2)};
	for (struct gpu *g = gpus; g < gpus + 3; g++) {
		OK(cuCtxSetCurrent(g->context));
		OK(cuEventRecord(g->start, NULL));
		OK(cuMemcpyHtoDAsync(g->memory, g->pinned, SIZE, NULL));
		OK(cuEventRecord(g->stop, NULL));
	}
	for (struct gpu *g = gpus; g < gpus + 3; g++) {
		float milliseconds;
		OK(cuEventSynchronize(g->stop));
		OK(cuEventElapsedTime(&milliseconds, g->start, g->stop));
		printf("%g\n", milliseconds / 1e3);
	}
}

static void *allocate_without_context(void *unused) {
	CUdeviceptr memory;
	assert(cuMemAlloc(&memory, 1) == CUDA_ERROR_INVALID_CONTEXT);
	return NULL;
}

static void misuse(void) {
	struct gpu g = open_gpu(0);
	pthread_t thread;
	OK(pthread_create(&thread, NULL, allocate_without_context, NULL));
	OK(pthread_join(thread, NULL));
	assert(cuMemAlloc(&g.memory, 1UL << 40) == CUDA_ERROR_OUT_OF_MEMORY);
	cublasHandle_t blas;
	OK(cublasCreate(&blas));
	assert(cublasSetMathMode(blas, CUBLAS_TF32_TENSOR_OP_MATH) == CUBLAS_STATUS_NOT_SUPPORTED);
}

static void product(void) {
	struct gpu g = open_gpu(0);
	float factors[] = {1, 2, 3, 4, 5, 6, 7, 8}, result[4], one = 1, zero = 0, *at = (float *)g.memory;
	cublasHandle_t blas;
	OK(cublasCreate(&blas));
	OK(cuMemcpyHtoDAsync(g.memory, factors, sizeof factors, NULL));
	OK(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, at, 2, at + 4, 2, &zero, at + 8, 2));
	OK(cuMemcpyDtoHAsync(result, g.memory + sizeof factors, sizeof result, NULL));
	for (int i = 0; i < 4; i++) printf("%g\n", result[i]);
}

// Prints cuInit's result, then the memory of each visible device.
static void list(void) {
	printf("%d\n", cuInit(0));
	size_t bytes;
	for (int i = 0; !cuDeviceTotalMem(&bytes, i); i++) printf("%zu\n", bytes);
}

#define CASE(name) if (!strcmp(argv[1], #name)) return name(), 0

int main(int argc, char **argv) {
	CASE(list);
	OK(cuInit(0));
	CASE(round_trip);
	CASE(together);
	CASE(misuse);
	CASE(product);
	return 2;
}
