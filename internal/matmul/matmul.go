// Package matmul holds what timing a matrix product on a CPU and on a GPU have in common:
// the sizes, the inputs, the sampling and the check of the result.
package matmul

import (
	"errors"
	"time"
)

const (
	// MaxN is the largest order. One such matrix takes 4 GiB, and a 32-bit integer still indexes it.
	MaxN = 32768
	// DefaultBudget lets a data-centre GPU do all the default sizes, and keeps a small CPU from holding up a run.
	DefaultBudget = 4 * time.Second
)

var defaultSizes = []int{10, 20, 50, 100, 1000, 5000, 10000}

// Plan says which products to time.
type Plan struct {
	// Sizes are measured however long they take. If there are none, the default sizes are, within Budget.
	Sizes []int `json:"sizes,omitempty"`
	// Budget is the time for the products of all default sizes together. Zero means DefaultBudget.
	Budget time.Duration `json:"budget,omitempty"`
	// UpTo, if set, asks only for the default sizes that tell a device's health, up to this one, and for no copies.
	UpTo int `json:"up_to,omitempty"`
}

// ErrNoRoom is wrapped by an Engine whose share of memory does not hold the matrices.
var ErrNoRoom = errors.New("not enough memory")

// Engine computes C = A B for square float32 matrices in row-major order.
// It is called from one goroutine, and whoever made it frees it.
type Engine interface {
	// Load drops the last matrices and makes room for three of order n, or wraps ErrNoRoom.
	// It has fill write the factors, n*n values each, and puts them on the device.
	// No two calls get the same factors, so a stale product shows without being cleared.
	Load(n int, fill func(a, b []float32)) error
	// Time stores in each sample how long batch products took, up to the end of the last.
	Time(batch int, samples []time.Duration) error
	// Product returns the n*n values of the latest product. They are valid until the next call.
	Product() ([]float32, error)
}

// Copier is an Engine with memory of its own.
type Copier interface {
	Engine
	// TimeCopied is Time with both factors copied in before each product, and the product copied out after it.
	TimeCopied(batch int, samples []time.Duration) error
}

// Bytes is the memory that two factors and their product take.
func Bytes(n int) int64 { return 3 * 4 * int64(n) * int64(n) }
