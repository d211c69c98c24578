package model

import "ape/profile"

// GPUHealth is what NVML said of one GPU.
type GPUHealth struct{}

func (m *Model) addGPUHealth(*profile.Run) {}
