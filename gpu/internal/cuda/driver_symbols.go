package cuda

// deviceSymbols start the driver and describe its devices.
var deviceSymbols = []string{
	"cuInit", "cuDriverGetVersion", "cuGetErrorName", "cuGetErrorString",
	"cuDeviceGetCount", "cuDeviceGet", "cuDeviceGetName", "cuDeviceGetUuid_v2", "cuDeviceGetPCIBusId",
	"cuDeviceTotalMem_v2", "cuDeviceGetAttribute", "cuDeviceCanAccessPeer",
}

// Values from cuda.h.
const (
	attributeIntegrated  = 18 // CU_DEVICE_ATTRIBUTE_INTEGRATED
	attributeComputeMode = 20 // CU_DEVICE_ATTRIBUTE_COMPUTE_MODE
	computeModeExclusive = 3  // CU_COMPUTEMODE_EXCLUSIVE_PROCESS
)
