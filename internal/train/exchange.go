package train

// Exchange carries a rank's traffic, at most one fusion buffer at a time. Each call returns when its bytes are on the device.
type Exchange interface {
	Barrier() error
	// Reduce sums the start of the gradients over the ranks that hold the same part of the model.
	Reduce(bytes int64) error
	// Send and Receive pass activations between the two ranks that hold a model's halves.
	Send(bytes int64) error
	Receive(bytes int64) error
	// CheckSums shows check the start of the latest sums, and clears them so that they cannot pass twice.
	CheckSums(bytes int64, check func(sums []byte) error) error
}

// NCCLExchange is an Exchange whose gradients stay on the GPU.
type NCCLExchange interface {
	Exchange
	// Join comes first, and returns when all ranks have joined. ids name one communicator of all ranks,
	// and for a model in halves one more for each half.
	Join(ids [][]byte, rank, ranks int) error
	// Library is such as "NCCL 2.28.9". Network is its name for what it chose between hosts, or empty if it has not said.
	Library() string
	Network() string
	// Watch calls failed, from another thread, if queued work fails. The call that waits for that work never returns.
	Watch(failed func(error)) (stop func())
}
