package cuda

// deviceSymbols start the driver and describe its devices.
var deviceSymbols = []string{
	"cuInit", "cuDriverGetVersion", "cuGetErrorName", "cuGetErrorString",
	"cuDeviceGetCount", "cuDeviceGet", "cuDeviceGetName", "cuDeviceGetUuid_v2", "cuDeviceGetPCIBusId",
	"cuDeviceTotalMem_v2", "cuDeviceGetAttribute", "cuDeviceCanAccessPeer",
}

// Values from cuda.h.
const (
	attributeIntegrated     = 18  // CU_DEVICE_ATTRIBUTE_INTEGRATED
	attributeComputeMode    = 20  // CU_DEVICE_ATTRIBUTE_COMPUTE_MODE
	computeModeExclusive    = 3   // CU_COMPUTEMODE_EXCLUSIVE_PROCESS
	attributeHostPageTables = 100 // CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES
	attributeNUMAConfig     = 130 // CU_DEVICE_ATTRIBUTE_NUMA_CONFIG
	isNUMANode              = 1   // CU_DEVICE_NUMA_CONFIG_NUMA_NODE

	ErrSystemNotReady Code = 802 // CUDA_ERROR_SYSTEM_NOT_READY
	ErrUnknown        Code = 999 // CUDA_ERROR_UNKNOWN
)
