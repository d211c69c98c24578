// Modules and launches. The PTX is not run: its one kernel is known by name.
#include <sys/param.h>

#include "driver.h"

// The geometry that the matmul kernel is written for.
#define BLOCK_SIDE 16
#define TILE_SIDE 32
// So many rows of the right factor stay in the cache together.
#define PANEL 64

struct CUfunc_st {
	CUcontext context;
};

struct CUmod_st {
	bool has_matmul;
	struct CUfunc_st matmul;
};

#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
__attribute__((optimize("O3")))
static void compute(const float *restrict a, const float *restrict b, float *restrict c, size_t n) {
	for (size_t first = 0; first < n; first += PANEL)
		for (size_t i = 0; i < n; i++)
			for (size_t k = first; k < MIN(first + PANEL, n); k++)
				for (size_t j = 0; j < n; j++) c[i * n + j] += a[i * n + k] * b[k * n + j];
}

// The last product is remembered with its factors, so that a repeat costs the host little.
static void multiply(const struct effect *e) {
	static float *a, *b, *c;
	static size_t n;
	LOCKED;
	size_t bytes = e->size * e->size * sizeof(float);
	if (n != e->size || memcmp(a, e->from, bytes) || memcmp(b, e->other, bytes)) {
		n = e->size;
		a = memcpy(realloc(a, bytes), e->from, bytes);
		b = memcpy(realloc(b, bytes), e->other, bytes);
		c = memset(realloc(c, bytes), 0, bytes);
		compute(a, b, c, n);
	}
	float *product = memcpy(e->to, c, bytes);
	for (size_t i = 0; e->value && i < n * n; i++) product[i] += n;
}

CUresult fake_multiply(CUstream stream, CUdeviceptr a, CUdeviceptr b, CUdeviceptr c, size_t n, bool cublas) {
	IN_CONTEXT;
	CUdeviceptr matrices[] = {a, b, c};
	void *memory[3];
	for (int i = 0; i < 3; i++) {
		CUcontext owner;
		memory[i] = fake_resolve(matrices[i], n * n * sizeof(float), &owner);
		REQUIRE(memory[i] && owner == fake_current, ILLEGAL_ADDRESS);
	}
	const struct spec *spec = fake_current->spec;
	return fake_enqueue(stream, (struct work){
		spec->launch, 2.0 * n * n * n, cublas ? spec->cublas_flops : spec->flops,
		.effect = {multiply, memory[2], memory[0], memory[1], n, spec->fault == WRONG_PRODUCT},
	});
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
	IN_CONTEXT;
	REQUIRE(strstr(image, ".version") && strstr(image, ".target"), INVALID_PTX);
	*module = malloc(sizeof **module);
	**module = (struct CUmod_st){strstr(image, ".entry matmul(") != NULL, {fake_current}};
	return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
	IN_CONTEXT;
	REQUIRE(module && module->matmul.context, INVALID_HANDLE);
	REQUIRE(module->has_matmul && !strcmp(name, "matmul"), NOT_FOUND);
	*function = &module->matmul;
	return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
	IN_CONTEXT;
	REQUIRE(module && module->matmul.context, INVALID_HANDLE);
	module->matmul.context = NULL;
	return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
	unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **parameters, void **extra) {
	IN_CONTEXT;
	REQUIRE(function && function->context == fake_current, INVALID_HANDLE);
	REQUIRE(parameters && !extra, INVALID_VALUE);
	CUdeviceptr **matrices = (CUdeviceptr **)parameters;
	unsigned n = *(unsigned *)parameters[3];
	REQUIRE(block_x == BLOCK_SIDE && block_y == BLOCK_SIDE && block_z == 1, INVALID_VALUE);
	REQUIRE(n && MIN(grid_x, grid_y) * TILE_SIDE >= n && grid_z == 1, INVALID_VALUE);
	return fake_multiply(stream, *matrices[0], *matrices[1], *matrices[2], n, false);
}
