package diagnose

func failedNCCL(*evidence) []Finding { return nil }

func slowNCCL(*evidence) []Finding { return nil }

func slowGPUNetwork(*evidence) []Finding { return nil }

func ncclOverSockets(*evidence) []Finding { return nil }
