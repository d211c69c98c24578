// The stand-in cuBLAS: plain float32 and bf16 products of square matrices, and no others.
#include <cublas_v2.h>

#include "driver.h"

struct cublasContext {
	CUcontext context;
	CUstream stream;
	cublasMath_t mode;
};

#define READY(handle) if (!handle || handle->context != fake_current) return CUBLAS_STATUS_NOT_INITIALIZED

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
	if (fake_check_context()) return CUBLAS_STATUS_NOT_INITIALIZED;
	*handle = malloc(sizeof **handle);
	**handle = (struct cublasContext){fake_current};
	return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
	READY(handle);
	free(handle);
	return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetVersion(cublasHandle_t handle, int *version) {
	*version = CUBLAS_VERSION;
	return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
	READY(handle);
	handle->stream = stream;
	return CUBLAS_STATUS_SUCCESS;
}

// Every other mode lets the real library round the factors.
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
	READY(handle);
	handle->mode = mode;
	mode &= ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
	return mode == CUBLAS_DEFAULT_MATH || mode == CUBLAS_PEDANTIC_MATH ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

static cublasStatus_t gemm(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,
	const float *alpha, const void *a, int lda, const void *b, int ldb, const float *beta, void *c, int ldc, enum multiplier by) {
	bool square = n > 0 && m == n && k == n && lda == n && ldb == n && ldc == n;
	if (!square || op_a != CUBLAS_OP_N || op_b != CUBLAS_OP_N || *alpha != 1 || *beta != 0) return CUBLAS_STATUS_NOT_SUPPORTED;
	// A B in column-major order is B A in row-major order.
	if (fake_multiply(handle->stream, (CUdeviceptr)b, (CUdeviceptr)a, (CUdeviceptr)c, n, by)) return CUBLAS_STATUS_EXECUTION_FAILED;
	return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSgemm(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,
	const float *alpha, const float *a, int lda, const float *b, int ldb, const float *beta, float *c, int ldc) {
	READY(handle);
	return gemm(handle, op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, CUBLAS_FLOAT32);
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,
	const void *alpha, const void *a, cudaDataType a_type, int lda, const void *b, cudaDataType b_type, int ldb,
	const void *beta, void *c, cudaDataType c_type, int ldc, cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
	READY(handle);
	if (handle->context->spec->no_bf16) return CUBLAS_STATUS_ARCH_MISMATCH;
	bool bf16 = a_type == CUDA_R_16BF && b_type == CUDA_R_16BF && c_type == CUDA_R_16BF;
	// Without that mode the real library may add up partial sums in bf16.
	bool float32_sums = compute == CUBLAS_COMPUTE_32F && handle->mode & CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
	if (!bf16 || !float32_sums || algorithm != CUBLAS_GEMM_DEFAULT_TENSOR_OP) return CUBLAS_STATUS_NOT_SUPPORTED;
	return gemm(handle, op_a, op_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, CUBLAS_BF16);
}
