package model

import "ape/profile"

// Load builds the model of the run stored in a folder.
func Load(dir string) (*Model, error) {
	run, err := profile.Load(dir)
	if err != nil {
		return nil, err
	}
	return Build(run), nil
}
