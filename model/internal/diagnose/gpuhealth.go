package diagnose

func unhealthyGPUs(*evidence) []Finding { return nil }

func (e *evidence) withGPUCausesJoined(findings []Finding) []Finding { return findings }

func (e *evidence) unjudgedGPUs() []string { return nil }
