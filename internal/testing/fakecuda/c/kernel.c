// Modules and launches. The PTX is not run: its one kernel is known by name.
#include <stdint.h>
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
static const float *product_of(const float *left, const float *right, size_t order) {
	static float *a, *b, *c;
	static size_t n;
	size_t bytes = order * order * sizeof(float);
	if (n != order || memcmp(a, left, bytes) || memcmp(b, right, bytes)) {
		n = order;
		a = memcpy(realloc(a, bytes), left, bytes);
		b = memcpy(realloc(b, bytes), right, bytes);
		c = memset(realloc(c, bytes), 0, bytes);
		compute(a, b, c, n);
	}
	return c;
}

static void multiply(const struct effect *e) {
	LOCKED;
	size_t n = e->size;
	float *product = memcpy(e->to, product_of(e->from, e->other, n), n * n * sizeof(float));
	for (size_t i = 0; e->value && i < n * n; i++) product[i] += n;
}

// A bf16 is the upper half of a float.
union float_bits {
	float value;
	uint32_t bits;
};

static float *widen(const uint16_t *values, size_t count) {
	float *wide = malloc(count * sizeof *wide);
	for (size_t i = 0; i < count; i++) wide[i] = (union float_bits){.bits = (uint32_t)values[i] << 16}.value;
	return wide;
}

static uint16_t round_to_even(float value) {
	uint32_t bits = (union float_bits){value}.bits;
	return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// Each device remembers its own last product, since several may multiply in turn.
static void multiply_bf16(const struct effect *e) {
	static struct last {
		uint16_t *a, *b, *c;
		size_t n;
	} lasts[MAX_DEVICES];
	LOCKED;
	struct last *last = &lasts[e->value / 2];
	size_t count = e->size * e->size, bytes = count * sizeof(uint16_t);
	if (last->n != e->size || memcmp(last->a, e->from, bytes) || memcmp(last->b, e->other, bytes)) {
		*last = (struct last){memcpy(realloc(last->a, bytes), e->from, bytes), memcpy(realloc(last->b, bytes), e->other, bytes),
			realloc(last->c, bytes), e->size};
		float *a = widen(last->a, count), *b = widen(last->b, count);
		const float *c = product_of(a, b, e->size);
		for (size_t i = 0; i < count; i++) last->c[i] = round_to_even(c[i]);
		free(a);
		free(b);
	}
	uint16_t *product = memcpy(e->to, last->c, bytes);
	for (size_t i = 0; e->value % 2 && i < count; i++) product[i] ^= 0x10;
}

CUresult fake_multiply(CUstream stream, CUdeviceptr a, CUdeviceptr b, CUdeviceptr c, size_t n, enum multiplier by) {
	IN_CONTEXT;
	CUdeviceptr matrices[] = {a, b, c};
	void *memory[3];
	for (int i = 0; i < 3; i++) {
		CUcontext owner;
		memory[i] = fake_resolve(matrices[i], n * n * (by == CUBLAS_BF16 ? sizeof(uint16_t) : sizeof(float)), &owner);
		REQUIRE(memory[i] && owner == fake_current, ILLEGAL_ADDRESS);
	}
	const struct spec *spec = fake_current->spec;
	double flops[] = {[OWN_KERNEL] = spec->flops, [CUBLAS_FLOAT32] = spec->cublas_flops, [CUBLAS_BF16] = spec->bf16_flops};
	bool wrong = strikes(spec, WRONG_PRODUCT, SIZE_MAX);
	struct effect effect = {multiply, memory[2], memory[0], memory[1], n, wrong};
	if (by == CUBLAS_BF16) {
		effect.apply = multiply_bf16;
		// The value holds the device's number, and in its lowest bit whether the product is wrong.
		effect.value = 2 * (spec - specs) + (wrong || strikes(spec, WRONG_BF16, SIZE_MAX));
	}
	return fake_enqueue(stream, (struct work){spec->launch, 2.0 * n * n * n, fake_slowed(spec, flops[by]), .effect = effect});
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
	return fake_multiply(stream, *matrices[0], *matrices[1], *matrices[2], n, OWN_KERNEL);
}
