package profile

// GPUHealth is what NVML says of one GPU at one moment.
type GPUHealth struct {
	Host string `json:"host"`
}

func (x GPUHealth) addTo(r *Run) { r.GPUHealth = append(r.GPUHealth, x) }

func (GPUHealth) droppedOnResume() bool { return false }
