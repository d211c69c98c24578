package e2e

import (
	"encoding/json"
	"fmt"
	"slices"

	"ape/model"
)

// portsView is what model.json promises a script about ports and paths.
type portsView struct {
	Findings []portFinding
	Rails    []railView
}

type portFinding struct {
	Kind      string
	Severity  model.Severity
	Hosts     []string
	Device    string
	Direction model.Direction
	Via       []string
	Message   string
}

func (f portFinding) String() string {
	return fmt.Sprintf("\n\t%s %s %v %s %s %v: %s", f.Severity, f.Kind, f.Hosts, f.Device, f.Direction, f.Via, f.Message)
}

type railView struct {
	Name   string
	Groups []model.Group
	Ports  []portView
}

type portView struct {
	Host, Device string
	Status       model.Status
	Out          float64 `json:"out_bytes_per_second"`
	In           float64 `json:"in_bytes_per_second"`
}

func (o *output) ports() (view portsView) {
	o.site.tb.Helper()
	o.site.check(json.Unmarshal([]byte(o.file("model.json")), &view))
	return view
}

func (v portsView) problems() []portFinding {
	return slices.DeleteFunc(slices.Clone(v.Findings), func(f portFinding) bool { return f.Severity != model.Problem })
}

// port finds a host's port and its rail. Both are zero if there is none.
func (v portsView) port(host, device string) (portView, railView) {
	for _, rail := range v.Rails {
		for _, port := range rail.Ports {
			if port.Host == host && port.Device == device {
				return port, rail
			}
		}
	}
	return portView{}, railView{}
}

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}
