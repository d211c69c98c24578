package cuda

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"ape/profile"
)

// Monitor is one whole GPU as NVML sees it. Any of its calls may hang if the GPU is broken.
type Monitor struct {
	lib    *library
	handle uintptr
}

// Monitor finds the GPU with that UUID, or the one that holds the MIG slice with it.
func (n *NVML) Monitor(uuid string) (Monitor, error) {
	handle, isSlice, err := n.deviceOrSlice(uuid)
	if isSlice {
		err = n.lib.call("nvmlDeviceGetDeviceHandleFromMigDeviceHandle", handle, uintptr(unsafe.Pointer(&handle)))
	}
	return Monitor{n.lib, handle}, err
}

// Monitors lists the GPUs that answer, whatever CUDA_VISIBLE_DEVICES says. Those that a container or a control group bars do not.
func (n *NVML) Monitors() (all []Monitor, err error) {
	var count uint32
	err = n.lib.call("nvmlDeviceGetCount_v2", uintptr(unsafe.Pointer(&count)))
	for index := range uintptr(count) {
		var handle uintptr
		if n.lib.call("nvmlDeviceGetHandleByIndex_v2", index, uintptr(unsafe.Pointer(&handle))) == nil {
			all = append(all, Monitor{n.lib, handle})
		}
	}
	return all, err
}

// BusID is the PCI address in NVML's spelling, or empty.
func (m Monitor) BusID() string {
	var pci nvmlPCIInfo
	_ = m.lib.call("nvmlDeviceGetPciInfo_v3", m.handle, uintptr(unsafe.Pointer(&pci)))
	return unix.ByteSliceToString(pci.busID[:])
}

// MIG reports whether the GPU is set to be cut into slices.
func (m Monitor) MIG() bool {
	var current, pending uint32
	err := m.lib.call("nvmlDeviceGetMigMode", m.handle, uintptr(unsafe.Pointer(&current)), uintptr(unsafe.Pointer(&pending)))
	return err == nil && current == migEnabled
}

// C2C reports whether NVLink-C2C joins the GPU to its CPU.
func (m Monitor) C2C() bool {
	var mode nvmlC2CMode
	return m.lib.call("nvmlDeviceGetC2cModeInfoV", m.handle, uintptr(unsafe.Pointer(&mode))) == nil && mode.isC2CEnabled != 0
}

// Vitals is cheap enough to call many times a second. It fails only if none of them could be read.
func (m Monitor) Vitals() (profile.GPUVitals, error) {
	var megahertz, celsius, milliwatts uint32
	var reasons profile.Throttle
	clockErr := m.lib.call("nvmlDeviceGetClockInfo", m.handle, clockSM, uintptr(unsafe.Pointer(&megahertz)))
	heatErr := m.lib.call("nvmlDeviceGetTemperature", m.handle, sensorDie, uintptr(unsafe.Pointer(&celsius)))
	powerErr := m.lib.call("nvmlDeviceGetPowerUsage", m.handle, uintptr(unsafe.Pointer(&milliwatts)))
	reasonsErr := m.lib.call("nvmlDeviceGetCurrentClocksEventReasons", m.handle, uintptr(unsafe.Pointer(&reasons)))
	if reasonsErr != nil {
		reasonsErr = m.lib.call("nvmlDeviceGetCurrentClocksThrottleReasons", m.handle, uintptr(unsafe.Pointer(&reasons)))
	}
	if clockErr != nil && heatErr != nil && powerErr != nil && reasonsErr != nil {
		return profile.GPUVitals{}, errors.Join(clockErr, heatErr, powerErr, reasonsErr)
	}
	return profile.GPUVitals{
		SMClockMHz: int(ifRead(megahertz, clockErr)), Celsius: int(ifRead(celsius, heatErr)),
		Watts: float64(ifRead(milliwatts, powerErr)) / 1000, Throttle: ifRead(reasons, reasonsErr),
	}, nil
}

// ifRead drops what a call that failed may have written.
func ifRead[T uint32 | profile.Throttle](value T, err error) T {
	if err != nil {
		return 0
	}
	return value
}

// State leaves out the links, which NVLinks gives.
func (m Monitor) State() (state profile.GPUState) {
	var milliwatts, corrected, uncorrected, pending, failed uint32
	err := m.lib.call("nvmlDeviceGetEnforcedPowerLimit", m.handle, uintptr(unsafe.Pointer(&milliwatts)))
	state.PowerLimitWatts = float64(ifRead(milliwatts, err)) / 1000
	action, _ := m.field(fieldRecoveryAction, 0)
	state.Lost, state.NeedsReset = errors.Is(err, ErrGPULost), errors.Is(err, ErrResetRequired) || action != 0
	if m.lib.call("nvmlDeviceGetRemappedRows", m.handle, uintptr(unsafe.Pointer(&corrected)), uintptr(unsafe.Pointer(&uncorrected)),
		uintptr(unsafe.Pointer(&pending)), uintptr(unsafe.Pointer(&failed))) == nil {
		state.RemappedRows, state.RemapPending, state.RemapFailed = int(corrected+uncorrected), pending != 0, failed != 0
	} else if m.lib.call("nvmlDeviceGetRetiredPagesPendingStatus", m.handle, uintptr(unsafe.Pointer(&pending))) == nil {
		state.RemapPending = pending == featureEnabled
	}
	state.MIG, state.Fabric = m.MIG(), m.fabric()
	return state
}

func (m Monitor) fabric() profile.Fabric {
	info := nvmlFabricInfo{version: fabricInfoVersion}
	switch err := m.lib.call("nvmlDeviceGetGpuFabricInfoV", m.handle, uintptr(unsafe.Pointer(&info))); {
	case err != nil || info.state == fabricUnsupported:
		return ""
	case info.state != fabricCompleted:
		return profile.FabricWaiting
	case Code(info.status) == nvmlNotSupported: // a GPU that could join a fabric, on a board that has none
		return ""
	case info.status != 0:
		return profile.FabricFailed
	case info.healthMask&degradedMask == degraded:
		return profile.FabricDegraded
	}
	return profile.FabricReady
}

// Counters reads the error counters.
func (m Monitor) Counters() profile.GPUCounters {
	counters := profile.GPUCounters{
		CorrectedECC: m.eccErrors(eccCorrected), UncorrectedECC: m.eccErrors(eccUncorrected),
		NVLinkReplays:    m.nvlinkErrors(counterReplays, fieldReplays),
		NVLinkRecoveries: m.nvlinkErrors(counterRecoveries, fieldRecoveries, fieldRecoveryEvents),
		NVLinkCRCErrors:  m.nvlinkErrors(counterCRC, fieldCRC, fieldPacketErrors),
	}
	var replays uint32
	if m.lib.call("nvmlDeviceGetPcieReplayCounter", m.handle, uintptr(unsafe.Pointer(&replays))) == nil {
		counters.PCIeReplays = new(int64(replays))
	}
	return counters
}

func (m Monitor) eccErrors(kind uintptr) *int64 {
	count := new(int64)
	if m.lib.call("nvmlDeviceGetTotalEccErrors", m.handle, kind, eccSinceReset, uintptr(unsafe.Pointer(count))) != nil {
		return nil
	}
	return count
}

func (m Monitor) field(id, scope uint32) (value int64, ok bool) {
	field := nvmlFieldValue{fieldID: id, scopeID: scope}
	if m.lib.call("nvmlDeviceGetFieldValues", m.handle, 1, uintptr(unsafe.Pointer(&field))) != nil || field.nvmlReturn != 0 {
		return 0, false
	}
	switch field.valueType {
	case valueUint32, valueInt32:
		return int64(uint32(field.value)), true
	case valueUlong, valueUint64, valueInt64:
		return int64(field.value), true
	}
	return 0, false
}
