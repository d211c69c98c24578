package diagnose

func slowMemory(*evidence) []Finding { return nil }
