package fakecuda

// Board is how a host's GPUs are joined.
type Board struct{}

// Health is what NVML says of a device.
type Health struct{}

func (c Config) healthSource() string { return "" }
