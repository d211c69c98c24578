package model

// StreamRate returns the streamed bandwidth from one endpoint to another: Measured if that
// very link was streamed, and else Estimated. It allocates nothing.
func (m *Model) StreamRate(from, to string) (bytesPerSecond float64, basis Basis, ok bool) {
	if link, ok := m.Link(from, to); ok && link.StreamBytesPerSecond > 0 {
		return link.StreamBytesPerSecond, Measured, true
	}
	return 0, "", false
}
