package units

// FLOPS formats a rate of floating-point operations to three significant digits: "652 TFLOP/s".
func FLOPS(perSecond float64) string {
	return scaled(perSecond, 1000, "FLOP/s", "kFLOP/s", "MFLOP/s", "GFLOP/s", "TFLOP/s", "PFLOP/s")
}
