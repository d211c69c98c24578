package view

import (
	"errors"
	"strings"

	"ape/internal/endpoint"
	"ape/internal/lists"
	"ape/model"
)

// Resolve returns an endpoint's name as the run has it. A host's domain may be left out if no other host has that name.
func Resolve(m *model.Model, name string) (string, error) {
	err := unknown(m, name)
	if err == nil {
		return name, nil
	}
	typed := endpoint.Parse(name)
	hosts := lists.Filter(m.Hosts, func(h model.Host) bool { return strings.HasPrefix(h.Name, typed.Host+".") })
	if len(hosts) != 1 {
		return "", err
	}
	typed.Host = hosts[0].Name
	return typed.String(), unknown(m, typed.String())
}

// unknown has the model's own error for a name that it lacks, whose hint lists those that it has.
func unknown(m *model.Model, name string) error {
	if _, err := m.Predict(name, name, LatencyBytes); errors.Is(err, model.ErrUnknownEndpoint) {
		return err
	}
	return nil
}
