package model

import "ape/model/internal/series"

// Memory is the bandwidth of one GPU's or one NUMA node's memory.
type Memory struct{}

func (m *Model) addMemory(*series.Set) {}
