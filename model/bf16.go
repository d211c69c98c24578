package model

import "ape/model/internal/series"

// BF16 is one GPU's bf16 products.
type BF16 struct{}

func (m *Model) addBF16(*series.Set) {}
