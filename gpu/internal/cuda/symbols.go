// Package cuda binds the host's own CUDA driver, cuBLAS and NVML at run time.
package cuda

import "slices"

// The files that are loaded. The names without a version belong to toolkits, where they may be stubs.
const (
	DriverFile = "libcuda.so.1"
	nvmlFile   = "libnvidia-ml.so.1"
)

// blasFiles are tried in order.
var blasFiles = []string{"libcublas.so.13", "libcublas.so.12", "libcublas.so.11"}

// DriverSymbols must all be in the driver. Where a name ends in _v2,
// the plain one exists too and may take 32-bit sizes, so it is never a fallback.
var DriverSymbols = slices.Concat(deviceSymbols, workSymbols)

var workSymbols = []string{
	"cuDevicePrimaryCtxRetain", "cuDevicePrimaryCtxRelease_v2", "cuCtxSetCurrent", "cuCtxEnablePeerAccess",
	"cuMemGetInfo_v2", "cuMemAlloc_v2", "cuMemFree_v2", "cuMemAllocHost_v2", "cuMemFreeHost", "cuMemsetD8Async",
	"cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2", "cuMemcpyDtoDAsync_v2", "cuMemcpyPeerAsync",
	"cuStreamCreate", "cuStreamSynchronize", "cuStreamDestroy_v2",
	"cuEventCreate", "cuEventRecord", "cuEventSynchronize", "cuEventElapsedTime", "cuEventDestroy_v2",
	"cuModuleLoadData", "cuModuleGetFunction", "cuModuleUnload", "cuLaunchKernel",
}

// BLASSymbols must all be in cuBLAS.
var BLASSymbols = []string{
	"cublasCreate_v2", "cublasDestroy_v2", "cublasGetVersion_v2",
	"cublasSetStream_v2", "cublasSetMathMode", "cublasSgemm_v2", "cublasGemmEx",
}

// Values from cuda.h.
const (
	ErrOutOfMemory       Code = 2   // CUDA_ERROR_OUT_OF_MEMORY
	ErrStubLibrary       Code = 34  // CUDA_ERROR_STUB_LIBRARY
	ErrDeviceUnavailable Code = 46  // CUDA_ERROR_DEVICE_UNAVAILABLE
	ErrNoDevice          Code = 100 // CUDA_ERROR_NO_DEVICE
	ErrInvalidDevice     Code = 101 // CUDA_ERROR_INVALID_DEVICE
	errPeerEnabled       Code = 704 // CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED

	attributeL2Size = 38 // CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE

	streamNonBlocking = 1 // CU_STREAM_NON_BLOCKING
	eventDefault      = 0 // CU_EVENT_DEFAULT
)

// Values from cublas_api.h.
const (
	blasNoTranspose    = 0  // CUBLAS_OP_N
	blasDefaultMath    = 0  // CUBLAS_DEFAULT_MATH, which keeps float32 products out of TF32
	blasFullSums       = 16 // CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION
	blasBF16           = 14 // CUDA_R_16BF
	blasComputeFloat32 = 68 // CUBLAS_COMPUTE_32F
	blasAnyAlgorithm   = 99 // CUBLAS_GEMM_DEFAULT_TENSOR_OP, which PyTorch asks for too
)
