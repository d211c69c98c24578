package diagnose

func slowPeerLinks(*evidence) []Finding { return nil }
