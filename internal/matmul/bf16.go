package matmul

import "math"

// BF16 is a pair of random bf16 factors, and the check of their product. A bf16 is the upper half of a float32.
type BF16 struct{ problem problem }

// NewBF16 draws factors of order n. No two calls get the same.
func NewBF16(n int) BF16 {
	p := newProblem(n)
	p.bf16 = true
	return BF16{p}
}

// Fill writes the factors, n*n values each, in row-major order.
func (f BF16) Fill(a, b []uint16) {
	for i := range f.problem.n * f.problem.n {
		left, right := f.problem.factors(i)
		a[i], b[i] = narrow(left), narrow(right)
	}
}

// Check compares some of the n*n values of a product with their own. A wrong one wraps payload.ErrWrong.
func (f BF16) Check(product []uint16) error {
	return f.problem.checkSpots(func(index int) float32 { return widen(product[index]) },
		"look for Xid errors in dmesg, and at nvidia-smi -q -d ECC")
}

func narrow(value float32) uint16 { return uint16(math.Float32bits(value) >> 16) }
func widen(value uint16) float32  { return math.Float32frombits(uint32(value) << 16) }

// bf16Tolerance allows for the last of the 8 bits of the result, and for the sum of n terms with that norm.
// Tensor cores truncate their float32 sums, so those errors grow with n and not with its root.
func bf16Tolerance(n int, value, norm float64) float64 {
	return 0x1p-7*math.Abs(value) + 0x1p-22*float64(n)*norm
}
