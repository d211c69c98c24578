package fakecuda

// NCCL is a host's stand-in NCCL.
type NCCL struct{}

func (c Config) ncclSource() string { return "" }
