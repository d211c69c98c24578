package diagnose

func sagging(*evidence) []Finding { return nil }

func (e *evidence) unjudgedSoak() []string { return nil }
