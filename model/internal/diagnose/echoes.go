package diagnose

import (
	"slices"

	"ape/internal/lists"
)

// withoutEchoes lets one fault be one finding. An echo on one host is explained by another problem that drains that
// host, and one that singles out no host by any problem among its hosts or of the whole cluster.
func withoutEchoes(findings []Finding) []Finding {
	problems := lists.Filter(findings, func(f Finding) bool { return f.Certainty == Confirmed && !f.isEcho })
	return slices.DeleteFunc(findings, func(echo Finding) bool {
		return echo.isEcho && slices.ContainsFunc(problems, func(p Finding) bool {
			shares := slices.ContainsFunc(p.Hosts, func(host string) bool { return slices.Contains(echo.Hosts, host) })
			if echo.Part == Host || echo.Part == Device {
				return shares && DrainOf(p.Kind, p.Part) == DrainAll
			}
			return shares || len(p.Hosts) == 0 || len(echo.Hosts) == 0
		})
	})
}
