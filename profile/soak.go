package profile

// Soak is what one host did in one interval of a soak.
type Soak struct {
	Host string `json:"host"`
}

func (x Soak) addTo(r *Run) { r.Soak = append(r.Soak, x) }

func (Soak) droppedOnResume() bool { return false }
