package cuda

// NVMLSymbols must all be in NVML.
var NVMLSymbols = []string{
	"nvmlInit_v2", "nvmlSystemGetDriverVersion", "nvmlDeviceGetHandleByUUID",
	"nvmlDeviceGetComputeRunningProcesses_v2", "nvmlDeviceGetMemoryInfo",
}

// NVMLOptionalSymbols are used where NVML has them.
var NVMLOptionalSymbols = []string{
	"nvmlDeviceGetCount_v2", "nvmlDeviceGetHandleByIndex_v2", "nvmlDeviceGetPciInfo_v3",
	"nvmlDeviceGetMigMode", "nvmlDeviceGetDeviceHandleFromMigDeviceHandle", "nvmlDeviceGetC2cModeInfoV",
	"nvmlDeviceGetClockInfo", "nvmlDeviceGetTemperature", "nvmlDeviceGetPowerUsage", "nvmlDeviceGetEnforcedPowerLimit",
	"nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons",
	"nvmlDeviceGetTotalEccErrors", "nvmlDeviceGetRemappedRows", "nvmlDeviceGetRetiredPagesPendingStatus",
	"nvmlDeviceGetPcieReplayCounter", "nvmlDeviceGetTopologyCommonAncestor", "nvmlDeviceGetGpuFabricInfoV",
	"nvmlDeviceGetNvLinkState", "nvmlDeviceGetNvLinkRemoteDeviceType", "nvmlDeviceGetNvLinkRemotePciInfo_v2",
	"nvmlDeviceGetNvLinkErrorCounter", "nvmlDeviceGetFieldValues",
	"nvmlEventSetCreate", "nvmlDeviceRegisterEvents", "nvmlEventSetWait_v2",
}

// Values from nvml.h.
const (
	nvmlInvalidArgument  Code = 2  // NVML_ERROR_INVALID_ARGUMENT
	nvmlNotSupported     Code = 3  // NVML_ERROR_NOT_SUPPORTED
	nvmlInsufficientSize Code = 7  // NVML_ERROR_INSUFFICIENT_SIZE
	ErrGPULost           Code = 15 // NVML_ERROR_GPU_IS_LOST
	ErrResetRequired     Code = 16 // NVML_ERROR_RESET_REQUIRED

	clockSM        = 1 // NVML_CLOCK_SM
	sensorDie      = 0 // NVML_TEMPERATURE_GPU
	eccCorrected   = 0 // NVML_MEMORY_ERROR_TYPE_CORRECTED
	eccUncorrected = 1 // NVML_MEMORY_ERROR_TYPE_UNCORRECTED
	eccSinceReset  = 0 // NVML_VOLATILE_ECC
	featureEnabled = 1 // NVML_FEATURE_ENABLED
	migEnabled     = 1 // NVML_DEVICE_MIG_ENABLE

	maxNVLinks   = 18 // NVML_NVLINK_MAX_LINKS
	remoteSwitch = 2  // NVML_NVLINK_DEVICE_TYPE_SWITCH

	counterReplays    = 0 // NVML_NVLINK_ERROR_DL_REPLAY
	counterRecoveries = 1 // NVML_NVLINK_ERROR_DL_RECOVERY
	counterCRC        = 2 // NVML_NVLINK_ERROR_DL_CRC_FLIT

	fieldSwitchLinks    = 147 // NVML_FI_DEV_NVSWITCH_CONNECTED_LINK_COUNT
	fieldReplays        = 161 // NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY
	fieldRecoveries     = 162 // NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY
	fieldCRC            = 163 // NVML_FI_DEV_NVLINK_ERROR_DL_CRC
	fieldRecoveryEvents = 215 // NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS
	fieldPacketErrors   = 219 // NVML_FI_DEV_NVLINK_COUNT_EFFECTIVE_ERRORS
	fieldRecoveryAction = 230 // NVML_FI_DEV_GET_GPU_RECOVERY_ACTION

	valueUint32 = 1 // NVML_VALUE_TYPE_UNSIGNED_INT
	valueUlong  = 2 // NVML_VALUE_TYPE_UNSIGNED_LONG
	valueUint64 = 3 // NVML_VALUE_TYPE_UNSIGNED_LONG_LONG
	valueInt64  = 4 // NVML_VALUE_TYPE_SIGNED_LONG_LONG
	valueInt32  = 5 // NVML_VALUE_TYPE_SIGNED_INT

	fabricInfoVersion = 0x2000024 // nvmlGpuFabricInfo_v2
	fabricUnsupported = 0         // NVML_GPU_FABRIC_STATE_NOT_SUPPORTED
	fabricCompleted   = 3         // NVML_GPU_FABRIC_STATE_COMPLETED
	degradedMask      = 0x3       // NVML_GPU_FABRIC_HEALTH_MASK_WIDTH_DEGRADED_BW
	degraded          = 1         // NVML_GPU_FABRIC_HEALTH_MASK_DEGRADED_BW_TRUE

	topologyBoard      = 0  // NVML_TOPOLOGY_INTERNAL
	topologySwitch     = 10 // NVML_TOPOLOGY_SINGLE
	topologySwitches   = 20 // NVML_TOPOLOGY_MULTIPLE
	topologyHostBridge = 30 // NVML_TOPOLOGY_HOSTBRIDGE
	topologyNode       = 40 // NVML_TOPOLOGY_NODE
	topologySystem     = 50 // NVML_TOPOLOGY_SYSTEM

	eventXid = 0x8 // nvmlEventTypeXidCriticalError
)

// nvmlMemory is nvmlMemory_t.
type nvmlMemory struct{ total, free, used int64 }

// nvmlPCIInfo is nvmlPciInfo_t.
type nvmlPCIInfo struct {
	busIDLegacy                                      [16]byte
	domain, bus, device, pciDeviceID, pciSubSystemID uint32
	busID                                            [32]byte
}

// nvmlFieldValue is nvmlFieldValue_t.
type nvmlFieldValue struct {
	fieldID, scopeID       uint32
	timestamp, latencyUsec int64
	valueType, nvmlReturn  int32
	value                  uint64
}

// nvmlFabricInfo is nvmlGpuFabricInfo_v2_t.
type nvmlFabricInfo struct {
	version     uint32
	clusterUUID [16]byte
	status      int32
	cliqueID    uint32
	state       uint8
	healthMask  uint32
}

// nvmlC2CMode is nvmlC2cModeInfo_v1_t.
type nvmlC2CMode struct{ isC2CEnabled uint32 }

// nvmlEvent is nvmlEventData_t.
type nvmlEvent struct {
	device                           uintptr
	eventType, eventData             uint64
	gpuInstanceID, computeInstanceID uint32
}
