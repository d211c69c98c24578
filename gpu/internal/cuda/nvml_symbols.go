package cuda

// NVMLSymbols must all be in NVML.
var NVMLSymbols = []string{
	"nvmlInit_v2", "nvmlSystemGetDriverVersion", "nvmlDeviceGetHandleByUUID",
	"nvmlDeviceGetComputeRunningProcesses_v2", "nvmlDeviceGetMemoryInfo",
}

// NVMLOptionalSymbols are used where NVML has them.
var NVMLOptionalSymbols = []string{}

// Values from nvml.h.
const (
	nvmlInsufficientSize Code = 7 // NVML_ERROR_INSUFFICIENT_SIZE
)
