package model

import "ape/profile"

// Soak is what each part did under a lasting load.
type Soak struct{}

func (m *Model) addSoak(*profile.Run) {}
