package cuda

// NCCLFile is the library that is loaded.
const NCCLFile = "libnccl.so.2"

// NCCLSymbols must all be in NCCL, as they are from version 2.7.
var NCCLSymbols = []string{
	"ncclGetVersion", "ncclGetErrorString", "ncclGetUniqueId",
	"ncclCommInitRank", "ncclCommDestroy", "ncclCommGetAsyncError",
	"ncclAllReduce", "ncclAllGather", "ncclReduceScatter", "ncclSend", "ncclRecv", "ncclGroupStart", "ncclGroupEnd",
}

// NCCLOptionalSymbols are used where NCCL has them.
var NCCLOptionalSymbols = []string{"ncclGetLastError"}

// DataType is the type of the values in a collective.
type DataType uintptr

// Reduction is how an allreduce combines the ranks' values.
type Reduction uintptr

// Values from nccl.h.
const (
	Float16 DataType = 6 // ncclFloat16
	Float32 DataType = 7 // ncclFloat32

	Sum Reduction = 0 // ncclSum
	Max Reduction = 2 // ncclMax

	ncclIDBytes = 128 // NCCL_UNIQUE_ID_BYTES
)
